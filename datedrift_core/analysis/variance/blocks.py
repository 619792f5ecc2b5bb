"""Split a run into the blocks that are analysed apart, and say what can be measured in each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis.screening import on_whole_days
from datedrift_core.analysis.selection import at_reference, comparable, rows_where, split, varied
from datedrift_core.analysis.variance.corpus import CORPUS, response_values

#: Shots and reasoning may change the date's variance, so each of their levels is a block of its own.
KEYS = ["model", "task", "reasoning", "shots"]
LOG_ODDS = "log_odds"


@dataclass(frozen=True)
class Block:
    key: dict[str, Any]
    cells: pd.DataFrame
    responses: list[str]  # the benchmark's score comes first

    @property
    def factors(self) -> list[str]:
        dated = self.cells["date"].nunique() > 1 and not (self.cells["date_via"] == "none").all()
        return ["date"] * dated + varied(self.cells)


def blocks(cells: pd.DataFrame, placebo: bool = False) -> Iterator[Block]:
    """A block has one way of giving the date, the first that gives one, and no placebo cells unless asked.

    A screened block has log-odds on its whole days only.
    """
    cells = comparable(cells)
    if not placebo:
        cells = rows_where(cells, ~cells["placebo"].astype(bool))
    for key, block in split(cells, KEYS):
        if block["date_via"].nunique() > 1:
            block = block[block["date_via"] == at_reference(block[["model", "task", "date_via"]])["date_via"].iloc[0]]
        if block["bleu_stats"].notna().all():
            block = block.assign(**{name: response_values(block, name) for name in CORPUS})
            responses = list(CORPUS)
        else:
            block = block.assign(**{LOG_ODDS: on_whole_days(block, LOG_ODDS)})
            responses = ["score", LOG_ODDS] if np.isfinite(block[LOG_ODDS]).any() else ["score"]
        yield Block(dict(zip(KEYS, key, strict=True)), block, responses)


def factor_name(factor: str) -> str:
    """As a sentence or a chart has it."""
    names = {"order": "option order", "shot_set": "choice of examples", "dtype": "precision"}
    return names.get(factor, factor.replace("_", " "))


def unit(response: str) -> float:
    """What turns a response into its reported unit: points for a score."""
    return 1.0 if response == LOG_ODDS else 100.0


def root(variance: float) -> float:
    """A standard deviation for display, with a negative estimate of the variance clipped to zero."""
    return float(np.sqrt(np.maximum(variance, 0)))
