"""A log of Inspect (UK AI Security Institute): an `.eval` archive, or its older JSON form."""

import json
import math
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.store.importers.log import Choices, Log, TaskLog, settings_that_matter, shares_first
from datedrift_core.store.importers.prompt_date import dated, text_of
from datedrift_core.tables import limits, read_text

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:  # Inspect compresses with Zstandard.
    from backports.zstd import ZstdError, zipfile

#: As Inspect's own metrics count them.
_VALUES = {"c": 1.0, "i": 0.0, "p": 0.5, "n": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def read_inspect(path: Path, choices: Choices) -> Log:
    if path.suffix.lower() != ".eval" and not zipfile.is_zipfile(path):
        whole = json.loads(read_text(path))
        return _log(path, whole, whole.get("samples") or (), choices)
    try:
        with zipfile.ZipFile(path) as archive:

            def read(name: str) -> Any:
                limits.check_bytes(path, size := archive.getinfo(name).file_size)
                with archive.open(name) as member:
                    return json.loads(member.read(size))

            # A sample that was tried again is in the archive twice; the later entry counts.
            names = dict.fromkeys(archive.namelist())
            header = read("header.json" if "header.json" in names else "_journal/start.json")
            samples = (read(name) for name in names if name.startswith("samples/") and name.endswith(".json"))
            return _log(path, header, samples, choices)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, NotImplementedError) as error:
        raise InputError(f"{path}: the archive is damaged or cut short ({error}). Copy it again.") from None


def _log(path: Path, header: dict[str, Any], samples: Iterable[dict[str, Any]], choices: Choices) -> Log:
    spec = header["eval"]
    log = Log(path, choices, choices.model or spec["model"], written=spec.get("created", "")[:10])
    task = choices.task or spec.get("task_display_name") or spec["task"].rpartition("/")[2]
    config = {**((header.get("plan") or {}).get("config") or {}), **(spec.get("model_generate_config") or {})}
    common = {"seed": int(config.get("seed") or 0), "logged_task": f"{spec['task']} {spec.get('task_display_name')}"}
    read: list[tuple[dict[str, Any], dict[str, tuple[float, Any]]]]
    read = [(common | _cell(sample, config.get("system_message"), log), dict(_scores(sample))) for sample in samples]
    names = dict.fromkeys(name for _, scores in read for name in scores)
    if not names:
        log.note(f"{path.name} is left out: it has no samples with a score.")
        return log
    offered = shares_first({name: [scores[name][0] for _, scores in read if name in scores] for name in names})
    metric = log.choose("metric", offered, task)
    log.tasks[task] = part = TaskLog(settings_that_matter(config, spec.get("model_args")), metric)
    for cell, scores in sorted(read, key=lambda pair: (pair[0]["repeat"], len(pair[0]["item"]), pair[0]["item"])):
        if metric in scores:
            score, answer = scores[metric]
            if cell.get("kind") == "choice" and answer == "":
                cell.setdefault("status", "unparsed")
            is_letter = cell.get("kind") == "choice" and answer in tuple(LETTERS)
            part.rows.append(cell | {"score": score, "prediction": answer if is_letter else None})
    if unscored := len(read) - len(part.rows):
        log.note(f"WARNING: {unscored:,} of {len(read):,} samples in {path.name} have no score, and are left out.")
    if header.get("status") != "success":
        log.note(f"WARNING: {path.name} did not finish ({header.get('status', 'started')}), so it may lack items.")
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
            if math.isfinite(number):  # Inspect marks a sample that could not be judged with NaN
                yield name, (number, score.get("answer"))


def _sent(sample: dict[str, Any], system: str | None) -> list[dict[str, Any]]:
    """The first call's input, which is what the model really got: `messages` may have been rewritten since."""
    call = next((event for event in sample.get("events") or () if event.get("event") == "model"), dict[str, Any]())
    pool = (sample.get("events_data") or {}).get("messages") or []  # newer logs hold each message once
    if sent := call.get("input") or [one for start, end in call.get("input_refs") or () for one in pool[start:end]]:
        return sent
    sent = list(takewhile(lambda one: one.get("source") != "generate", sample.get("messages") or ())) or sample["input"]
    # The generate config's system message is added at the call.
    opening = [{"role": "system", "content": system}] if system else []
    return opening + ([{"role": "user", "content": sent}] if isinstance(sent, str) else sent)


def _cell(sample: dict[str, Any], system: str | None, log: Log) -> dict[str, Any]:
    def text(content: Any) -> str:
        """Long texts are stored once, as attachments."""
        parts = [text_of([part]) for part in content] if isinstance(content, list) else [text_of(content)]
        stored = sample.get("attachments") or {}
        return "\n".join(stored.get(part.removeprefix("attachment://"), part) for part in parts)

    prompt = [{"role": message["role"], "content": text(message["content"])} for message in _sent(sample, system)]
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
