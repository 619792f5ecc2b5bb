"""Runs that join a long series at one setting to a small block in which other factors vary too."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datedrift_core.analysis.selection import at_reference
from datedrift_core.columns import SAMPLED_FACTORS


def crossed_rows(table: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows of that block, in a table with one row for each item, date and setting. All rows, if there is none.

    Pooled with the block, the series would make its one setting stand for nearly all of them.
    """
    whole = np.ones(len(table), dtype=bool)
    if all(table[name].nunique() < 2 for name in SAMPLED_FACTORS if name in table):
        return whole
    pairs = table.groupby(["item", "date"], observed=True, dropna=False).ngroup().to_numpy()
    several = np.bincount(pairs) > 1
    rows = np.asarray(several[pairs])
    # On one date alone, it is a design that varies one factor at a time.
    return rows if several.mean() < 0.5 and table.loc[rows, "date"].nunique() > 1 else whole


def crossed_block(cells: pd.DataFrame) -> pd.DataFrame:
    """One model's and task's cells on the items and dates of that block, where factors compare like with like."""
    table = at_reference(cells, SAMPLED_FACTORS)
    if (rows := crossed_rows(table)).all():
        return cells
    return cells[
        cells["item"].isin(table.loc[rows, "item"].unique()) & cells["date"].isin(table.loc[rows, "date"].unique())
    ]
