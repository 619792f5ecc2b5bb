"""Do the items move together from day to day, more than chance would have them?

Each item's series is flipped in sign as a whole, together with its subject's or passage's. Shuffling dates within an
item, like the F test, would take a day's liking for one letter for a shift.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.linalg import orth

from datedrift_core.analysis.margins import letters, signed_margins
from datedrift_core.analysis.mixed_models.layout import Codes, Floats
from datedrift_core.analysis.selection import clusters, numbered, same_items
from datedrift_core.analysis.spread import grids, setting_columns
from datedrift_core.analysis.variance.blocks import KEYS, LOG_ODDS, blocks
from datedrift_core.analysis.variance.factors import factor_cells

#: More clusters than this are pooled, which keeps the test valid and costs it next to no power.
_MOST_GROUPS = 256
_FEWEST_ITEMS = 12
#: The real signs, and 1,999 random ones.
_SIGNS = np.column_stack([np.ones(_MOST_GROUPS), np.random.default_rng(0).choice([-1, 1], (_MOST_GROUPS, 1999))])


def shift_tests(cells: pd.DataFrame) -> pd.DataFrame:
    """For each block with several dates: the `p` of its shift, on adjusted margins or else on scores (`response`)."""
    rows = []
    for block in blocks(cells, ["date"]):
        dated, response = factor_cells(block, "date"), "margin"
        used = same_items(dated[dated[LOG_ODDS].notna()], setting_columns(dated, "date"))
        if np.isnan(p := margin_test(used)):
            used, response, p = dated, block.responses[0], score_test(dated, block.responses[0])
        rows.append((*block.key.values(), response, used["item"].nunique(), used["date"].nunique(), p))
    return pd.DataFrame(rows, columns=[*KEYS, "response", "items", "days", "p"]).dropna(ignore_index=True)


def score_test(cells: pd.DataFrame, response: str = "score") -> float:
    """The p-value for the variance of the daily means of one model and task; NaN with fewer than two dates."""
    items, _, settings = grids(cells, "date", response)
    cluster = clusters(cells)[items].to_numpy()
    # Less its own lowest value, a steady item is exactly zero.
    rises = ((cluster[item], table - np.nanmin(table, axis=1, keepdims=True)) for item, table in settings)
    return sign_flip_test((group, np.nan_to_num(rise - np.nanmean(rise, axis=1)[:, None])) for group, rise in rises)


def margin_test(cells: pd.DataFrame) -> float:
    """The same on `adjusted_margins`, of cells that have the same items on every day; NaN where they have none."""
    days, settings = cells["date"].nunique(), setting_columns(cells, "date")
    if days < 2 or (found := signed_margins(cells)) is None:
        return np.nan
    places = np.argsort(numbered(cells, [*settings, "item", "date"])).reshape(-1, days)
    right, rivals = (column[places] for column in letters(cells))
    first = places[:, 0]
    setting, cluster = numbered(cells, settings)[first], clusters(cells)[np.asarray(cells["item"])[first]].to_numpy()
    parts = [
        (cluster[rows], adjusted_margins(found[places[rows]], right[rows, 0], rivals[rows]))
        for rows in (setting == each for each in np.unique(setting))
    ]
    return sign_flip_test(part for part in parts if part[1].any())


def adjusted_margins(margins: Floats, right: Codes, rivals: Codes) -> Floats:
    """What each item adds to each day's shift, once the day's letter bias and sharpening are regressed out.

    A letter bias follows the right option's letter less the rival's, so an item counts only if its best wrong option is
    known and always the same. Sharpening follows the item's mean margin.
    """
    rival, adjusted = rivals.max(axis=1), np.zeros(margins.shape)
    usable = (right >= 0) & (rival >= 0) & ((rivals == rival[:, None]) | (rivals < 0)).all(axis=1)
    if usable.sum() >= _FEWEST_ITEMS:
        means, letter = margins[usable].mean(axis=1), np.eye(max(right.max(), rival.max()) + 1)
        basis = orth(np.column_stack([letter[right[usable]] - letter[rival[usable]], means]))
        both = np.column_stack([np.ones(len(means)), margins[usable] - means[:, None]])
        both -= basis @ (basis.T @ both)
        parts = both[:, :1] * both[:, 1:]
        # Residuals are smaller than the errors behind them, and so flipped sums would be too small. Each is scaled up
        # by its leverage, as in HC3, while each day's real sum stays as it is.
        added = parts / np.maximum(1 - (basis**2).sum(axis=1, keepdims=True), 1e-3) - parts
        adjusted[usable] = (parts + added - added.mean(axis=0)).round(9)
    return adjusted


def sign_flip_test(settings: Iterable[tuple[Codes, Floats]]) -> float:
    """From each setting's clusters and items × days: how often flipped signs give daily sums as large as the real."""
    parts = []
    for cluster, values in settings:
        sums = pd.DataFrame(values).groupby(cluster % _MOST_GROUPS).sum()
        parts.append(((_SIGNS[sums.index].T @ sums.to_numpy()) ** 2).sum(axis=1))
    statistics = np.sum(parts, axis=0)
    # Right/wrong scores tie often, and rounding must not break a tie.
    return float(np.mean(statistics >= statistics[0] * (1 - 1e-9))) if parts else np.nan
