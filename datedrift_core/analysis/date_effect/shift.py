"""Do the items move together from day to day more than chance would have them?"""

import numpy as np
import pandas as pd

from datedrift_core.analysis.variance.spread import grids

FLIPS = 1999


def shift_test(cells: pd.DataFrame, response: str = "score", seed: int = 0) -> float:
    """The p-value of a sign-flip test on the variance of the daily means; NaN with fewer than two dates.

    `cells` are of one model and task. Each item's centred series is flipped whole, at all its settings at once.
    Shuffling dates within an item, like the F test, would take a day's letter bias for a shift.
    """
    items, _, settings = grids(cells, "date", response)
    signs = np.random.default_rng(seed).integers(0, 2, (FLIPS + 1, len(items)), np.int8) * 2 - 1
    signs[0] = 1
    statistics, found = np.zeros(FLIPS + 1), False
    for grid in settings:
        centred = grid.values - grid.present * (grid.values.sum(axis=1) / grid.present.sum(axis=1))[:, None]
        moving = grid.values.any(axis=1)
        statistics += ((signs[:, grid.items[moving]] @ centred[moving]) ** 2).sum(axis=1)
        found = True
    # Right/wrong scores tie often, and rounding must not break a tie.
    return float(np.mean(statistics >= statistics[0] * (1 - 1e-9))) if found else np.nan
