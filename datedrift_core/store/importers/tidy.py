"""Any table with a row for each item and setting, datedrift's own export among them."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, get_args

from datedrift_core.columns import CONTEXT, FACTORS, IDENTITY, RESULTS
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, suggest
from datedrift_core.store.importers.log import Choices, Log, shorten
from datedrift_core.store.importers.prompt_date import dated
from datedrift_core.tables import Table, as_text, is_blank, read_table
from datedrift_core.tasks.item import KindName

_PARTS = (*IDENTITY, *CONTEXT, *RESULTS, "question", "prompt")
_ALIASES = {
    "item": ("item_id", "question_id", "doc_id", "sample_id", "example_id", "id"),
    "score": ("correct", "is_correct", "acc", "accuracy", "exact_match", "passed"),
    "model": ("model_name", "model_id"),
    "task": ("benchmark", "dataset"),
    "date": ("day",),
    "wording": ("prompt_variant", "prompt_id", "template"),
    "shots": ("num_fewshot", "n_shots"),
    "repeat": ("epoch", "run", "trial"),
    "output": ("response", "completion"),
}
#: Words that other people's tables use for other things. They are read from an export, or when --columns says so.
_OURS_ONLY = ("status", "measured", "kind", "channel", "date_via", "metadata", "reasoning")
_TRUTHS = dict.fromkeys(("true", "yes", "correct", "pass", "c"), 1.0)
_TRUTHS |= dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "i"), 0.0)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>")
_GUARD = re.compile(r"\A'(?=\s*[=+\-@]|[\t\r\n])")


def read_tidy(path: Path, choices: Choices) -> Log:
    known = [*_PARTS, *(alias for aliases in _ALIASES.values() for alias in aliases), *choices.columns.values()]
    table, log = read_table(path, expect=known), Log(path, is_table=True)
    ours = all(name in table.header for name in ("date_via", "letter_mass", "measured"))
    columns, factors = _columns(table, choices, ours), [_column(table, name) for name in choices.factors]
    # An export in CSV has an apostrophe before text that a spreadsheet would run.
    guarded = ours and bool(table.delimiter)
    readers = {part: cache(_reader(part)) for part in columns}
    fixed = {part: name for part, name in (("model", choices.model), ("task", choices.task)) if name}
    unused = [name for name in table.header if name and name not in (*columns.values(), *factors)]
    first_rows: dict[tuple[Any, ...], Any] = {}
    for row in table.rows:
        cell = {"model": Path(path.name.removesuffix(".gz")).stem, "task": "task"}
        for part, column in columns.items():
            value = row.values[column]
            text = value if isinstance(value, str) and (ours or part == "output") else _text(value)
            try:
                cell[part] = readers[part](_GUARD.sub("", text) if guarded else text)
            except ValueError as error:
                raise InputError(f'{table.where(row)}, column "{column}": {error}') from None
        if cell["score"] is None:
            continue
        cell |= {"logged_task": cell["task"], **fixed}
        if factors:
            cell["metadata"] = ", ".join(f"{name}={as_text(row.values[name])}" for name in factors)
        if "prompt" in columns:
            _take_date(cell, dated(row.values[columns["prompt"]], cell.get("question"), log)["date"], log)
        first = first_rows.setdefault(tuple(cell.get(part) for part in (*IDENTITY, "device")), row)
        if first is not row:
            differing = [name for name in unused if as_text(first.values[name]) != as_text(row.values[name])]
            remedy = f"If they differ in a factor ({shorten(differing)}), name it with --factor" if differing else ""
            raise InputError(
                f'{table.where(row)} has the same item ("{cell["item"]}"), model, task, date and factors as '
                f"{first.place}. {remedy or 'Remove one'}, or number the tries in a `repeat` column."
            )
        log.rows.append(cell)
    if unscored := len(table.rows) - len(log.rows):
        log.note(f"WARNING: {unscored:,} of {len(table.rows):,} rows in {path.name} have no score, and are left out.")
    for part in ("model", "task", "wording"):
        _note_look_alikes({cell.get(part) or "" for cell in log.rows}, part, log)
    if unused:
        log.note(f"Columns of {path.name} that are not used: {', '.join(unused)}. --columns and --factor take them in.")
    return log


def _note_look_alikes(names: set[str], part: str, log: Log) -> None:
    """A slip of the keyboard would split one model's items between two."""
    seen: dict[str, str] = {}
    for name in sorted(names):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            log.note(f"WARNING: {log.path.name} has the {part}s {first!r} and {name!r}, which are kept apart.")


