"""How far one factor moves a benchmark score, from the pairs of cells that differ in that factor alone.

Half the mean square of an item's difference between two levels is shift + churn; half the mean product of two items'
differences is the shift. In a complete design these equal the sums of the unclipped components of every term that
holds the factor. They stay unbiased where cells are missing by design or by an unfinished run.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from datedrift_core.analysis.mixed_models.intervals import beyond_chi_square, jackknife_variance, limits
from datedrift_core.analysis.mixed_models.layout import Codes, Floats
from datedrift_core.analysis.selection import varied
from datedrift_core.analysis.variance.corpus import response_values


@dataclass(frozen=True)
class Grid:
    """At one setting of the other factors, the items that have two or more levels."""

    items: Codes
    values: Floats  # items × levels, less each item's own lowest value; 0 where absent
    present: Floats
    lowest: Floats


@dataclass(frozen=True)
class Spread:
    shift: float  # the variance that items share; unclipped
    churn: float  # the variance that each item has for itself
    items: int
    changed: int  # items whose response differs between two levels
    df: int
    per_comparison: float  # items in a comparison of two levels: all of them in a complete design
    without_item: pd.DataFrame  # shift and churn with each item left out
    without_level: pd.DataFrame
    means: pd.Series  # of each level, like with like

    @property
    def variance(self) -> float:
        """Of the mean over all items, between levels, at one setting of the other factors."""
        return self.shift + self.churn / self.items

    @property
    def scale(self) -> float:
        """The mean square behind `variance`: how much the compared means vary."""
        return max(self.shift, 0) + max(self.churn, 0) / self.per_comparison

    def left_out(self, parts: pd.DataFrame) -> pd.Series:
        return parts["shift"] + parts["churn"] / self.items

    def heavy_tails(self) -> float:
        return beyond_chi_square(self.scale, self.df, [jackknife_variance(self.left_out(self.without_level))])

    def interval(self) -> tuple[float, float]:
        extra = jackknife_variance(self.left_out(self.without_item)) + self.heavy_tails()
        return limits(self.variance, self.scale, self.df, extra)


def grids(cells: pd.DataFrame, factor: str, response: str) -> tuple[pd.Index, pd.Index, Iterator[Grid]]:
    """The items, the factor's levels, and a grid for each setting. `cells` are of one model and task."""
    values = response_values(cells, response)
    usable = np.isfinite(values) & cells[factor].notna().to_numpy()
    others = [name for name in ("date", *varied(cells)) if name != factor and name in cells]
    cells, values = cells.loc[usable, ["item", factor, *others]], values[usable]
    (item, items), (level, levels) = pd.factorize(cells["item"]), pd.factorize(cells[factor], sort=True)
    setting = cells.groupby(others, observed=True, dropna=False).ngroup() if others else np.zeros(len(cells), int)

    def each() -> Iterator[Grid]:
        order = np.argsort(np.asarray(setting), kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(np.asarray(setting)[order])) + 1):
            place, found = pd.factorize(item[rows])
            table = np.full((len(found), len(levels)), np.nan)
            table[place, level[rows]] = values[rows]
            paired = np.isfinite(table).sum(axis=1) > 1
            if paired.any():
                table = table[paired]
                lowest = np.nanmin(table, axis=1)
                yield Grid(found[paired], np.nan_to_num(table - lowest[:, None]), np.isfinite(table) * 1.0, lowest)

    return pd.Index(np.asarray(items)), pd.Index(np.asarray(levels)), each()


def spread(cells: pd.DataFrame, factor: str = "date", response: str = "score") -> Spread | None:
    """None where no two items were both measured at two levels of the factor with everything else the same."""
    items, levels, settings = grids(cells, factor, response)
    # Four sums over ordered pairs of levels: of the squared total difference, of the squared differences, of the
    # squared number of items, and of that number. Beside them, what each item and each level adds to them.
    by_item, by_level = np.zeros((len(items), 4)), np.zeros((len(levels), 4))
    differences, counts = np.zeros((2, len(levels), len(levels)))
    total, measured = 0.0, np.zeros(len(levels))
    for grid in settings:
        y, m = grid.values, grid.present
        sums, number = y.T @ m, m.T @ m
        sums -= sums.T.copy()
        np.fill_diagonal(number, 0)
        size, row_sums, row_squares = m.sum(axis=1), y.sum(axis=1), (y**2).sum(axis=1)
        squares = m * (size[:, None] * y**2 - 2 * y * row_sums[:, None] + row_squares[:, None])
        own, pairs = squares.sum(axis=1), size * (size - 1)
        by_item[grid.items] += np.column_stack(
            [4 * ((y @ sums) * m).sum(axis=1) - own, own, 2 * ((m @ number) * m).sum(axis=1) - pairs, pairs]
        )
        by_level += np.column_stack([(sums**2).sum(1), squares.sum(0), (number**2).sum(1), number.sum(1)])
        differences += sums
        counts += number
        total, measured = total + row_sums.sum() + float(grid.lowest @ size), measured + m.sum(axis=0)
    sums, has_item, has_level = by_level.sum(axis=0), by_item[:, 3] > 0, measured > 0
    if sums[2] == sums[3]:
        return None
    shift, churn = _parts(sums[None]).iloc[0]
    offsets = np.linalg.lstsq(np.diag(counts.sum(axis=1)) - counts, differences.sum(axis=1))[0]
    return Spread(
        shift=shift,
        churn=churn,
        items=len(items),
        changed=int((by_item[:, 1] > 0).sum()),
        df=len(levels) - connected_components(counts)[0],
        per_comparison=sums[2] / sums[3],
        without_item=_parts(sums - by_item[has_item]).set_index(items[has_item]),
        without_level=_parts(sums - 2 * by_level[has_level]).set_index(levels[has_level]),
        means=pd.Series(offsets + (total - offsets @ measured) / measured.sum(), levels)[has_level],
    )


def _parts(sums: Floats) -> pd.DataFrame:
    squared_total, squares, squared_number, number = sums.T
    products = np.where(squared_number > number, squared_number - number, np.nan)
    shift = (squared_total - squares) / (2 * products)
    return pd.DataFrame({"shift": shift, "churn": squares / (2 * np.where(number > 0, number, np.nan)) - shift})
