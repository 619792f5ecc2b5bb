"""Pick the cells that differ in their date alone: the series behind every daily score."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from datedrift_core.analysis.screening import without_open_days
from datedrift_core.columns import CALENDAR_TASK, FACTORS, SAMPLED_FACTORS

_NO_DATE = "none"


def level_ranks(column: pd.Series) -> pd.Series:
    """0 for a factor's reference level. A run's factors are categorical, in the order that the study lists them."""
    codes = column.array.codes if isinstance(column.dtype, pd.CategoricalDtype) else pd.factorize(column, sort=True)[0]
    return pd.Series(codes, index=column.index, copy=False)


def varied(cells: pd.DataFrame) -> list[str]:
    """The factors, and `device`, that have more than one level in these cells."""
    ranks = {name: level_ranks(cells[name]).to_numpy() for name in (*FACTORS, "device") if name in cells}
    # Far faster than counting distinct values; -1 marks a missing one.
    mixed = {name: rank for name, rank in ranks.items() if len(rank) and rank.min() < rank.max()}
    return [name for name, rank in mixed.items() if ((rank >= 0) & (rank < rank.max())).any()]


def at_reference(cells: pd.DataFrame, free: Sequence[str] = ()) -> pd.DataFrame:
    """Hold each factor that is not in `free` at its first level, for each model and task.

    A sampled design measures an item at only some wordings and orders; it is then held at the first that it has, which
    is the same on every date. A cell measured on several devices counts once, unless `device` is free.
    """
    if "placebo" in cells and "placebo" not in free:
        cells = rows_where(cells, ~cells["placebo"].astype(bool))
    fixed = [name for name in free if name in cells and name not in SAMPLED_FACTORS]
    loose = [name for name in free if name in cells]
    for name in varied(cells):
        if name in free:
            continue
        ranks = level_ranks(cells[name]).astype("int64")
        if name == "date_via":
            # The no-date control is the reference only where there is nothing else.
            ranks = ranks.mask(cells[name] == _NO_DATE, ranks.max() + 1)
        within = ["model", "task", *fixed]
        if name in SAMPLED_FACTORS:
            within = ["model", "task", "item", *loose]
        elif name == "device":
            within = ["model", "task", "item", "date", *loose]
        first = ranks.groupby([cells[key] for key in within], observed=True, dropna=False).transform("min")
        cells = cells[ranks == first]
    return cells


def same_items(cells: pd.DataFrame) -> pd.DataFrame:
    """The largest block of a series in which every day has the same items: all of it, if the run is finished."""
    day, item = (pd.factorize(cells[name], sort=True, use_na_sentinel=False)[0] for name in ("date", "item"))
    seen = np.zeros((day.max(initial=-1) + 1, item.max(initial=-1) + 1), bool)
    seen[day, item] = True
    if seen.all():
        return cells
    fullest_first = np.argsort(-seen.sum(axis=1), kind="stable")
    common = np.logical_and.accumulate(seen[fullest_first], axis=0)
    sizes = common.sum(axis=1) * np.arange(1, len(seen) + 1)
    if sizes[1:].any():
        sizes[0] = 0  # one day compares with nothing
    last = int(sizes.argmax())
    return cells[np.isin(day, fullest_first[: last + 1]) & common[last][item]]


def date_series(cells: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """One cell for each item and day, on the same items every day, for each model, task and level of `by`."""
    cells = at_reference(cells, by)
    keys = ["model", "task", *(name for name in by if name in cells)]
    blocks = [same_items(block) for _, block in split(cells, keys)]
    return pd.concat(blocks) if blocks else cells


def split(cells: pd.DataFrame, keys: Sequence[str]) -> Iterable[tuple[Any, pd.DataFrame]]:
    """The groups of `groupby(keys)`, without the copy of millions of rows where there is only one."""
    if len(cells) and all((cells[key] == cells[key].iloc[0]).all() for key in keys):
        return [(name, cells) for name, _ in cells[list(keys)][:1].groupby(list(keys), observed=True)]
    return cast(Iterable[tuple[Any, pd.DataFrame]], cells.groupby(list(keys), observed=True))


def comparable(cells: pd.DataFrame) -> pd.DataFrame:
    """Where every analysis starts: the cells with a score, less the calendar task and a screened sweep's open days."""
    return without_open_days(rows_where(cells, cells["score"].notna() & (cells["task"] != CALENDAR_TASK)))


def rows_where(cells: pd.DataFrame, keep: pd.Series) -> pd.DataFrame:
    """`cells[keep]`, without the copy of millions of rows where all are kept."""
    return cells if keep.all() else cells[keep]


def without_calendar(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave out the questions about today's date: their right answer changes with it, so their spread is no noise."""
    return cells[cells["task"] != CALENDAR_TASK]
