"""Join logs into one table of cells, so that nothing but the date can pass for the date's effect."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.columns import IDENTITY, own_factors
from datedrift_core.store.importers.date_warnings import confounded_factors, date_warnings
from datedrift_core.store.importers.log import Log, shorten
from datedrift_core.store.table import varying, with_defaults

_GATED = "gpqa"  # its authors ask that the questions are not shown
_LABELS = ("model", "task", "item", "subject")


def combine(logs: Sequence[Log]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The cells, the items, and what a reader must be told."""
    notes = list(_keep_setups_apart(logs))
    frames = [_harness_cells(log) if log.cells is None else log.cells for log in logs]
    own = list(dict.fromkeys(name for frame in frames for name in own_factors(frame)))
    frames = [with_defaults(frame, own, "other").assign(log=np.int32(number)) for number, frame in enumerate(frames)]
    cells = with_defaults(pd.concat(frames), own) if len(frames) > 1 else frames[0]
    cells.attrs["own_factors"] = own
    notes += _number_repeats(cells, logs) if len(logs) > 1 else []
    for task, (low, high) in cells.groupby("task")["score"].agg(["min", "max"]).iterrows():
        if low < 0 or high > 1:
            notes.append(f"The scores of {task} run from {low:g} to {high:g}, and are reported on that scale.")
    notes = [*date_warnings(cells, logs), *notes, *confounded_factors(cells, logs)]
    return cells, _items(cells), list(dict.fromkeys(notes))


def _harness_cells(log: Log) -> pd.DataFrame:
    def storable(name: str, value: Any) -> Any:
        """JSON can hold half of a character, from a reply that was cut off; Parquet cannot."""
        if not isinstance(value, str) or value.isascii():
            return value
        return (unicodedata.normalize("NFC", value) if name in _LABELS else value).encode(errors="replace").decode()

    rows = (row for task in log.tasks.values() for row in task.rows)
    return pd.DataFrame([{name: storable(name, value) for name, value in row.items()} for row in rows])


def _items(cells: pd.DataFrame) -> pd.DataFrame:
    first = ~cells.duplicated([name for name in ("task", "item", "logged_task", "question") if name in cells])
    items = (
        cells[first].reindex(columns=["task", "item", "subject", "question", "options", "logged_task"]).astype(object)
    )
    items["gated"] = (items["task"] + " " + items.pop("logged_task")).str.contains(_GATED, case=False).astype(bool)
    items.loc[items["gated"], ["question", "options"]] = None
    # Question text may be logged for only some of an item's rows.
    items = items.sort_values("question", key=pd.isna, kind="stable").drop_duplicates(["task", "item"]).sort_index()
    return items.where(items.notna(), None)


def _variant(variants: list[dict[str, Any]], facts: dict[str, Any]) -> int:
    """The number of the first variant that these facts do not contradict, counted from 1. It may be a new one."""
    for number, known in enumerate(variants, 1):
        if all(known.get(name, value) == value for name, value in facts.items()):
            known.update(facts)
            return number
    variants.append(dict(facts))
    return len(variants)


def _keep_setups_apart(logs: Sequence[Log]) -> Iterator[str]:
    """Name each row's task, model and wording, with a number where an earlier log means something else by the name."""
    seen: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for log, task, part in [(each, *pair) for each in logs for pair in each.tasks.items()]:
        items, prompts = ({row["item"]: row[name] for row in part.rows} for name in ("item_print", "prompt_print"))
        model, file, names = log.model, log.path.name, {}
        if (number := _variant(seen.setdefault((task,), []), items | {"": part.scoring})) > 1:
            task = f"{task} ({number})"
            yield f'{file} has other questions under its ids, or another metric: it is "{task}".'
        if (number := _variant(setups := seen.setdefault((model, task), []), {"": part.setup})) > 1:
            model, first = f"{model} ({number})", setups[0][""]
            changed = sorted(name for name in first | part.setup if first.get(name) != part.setup.get(name))
            yield f'{file} set its model up differently ({shorten(changed)}): it is "{model}".'
        examples = part.rows[0].get("shots", 0), part.rows[0].get("shot_set", 0)
        if (number := _variant(seen.setdefault((model, task, examples), []), prompts)) > 1:
            names["wording"] = f"prompt {number}"
            yield f'{file} differs from an earlier log in more than the date, so its `wording` is "prompt {number}".'
        for row in part.rows:
            row.update(names, model=model, task=task)


def _number_repeats(cells: pd.DataFrame, logs: Sequence[Log]) -> Iterator[str]:
    """Logs of different items, such as shards, join; a second log of the same cells is a repeat."""
    names = varying(cells, [name for name in (*IDENTITY, *own_factors(cells), "device") if name != "repeat"])
    if not cells.duplicated([*names, "repeat"]).any():
        return
    places = cells.groupby(names, observed=True, dropna=False).ngroup().to_numpy()
    repeats, taken = np.array(cells["repeat"], int), set[tuple[int, int]]()
    for (number, model, _), rows in sorted(cells.groupby(["log", "model", "task"]).indices.items()):
        shifted = False
        while not taken.isdisjoint(zip(places[rows], repeats[rows], strict=True)):
            repeats[rows], shifted = repeats[rows] + 1, True
        taken.update(zip(places[rows], repeats[rows], strict=True))
        if shifted:
            yield (
                f"{logs[number].path.name} has {model} on the same items, date and settings as an earlier log. "
                "Both are kept, as levels of `repeat`; daily scores use the first."
            )
    cells["repeat"] = pd.Categorical(repeats)
