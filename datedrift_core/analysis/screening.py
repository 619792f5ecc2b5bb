"""Screened runs: which cells a statistic may use, and how many flips the inferred cells may hide.

Scores use the filled grid. The audit's inverse-probability correction to it is zero: an item whose audited answer
differs from the inferred one is measured on every day. What the audit did not find is bounded instead.
"""

import numpy as np
import pandas as pd
from scipy.stats import nbinom

from datedrift_core.analysis.mixed_models.layout import Codes, Floats, Mask, numbered
from datedrift_core.columns import factors_of

_SERIES = ["model", "task"]
_ALPHA = 0.05


def without_open_days(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave out the days on which a screened sweep stopped half-way: they hold only the items that flip most."""
    screened = _screened(cells)
    if not screened.any():
        return cells
    day = _arms(cells, "date")
    closed, sizes = _any(~screened | ~cells["measured"].to_numpy(bool), day), pd.Series(np.bincount(day)[day])
    # A day on which the net took in every item has no inferred cell either, but it is as large as the others.
    is_open = ~closed & (sizes < sizes.where(closed).groupby(_arms(cells)).transform("median")).to_numpy()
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
    block, day = numbered(cells, [*_SERIES, "reasoning"]), _arms(cells, "date")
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
    rows, keys = [], [*_SERIES, *factors_of(cells), "item", "date"]
    if not cells["measured"].all():
        cells = without_open_days(cells[[*keys, "prediction", "confidence", "measured", "inclusion"]])
        cells = cells[_any(~cells["measured"].to_numpy(bool), _arms(cells))]
        cells = cells.drop_duplicates(keys)  # measured on two devices
        rows = [(*key, *_summary(block)) for key, block in cells.groupby(_SERIES, observed=True)]
    counts = ["cells", "computed", "whole_days", "flips", "audited", "surprises"]
    return pd.DataFrame(rows, columns=[*_SERIES, *counts, "missed_at_most", "score_error", "missed_near_tie"])


def missed_bound(surprises: int, inclusion: float, alpha: float = _ALPHA) -> int:
    """At most so many flips escaped an audit that drew each cell with at least this probability, with 95% confidence.

    Whichever cells the net leaves out, each flip among them is then drawn by a fresh toss, so the flips missed before
    the next surprise are negative binomial. A surprise changes the net, so the bound must hold for every number of
    surprises at once: the 5% are shared out among those numbers.
    """
    return int(nbinom.isf(alpha / ((surprises + 1) * (surprises + 2)), surprises + 1, inclusion))


def missed_bounds(inclusion: Floats, measured: Mask, flips: Mask) -> pd.Series:
    """The bound for each rate of audit, lowest rate first. Together they hold with 95% confidence."""
    # An import may mark cells as inferred and not say how they were audited.
    inferred = pd.Series(np.nan_to_num(inclusion[~measured])).value_counts().sort_index()
    for rate in inferred.index[inferred.index > 0]:
        surprises = int((flips & measured & (inclusion == rate)).sum())
        inferred[rate] = min(missed_bound(surprises, rate, _ALPHA / len(inferred)), inferred[rate])
    return inferred


def _summary(cells: pd.DataFrame) -> tuple[float, ...]:
    measured, inclusion = cells["measured"].to_numpy(bool), cells["inclusion"].to_numpy(float)
    arm, series = _arms(cells), _arms(cells, "item")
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


def _screened(cells: pd.DataFrame) -> Mask:
    if "inclusion" not in cells:
        return np.zeros(len(cells), bool)
    return np.asarray(cells["inclusion"].notna().to_numpy() | ~cells["measured"].to_numpy(bool))


def _arms(cells: pd.DataFrame, *within: str) -> Codes:
    """For each cell, the number of its series, which is what is screened as one; or of its day or item in that."""
    return numbered(cells, [*_SERIES, *factors_of(cells), *within])


def _any(flags: Mask, groups: Codes) -> Mask:
    """For each cell, whether any cell of its group has the flag."""
    return np.asarray(np.bincount(groups, flags) > 0)[groups]
