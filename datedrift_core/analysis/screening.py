"""Screened runs: which cells a statistic may use, and how many flips the inferred cells may hide.

Scores use the filled grid. The audit's inverse-probability correction to it is zero: an item whose audited answer
differs from the inferred one is measured on every day. What the audit did not find is bounded instead.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import nbinom

from datedrift_core.columns import factors_of

_SERIES = ["model", "task"]
_ALPHA = 0.05


def without_open_days(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave out the days on which a screened sweep stopped half-way: they hold only the items that flip most."""
    screened = _screened(cells)
    if not screened.any():
        return cells
    arm, day = _arms_and_days(cells)
    closed, sizes = _any(~screened | ~cells["measured"].to_numpy(bool), day), pd.Series(np.bincount(day)[day])
    # A day on which the net took in every item has no inferred cell either, but it is as large as the others.
    is_open = ~closed & (sizes < sizes.where(closed).groupby(arm).transform("median")).to_numpy()
    return cells[~is_open] if is_open.any() else cells


def on_whole_days(cells: pd.DataFrame, column: str) -> pd.Series:
    """A column of probabilities, blank wherever the cells that have one were picked by their outcome.

    A screened series keeps its pilot days, and any others that were measured in full whatever their answers. A series
    with gaps of another kind, as a provider's short list of tokens leaves them, keeps nothing.
    """
    values = cells[column]
    absent, screened = values.isna().to_numpy(), _screened(cells)
    if absent.all() or not (absent.any() or screened.any()):
        return values
    block, day = _numbered(cells, [*_SERIES, "reasoning"]), _arms_and_days(cells)[1]
    inferred = ~cells["measured"].to_numpy(bool)
    picked = _any(inferred, block) & (_any(inferred, day) | ~_any(~screened, day))
    return values.mask(picked | _any(absent & ~inferred, block))


def screening_summary(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each model and task that has inferred cells, over its screened series.

    `computed` is the per cent of `cells` that were measured. `flips` counts the answers other than their item's
    commonest, and `surprises` those among the `audited` cells. With 95% confidence at most `missed_at_most` inferred
    cells are wrong, which would move the mean score of any one series by at most `score_error` points. Of those, at
    most `missed_near_tie` are among the cells where the margins make a flip plausible.
    """
    columns = ["cells", "computed", "whole_days", "flips", "audited", "surprises", "missed_at_most", "score_error"]
    columns.append("missed_near_tie")
    rows = []
    if not cells["measured"].all():
        wanted = [*_SERIES, *factors_of(cells), "item", "date", "prediction", "confidence", "measured", "inclusion"]
        cells = without_open_days(cells[wanted])
        cells = cells[_any(~cells["measured"].to_numpy(bool), _arms_and_days(cells)[0])]
        cells = cells.drop_duplicates([*_SERIES, *factors_of(cells), "item", "date"])  # measured on two devices
        rows = [(*key, *_summary(block)) for key, block in cells.groupby(_SERIES, observed=True)]
    return pd.DataFrame(rows, columns=[*_SERIES, *columns])


def missed_bound(surprises: int, inclusion: float, alpha: float = _ALPHA) -> int:
    """At most so many flips escaped an audit that drew each cell with at least this probability, with 95% confidence.

    Whichever cells the net leaves out, each flip among them is then drawn by a fresh toss, so the flips missed before
    the next surprise are negative binomial. A surprise changes the net, so the bound must hold for every number of
    surprises at once: the 5% are shared out among those numbers.
    """
    return int(nbinom.isf(alpha / ((surprises + 1) * (surprises + 2)), surprises + 1, inclusion))


def missed_bounds(inclusion: NDArray[np.float64], measured: NDArray[np.bool_], flips: NDArray[np.bool_]) -> pd.Series:
    """The bound for each rate of audit, lowest rate first. Together they hold with 95% confidence."""
    # An import may mark cells as inferred and not say how they were audited.
    inferred = pd.Series(np.nan_to_num(inclusion[~measured])).value_counts().sort_index()
    for rate in inferred.index[inferred.index > 0]:
        surprises = int((flips & measured & (inclusion == rate)).sum())
        inferred[rate] = min(missed_bound(surprises, rate, _ALPHA / len(inferred)), inferred[rate])
    return inferred


def _summary(cells: pd.DataFrame) -> tuple[float, ...]:
    measured, inclusion = cells["measured"].to_numpy(bool), cells["inclusion"].to_numpy(float)
    arm = _arms_and_days(cells)[0]
    series = _numbered(cells, ["item"], arm)
    answer, answers = pd.factorize(cells["prediction"], use_na_sentinel=False)
    counts = np.bincount(series * len(answers) + answer, minlength=(series.max() + 1) * len(answers))
    flips = answer != counts.reshape(-1, len(answers)).argmax(axis=1)[series]
    audited = measured & (inclusion < 1)
    bounds = missed_bounds(inclusion, measured, flips)
    missed, near = int(bounds.sum()), bounds.iloc[-1] if len(bounds) > 1 else np.nan
    whole = on_whole_days(cells, "confidence").notna().to_numpy()
    whole_days = cells.loc[whole, "date"].groupby(arm[whole]).nunique().min() if whole.any() else 0
    found = int(flips.sum()), int(audited.sum()), int((flips & audited).sum())
    return len(cells), 100 * measured.mean(), whole_days, *found, missed, 100 * missed / np.bincount(arm).min(), near


def _screened(cells: pd.DataFrame) -> NDArray[np.bool_]:
    if "inclusion" not in cells:
        return np.zeros(len(cells), bool)
    return np.asarray(cells["inclusion"].notna().to_numpy() | ~cells["measured"].to_numpy(bool))


def _arms_and_days(cells: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each cell, the number of its series, which is what is screened as one, and that of its day in the series."""
    arm = _numbered(cells, [*_SERIES, *factors_of(cells)])
    return arm, _numbered(cells, ["date"], arm)


def _numbered(cells: pd.DataFrame, by: list[str], within: NDArray[np.int64] | None = None) -> NDArray[np.int64]:
    """As `groupby(by).ngroup()`, but a column with one level costs next to nothing."""
    groups = np.zeros(len(cells), np.int64) if within is None else within
    for name in by:
        if name in cells and (cells[name] != cells[name].iloc[0]).any():
            codes, levels = pd.factorize(cells[name], use_na_sentinel=False)
            groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


def _any(flags: NDArray[np.bool_], groups: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each cell, whether any cell of its group has the flag."""
    return np.asarray(np.bincount(groups, flags) > 0)[groups]
