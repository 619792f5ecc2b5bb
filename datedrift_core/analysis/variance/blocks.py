"""Split a run into the blocks that are analysed apart."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis import selection
from datedrift_core.analysis.scores import score_responses
from datedrift_core.analysis.screening import on_whole_days
from datedrift_core.analysis.selection import at_reference, nuisance_factors, rows_where, varied

#: Shots and reasoning may change the date's variance, so each of their levels is a block of its own.
KEYS = ["model", "task", "reasoning", "shots"]
LOG_ODDS = "log_odds"


@dataclass(frozen=True)
class Block:
    """One model, task, way of reasoning and number of shots, with the date given in one way."""

    key: dict[str, Any]
    cells: pd.DataFrame
    placebo: pd.DataFrame

    @cached_property
    def responses(self) -> list[str]:
        """The benchmark's score comes first."""
        return score_responses(self.cells) + [LOG_ODDS] * bool(np.isfinite(self.cells[LOG_ODDS]).any())

    @cached_property
    def factors(self) -> list[str]:
        return ["date"] * (selection.with_date(self.cells)["date"].nunique() > 1) + varied(self.cells)

    @cached_property
    def common(self) -> pd.DataFrame:
        """The cells on which factors compare like with like: the items, and days, that have several settings."""
        nuisance = nuisance_factors(self.cells)
        table = at_reference(self.cells, nuisance)
        if not (nuisance := [name for name in nuisance if name in varied(table)]):
            return table
        setting = pd.Series(selection.numbered(table, nuisance), table.index)
        several = setting.groupby(table["item"], observed=True).transform("nunique") > 1
        table = rows_where(table, several) if several.any() else table
        return rows_where(table, selection.crossed_rows(table))


def blocks(cells: pd.DataFrame, varying: Collection[str] = ()) -> Iterator[Block]:
    """The blocks that vary these factors. Of several ways of giving the date, a block has the first."""
    for key, part in selection.split(selection.comparable(cells), KEYS):
        if part["date_via"].nunique() > 1:
            part = part[part["date_via"] == at_reference(part[["model", "task", "date_via"]])["date_via"].iloc[0]]
        part, placebo = part.assign(log_odds=on_whole_days(part, LOG_ODDS)), part["placebo"].astype(bool)
        block = Block(dict(zip(KEYS, key, strict=True)), rows_where(part, ~placebo), part[placebo])
        if len(block.cells) and all(name in block.factors for name in varying):
            yield block


def crossed(cells: pd.DataFrame, first: str, second: str) -> bool:
    """Whether two factors were varied together, and not each alone from a common reference."""
    return len(cells[[first, second]].drop_duplicates()) >= sum(cells[[first, second]].nunique(dropna=False))


def fullest_date(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of the date that has the most; of equally full ones, the first with the most log-odds."""
    dates = pd.Series(selection.numbered(cells, ["date"]), cells.index)
    sizes = cells.get(LOG_ODDS, dates).groupby(dates).agg(["size", "count"])
    return cells[dates == sizes.nlargest(1, ["size", "count"]).index[0]]


def sample(table: pd.DataFrame, rows: int, fewest_dates: int = 12) -> pd.DataFrame:
    """About so many rows, by a seeded draw. Whole dates go first, and then whole items."""
    rng = np.random.default_rng(0)
    for name, fewest in (("date", fewest_dates), ("item", 2)):
        if name in table and len(table) > rows:
            levels = np.asarray(table[name].unique())
            kept = rng.permutation(levels)[: max(len(levels) * rows // len(table), fewest)]
            table = table[table[name].isin(kept)]
    return table
