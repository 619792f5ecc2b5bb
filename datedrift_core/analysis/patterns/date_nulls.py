"""What a series of daily scores looks like by chance, when dates that share tokens have similar scores.

Two days of one month share most of their text, and so do the 14ths of two months. Treating days as independent would
find a trend or a correlation in a few lucky months.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import optimize, stats

from datedrift_core.analysis.mixed_models.layout import Codes, Floats

Dates = tuple[str, ...]


def fields(dates: Dates) -> tuple[Codes, Codes, Codes, Codes]:
    """Year, month, day of the month and weekday (0 is Monday)."""
    days = pd.DatetimeIndex(np.array(dates, dtype="datetime64[D]"))
    year, month, day, weekday = (part.to_numpy("int64") for part in (days.year, days.month, days.day, days.weekday))
    return year, month, day, weekday


@lru_cache(maxsize=2)
def relabelled(dates: Dates, draws: int) -> tuple[Floats, Codes]:
    """Each date's rank in time, and its weekday, in calendars whose digits have been renamed at random.

    Dates that share a year, a month, or a digit of the day still share it. Row 0 is the real calendar.
    """
    rng = np.random.default_rng(0)
    year, month, day, _ = fields(dates)

    def renamed(labels: Codes) -> Codes:
        names, position = np.unique(labels, return_inverse=True)
        return np.vstack([names, rng.permuted(np.tile(names, (draws, 1)), axis=1)])[:, position]

    # October to December share their first digit, so they stay together, at either end of the year.
    late = month > 9
    months = np.empty((draws + 1, len(dates)), dtype="int64")
    months[:, late], months[:, ~late] = renamed(month[late]), renamed(month[~late])
    months = (months - 1 + 3 * np.r_[0, rng.integers(0, 2, draws)][:, None]) % 12 + 12 * (renamed(year) - 1970)
    days = 10 * renamed(day // 10) + renamed(day % 10)
    first_days = months.astype("datetime64[M]").astype("datetime64[D]").astype("int64")
    return (40 * months + days).argsort(axis=1).argsort(axis=1).astype(float), (first_days + days + 2) % 7


@lru_cache(maxsize=2)
def swapped_months(dates: Dates, draws: int) -> Codes:
    """Each date's month, exchanged at random among dates with the same day of the month. Row 0 is the real calendar."""
    rng = np.random.default_rng(0)
    _, month, day, _ = fields(dates)
    months = np.tile(month - 1, (draws + 1, 1))
    for number in np.unique(day):
        months[1:, day == number] = rng.permuted(months[1:, day == number], axis=1)
    return months


@lru_cache(maxsize=4)
def _kernels(dates: Dates, changes: bool) -> tuple[Floats, Floats]:
    """For each thing that two dates can share, which pairs share it (centred, flattened), and those rows' products."""
    year, month, day, weekday = fields(dates)
    shared = (np.arange(len(dates)), year, 12 * year + month, month, day, day // 10, day % 10, weekday)
    kernels = np.array([labels[:, None] == labels for labels in shared], dtype=float)
    if changes:
        # Taking signs weakens the tie between one change and the next, which the added identity allows for.
        kernels = np.concatenate([np.eye(len(dates) - 1)[None], np.diff(np.diff(kernels, axis=1), axis=2)])
    kernels -= kernels.mean(axis=1, keepdims=True)
    kernels -= kernels.mean(axis=2, keepdims=True)
    flat = kernels.reshape(len(kernels), -1)
    return flat, flat @ flat.T


def correlation_test(dates: Dates, first: Floats, second: Floats, changes: bool = False) -> tuple[float, float, float]:
    """Pearson's r, the number of independent days that the two series are worth, and the two-sided p-value.

    This is Dutilleul's (1993) modified t test. With `changes`, the series are of steps from one date to the next.
    """
    if len(first) < 4 or min(np.ptp(first), np.ptp(second)) < 1e-9:  # a steady score still has rounding errors
        return np.nan, np.nan, np.nan
    flat, gram = _kernels(dates, changes)
    values, vectors = np.linalg.eigh(gram)
    keep = values > 1e-10 * values.max()
    roots, basis = np.sqrt(values[keep]), vectors[:, keep].T

    def variances(series: Floats) -> Floats:
        # Least squares on all products of two days, solved in the few dimensions that the kernels span.
        centred = (series - series.mean()) / series.std()
        target = basis @ (flat @ np.outer(centred, centred).ravel()) / roots
        return np.asarray(optimize.nnls(roots[:, None] * basis, target)[0])

    one, other, traces = variances(first), variances(second), flat[:, :: len(first) + 1].sum(axis=1)
    r = float(np.corrcoef(first, second)[0, 1])
    if not one @ gram @ other > 0:  # the fit found no variance, so there is no null to test against
        return r, np.nan, np.nan
    days = float(np.clip(1 + (one @ traces) * (other @ traces) / (one @ gram @ other), 2.5, len(first)))
    return r, days, float(stats.beta.sf(r**2, 0.5, (days - 2) / 2))
