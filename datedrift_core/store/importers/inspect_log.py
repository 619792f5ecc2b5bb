"""A log of Inspect (UK AI Security Institute): an `.eval` archive, or its older JSON form."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

import zstandard

from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.store.importers.log import Choices, Log, choose, settings_that_matter
from datedrift_core.store.importers.prompt_date import dated, text_of
from datedrift_core.tables import limits, read_text

_ZSTD = 93  # a method that zipfile reads only from Python 3.14 on
#: As Inspect's own metrics count them.
_VALUES = {"c": 1.0, "i": 0.0, "p": 0.5, "n": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def read_inspect(path: Path, choices: Choices) -> Log:
    if path.suffix.lower() != ".eval" and not zipfile.is_zipfile(path):
        whole = json.loads(read_text(path))
        return _log(path, whole, whole.get("samples") or (), choices)
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was tried again is in the archive twice; the later entry counts.
            entries = {entry.filename: entry for entry in archive.infolist()}
            header = _entry(path, archive, entries.get("header.json") or entries["_journal/start.json"])
            names = [name for name in entries if name.startswith("samples/") and name.endswith(".json")]
            return _log(path, header, (_entry(path, archive, entries[name]) for name in names), choices)
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{path}: the archive is damaged or cut short ({error}). Copy it again.") from None


def _entry(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    limits.check_bytes(path, max(entry.file_size, entry.compress_size))
    if entry.compress_type != _ZSTD:
        with archive.open(entry) as member:
            return json.loads(member.read(entry.file_size))
    with path.open("rb") as file:
        file.seek(entry.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)  # past the entry's name and extra field
        packed = file.read(entry.compress_size)
    data = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(entry.file_size)
    if zlib.crc32(data) != entry.CRC:
        raise zipfile.BadZipFile(f"bad checksum of {entry.filename}")
    return json.loads(data)


def _log(path: Path, header: dict[str, Any], samples: Iterable[dict[str, Any]], choices: Choices) -> Log:
    log, spec = Log(path), header["eval"]
    task = choices.task or spec.get("task_display_name") or spec["task"].rpartition("/")[2]
    config = {**((header.get("plan") or {}).get("config") or {}), **(spec.get("model_generate_config") or {})}
    log.setups[task] = settings_that_matter(config, spec.get("model_args"))
    common = {"model": choices.model or spec["model"], "task": task, "seed": int(config.get("seed") or 0)}
    common["logged_task"] = f"{spec.get('task')} {spec.get('task_display_name')}"
    read: list[tuple[dict[str, Any], dict[str, tuple[float, Any]]]]
    read = [(common | _cell(sample, log), dict(_scores(sample))) for sample in samples]
    names = list(dict.fromkeys(name for _, scores in read for name in scores))
    usable = [name for name in names if all(0 <= scores[name][0] <= 1 for _, scores in read if name in scores)]
    if not usable:
        log.note(f"{path.name} is left out: it has no samples that are scored from 0 to 1.")
        return log
    log.scorings[task] = metric = choose(usable, choices.metrics, "metric", task, log)
    for cell, scores in sorted(read, key=lambda pair: (pair[0]["repeat"], len(pair[0]["item"]), pair[0]["item"])):
        if metric in scores:
            score, answer = scores[metric]
            if cell.get("kind") == "choice" and answer == "":
                cell.setdefault("status", "unparsed")
            is_letter = cell.get("kind") == "choice" and answer in tuple(LETTERS)
            log.rows.append(cell | {"score": score, "prediction": answer if is_letter else None})
    if unscored := len(read) - len(log.rows):
        log.note(f"WARNING: {unscored:,} of {len(read):,} samples in {path.name} have no score, and are left out.")
    if header.get("status") != "success":
        log.note(
            f"WARNING: {path.name} did not finish (status: {header.get('status', 'started')}), so it may lack items."
        )
    return log


def _scores(sample: dict[str, Any]) -> Iterator[tuple[str, tuple[float, Any]]]:
    """Each score that is a number, with the answer that was judged. A scorer of several values gives "scorer/key"."""
    for scorer, score in (sample.get("scores") or {}).items():
        value = score["value"]
        named = {f"{scorer}/{key}": each for key, each in value.items()} if isinstance(value, dict) else {scorer: value}
        for name, each in named.items():
            try:
                number = float(_VALUES.get(str(each).lower(), each))
            except (TypeError, ValueError):
                continue
            if number == number:  # Inspect marks a sample that could not be judged with NaN
                yield name, (number, score.get("answer"))


def _cell(sample: dict[str, Any], log: Log) -> dict[str, Any]:
    def text(content: Any) -> str:
        """Long texts are stored once, as attachments."""
        parts = [text_of([part]) for part in content] if isinstance(content, list) else [text_of(content)]
        stored = sample.get("attachments") or {}
        return "\n".join(stored.get(part.removeprefix("attachment://"), part) for part in parts)

    # The first call's input is what the model really got; `messages` may have been rewritten since.
    calls = (event.get("input") for event in sample.get("events") or () if event.get("event") == "model")
    messages = sample.get("messages") or []
    answered = next((n for n, message in enumerate(messages) if message.get("source") == "generate"), len(messages))
    sent = next(calls, None) or messages[:answered] or sample["input"]
    prompt = text(sent) if isinstance(sent, str) else [{"role": m["role"], "content": text(m["content"])} for m in sent]
    asked = sample["input"]
    question = text(asked if isinstance(asked, str) else [m for m in asked if m["role"] == "user"][-1]["content"])
    cell = {"item": str(sample["id"]), "repeat": int(sample.get("epoch", 1)) - 1, "question": question}
    cell |= {"item_print": digest(question), **dated(prompt, [question, sample.get("choices")], log)}
    cell["subject"] = str((sample.get("metadata") or {}).get("subject") or "")
    for reply in ((sample.get("output") or {}).get("choices") or ())[:1]:
        cell["output"] = text(reply["message"]["content"]).strip()
        if reply.get("stop_reason") in ("max_tokens", "model_length"):
            cell["status"] = "cut_off"
    if options := sample.get("choices"):
        cell |= {"kind": "choice", "options": [str(option) for option in options], "n_options": len(options)}
        cell["answer"] = sample["target"] if sample.get("target") in tuple(LETTERS) else None
    return cell
