"""Turn other harnesses' per-item logs, and tidy tables, into a run: find them, read each, and write it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from datedrift_core.errors import InputError
from datedrift_core.store import Run, load_run, write_run
from datedrift_core.store.importers.combine import combine
from datedrift_core.store.importers.inspect_log import read_inspect
from datedrift_core.store.importers.lm_eval import SAMPLES, read_lm_eval, results_of, samples_of
from datedrift_core.store.importers.log import MALFORMED, Choices, Log
from datedrift_core.store.importers.tidy import read_tidy

__all__ = ["Choices", "import_logs"]

#: How each kind of file begins, for those that have lost their names.
_BEGINNINGS = {
    "samples": r'\{\s*"doc_id":[^,]*,\s*"doc":\s*\{|\{.*"filtered_resps":\s*\['
    r'|(?s:\[\s*\{(?=.*"arguments":).*"filtered_resps":)',  # rewritten as one array
    "results": r'\{\s*"results":\s*\{',
    "inspect": r'\{\s*"version":\s*\d+,\s*"status":[^,]*,\s*"eval":',
}


def import_logs(paths: Sequence[Path], out: Path, choices: Choices | None = None) -> Run:
    """Write a run from logs and tables. Every warning is in the run's `notes`, so that its reports show them too."""
    return load_run(write_logs([Path(path) for path in paths], Path(out), choices or Choices()))


def write_logs(paths: Sequence[Path], out: Path, choices: Choices) -> Path:
    logs = list(read_logs(paths, choices))
    notes = [note for log in logs for note in log.notes]
    logs = [log for log in logs if log.tasks or (log.cells is not None and len(log.cells))]
    if not logs:
        raise InputError(" ".join([f"{paths[0]} holds no scored items to import.", *dict.fromkeys(notes)]))
    cells, items, warnings = combine(logs)
    return write_run(out, cells, name=out.resolve().name, items=items, notes=list(dict.fromkeys([*warnings, *notes])))


def read_logs(paths: Sequence[Path], choices: Choices) -> Iterator[Log]:
    seen: dict[tuple[bytes, ...], Path] = {}
    for kind, files in _runs(paths):
        summary, samples = (results_of(files[0]), files) if kind in ("samples", "table") else (files[0], [])
        # A rerun may repeat its samples to the byte. Only a header or a results file, with its time, proves a copy.
        if summary and (first := seen.setdefault(tuple(map(_checksum, [summary, *files])), files[0])) != files[0]:
            yield Log(files[0], notes=[f"{files[0]} is a copy of {first}, and is read once."])
        elif kind == "table":
            yield read_tidy(files[0], choices)
        else:
            try:
                yield read_inspect(files[0], choices) if kind == "inspect" else read_lm_eval(summary, samples, choices)
            except InputError:
                raise
            except MALFORMED as error:
                harness = "Inspect" if kind == "inspect" else "lm-evaluation-harness"
                raise InputError(
                    f"{summary or files[0]} is not a whole log as {harness} writes it ({error!r:.80}). "
                    "Copy it again, or import its scores as a table."
                ) from None


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _kind(path: Path) -> str:
    if path.suffix.lower() == ".eval":
        return "inspect"
    if SAMPLES.fullmatch(path.name):
        return "samples"
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(100_000).lstrip()
    return next((kind for kind, pattern in _BEGINNINGS.items() if re.match(pattern, head)), "table")


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a log, a folder of logs or a table.")
    if not path.is_dir():
        return [path]
    named = (each for each in sorted(path.rglob("*")) if re.search(r"^[^.].*\.(eval|jsonl?|jsonl\.gz)$", each.name))
    if found := [each for each in named if each.is_file() and _kind(each) != "table"]:
        return found
    raise InputError(
        f"{path} holds no samples_*.jsonl or .eval files. Run lm-evaluation-harness with --log_samples, or name each "
        "table's file."
    )


def _runs(paths: Sequence[Path]) -> list[tuple[str, list[Path]]]:
    """The kind and the files of each run, once, however many of the paths lead to them."""
    runs: dict[tuple[Path, str], tuple[str, dict[str, Path]]] = {}
    for path in (path for given in paths for path in _files(given)):
        for file in (_kind(path) == "results" and samples_of(path)) or [path]:
            named = SAMPLES.fullmatch(file.name)
            run = (file.parent.resolve(), named["stamp"]) if named else (file.resolve(), "")
            runs.setdefault(run, (_kind(file), {}))[1].setdefault(named["task"] if named else "", file)
    return [(kind, list(files.values())) for kind, files in runs.values()]