def _take_date(cell: dict[str, Any], stated: str | None, log: Log) -> None:
    del cell["prompt"]
    cell["date"] = cell.get("date") or stated
    if stated and stated != cell["date"]:
        log.note(f"WARNING: prompts in {log.path.name} state another day than its date column, which is the one used.")


def _column(table: Table, name: str) -> str:
    if column := table.column(name):
        return column
    raise InputError(f'{table.path} has no column "{name}". {suggest(name, table.header)}')


def _columns(table: Table, choices: Choices, ours: bool) -> dict[str, str]:
    for part in choices.columns:
        if part not in _PARTS:
            raise InputError(f'--columns: "{part}" is not a column of a run. {suggest(part, _PARTS)}')
    columns = {part: _column(table, name) for part, name in choices.columns.items()}
    if choices.metrics:
        columns.setdefault("score", table.column(*choices.metrics) or _column(table, choices.metrics[0]))
    taken = {*columns.values(), *(_column(table, name) for name in choices.factors)}
    for part in _PARTS:
        found = table.column(part, *_ALIASES.get(part, ()))
        if found and found not in taken and (ours or part not in _OURS_ONLY):
            columns.setdefault(part, found)
    for part in ("item", "score"):
        if part not in columns:
            raise InputError(
                f'{table.path} has no column "{part}" among {", ".join(table.header)}. Add --columns {part}=COLUMN.'
            )
    return columns


def _text(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else as_text(value)


def _reader(part: str) -> Callable[[str], Any]:
    """From a cell's text to its value, None where it has none."""
    holds = (
        {bool: "bool", int: "Int64", str: "str"}[type(FACTORS[part])] if part in FACTORS else RESULTS.get(part, "str")
    )

    def read(text: str) -> Any:
        if part in ("model", "task", "item") and is_blank(text):
            raise ValueError(f"it is empty. Every row needs its {part}.")
        if part == "kind" and text not in (kinds := (*get_args(KindName), "other")):
            raise ValueError(f'"{text}" is not a kind of task. {suggest(text, kinds)}')
        if holds == "str" and part != "date":
            return text or None
        if text.strip().lower() in _MISSING:
            return None
        if part == "date":
            return parse_date(re.sub(r"[T ]\d\d?:\d\d.*|(?<=^\d{8})\.0$", "", text)).isoformat()
        if holds == "object":
            return [int(count) for count in text.split()]
        return _number(text.strip(), part, holds)

    return read


def _number(text: str, part: str, holds: str) -> float | int | bool:
    plain = text.lower().replace("−", "-").removesuffix("%").strip()
    try:
        # No number here reaches a thousand with a separator, so a comma is a decimal one.
        number = _TRUTHS[plain] if plain in _TRUTHS else float(plain.replace(",", ".") if holds == "float64" else plain)
    except ValueError:
        number = math.nan
    number /= 100 if text.endswith("%") else 1
    if holds == "Int64":
        if not number.is_integer() or abs(number) >= 2**63:
            raise ValueError(f'"{text}" is not a whole number. If the column is not the {part}, name it with --factor.')
        return int(plain) if plain.isdecimal() else int(number)
    most = 1 if part == "score" else 1.001  # probabilities that were summed in low precision
    if math.isnan(number) or (part != "log_odds" and not 0 <= number <= most):
        raise ValueError(f'"{text}" is not a number from 0 to 1, or true or false. Divide percentages by 100.')
    return number if holds == "float64" else bool(number)
