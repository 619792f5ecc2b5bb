"""Join logs into one table of cells, so that nothing but the date can pass for the date's effect."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from datedrift_core.columns import FACTORS, IDENTITY
from datedrift_core.store.importers.date_warnings import date_warnings, other_differences
from datedrift_core.store.importers.log import Block, Log, shorten

_DEFAULTS = {**FACTORS, "kind": "other", "subject": "", "measured": True, "status": "ok", "device": "unknown"}
_GATED = "gpqa"  # its authors ask that the questions are not shown


def combine(logs: Sequence[Log]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The cells, the items, and what a reader must be told."""
    blocks = [block for log in logs for block in _blocks(log)]
    notes = [*_part_tasks(blocks), *_part_models(blocks), *_part_prompts(blocks), *_part_repeats(blocks)]
    for block in blocks:
        block.update("model", block.model)
        block.update("task", block.task)
    cells = pd.DataFrame([row for block in blocks for row in block.rows], dtype=object)
    cells = cells.reindex(columns=list(dict.fromkeys([*cells, "question", "options"]))).astype(object)
    cells = cells.where(cells.notna(), None)
    gated = (cells["task"] + " " + cells["logged_task"]).str.contains(_GATED, case=False).astype(bool)
    cells.loc[gated, ["question", "options"]] = None
    # Question text may be logged for only some of an item's rows.
    items = cells.assign(gated=gated).sort_values("question", key=pd.isna, kind="stable")
    items = items.drop_duplicates(["task", "item"]).sort_index()[
        ["task", "item", "subject", "question", "options", "gated"]
    ]
    return cells, items, list(dict.fromkeys([*date_warnings(blocks), *notes, *other_differences(blocks)]))


def _blocks(log: Log) -> list[Block]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in log.rows:
        cell = {
            "date": None,
            **_DEFAULTS,
            **{name: _storable(value) for name, value in row.items() if value is not None},
        }
        groups.setdefault((row["model"], row["task"]), []).append(cell)
    return [Block(log, model, task, rows) for (model, task), rows in groups.items()]


def _storable(value: Any) -> Any:
    """JSON can hold half of a character, from a reply that was cut off; Parquet cannot."""
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value


def _variant(variants: list[dict[str, Any]], facts: dict[str, Any]) -> int:
    """The number of the first variant that these facts do not contradict, counted from 1. It may be a new one."""
    for number, known in enumerate(variants, 1):
        if all(known.get(name, value) == value for name, value in facts.items()):
            known.update(facts)
            return number
    variants.append(dict(facts))
    return len(variants)


def _part_tasks(blocks: list[Block]) -> Iterator[str]:
    variants: dict[str, list[dict[str, Any]]] = {}
    for block in blocks:
        facts = block.by_item("item_print") | ({"": block.scoring} if block.scoring else {})
        if (number := _variant(variants.setdefault(block.task, []), facts)) > 1:
            block.task = f"{block.task} ({number})"
            yield f'{block.log.path.name} has other questions under its ids, or another metric: it is "{block.task}".'


def _part_models(blocks: list[Block]) -> Iterator[str]:
    setups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for block in (block for block in blocks if not block.log.is_table):
        known = setups.setdefault((block.model, block.task), [])
        known += [] if block.setup in known else [block.setup]
        if number := known.index(block.setup):
            names = sorted(name for name in known[0] | block.setup if known[0].get(name) != block.setup.get(name))
            block.model = f"{block.model} ({number + 1})"
            yield f'{block.log.path.name} set its model up differently ({shorten(names)}): it is "{block.model}".'


def _part_prompts(blocks: list[Block]) -> Iterator[str]:
    variants: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for block in blocks:
        key = (block.model, block.task, block.rows[0]["shots"], block.rows[0]["shot_set"])
        if (number := _variant(variants.setdefault(key, []), block.by_item("prompt_print"))) > 1:
            block.update("wording", f"prompt {number}")
            yield (
                f"The prompts of {block.log.path.name} differ from an earlier log's in more than the date, so their "
                f'`wording` is "prompt {number}".'
            )


def _part_repeats(blocks: list[Block]) -> Iterator[str]:
    """Logs of different items, such as shards, join; a second log of the same cells is a repeat."""
    taken: dict[tuple[Any, ...], set[int]] = {}
    names = [name for name in (*IDENTITY[2:], "device") if name != "repeat"]
    for block in blocks:
        places = [taken.setdefault((block.model, block.task, *map(row.get, names)), set()) for row in block.rows]
        pairs, shift = list(zip(block.rows, places, strict=True)), 0
        while any(row["repeat"] + shift in place for row, place in pairs):
            shift += 1
        for row, place in pairs:
            row["repeat"] += shift
            place.add(row["repeat"])
        if shift:
            yield (
                f"{block.log.path.name} has {block.model} on the same items, date and settings as an earlier log. "
                "Both are kept, as levels of `repeat`; daily scores use the first."
            )
