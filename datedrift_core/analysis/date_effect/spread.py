"""How far a benchmark's score moves from day to day. The items are fixed; only the days may be a sample."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from scipy.stats import chi2

from datedrift_core.analysis.date_effect.daily import SERIES, daily_scores

_COLUMNS = [
    "days", "items", "mean", "worst", "best", "range", "worst_day", "best_day",
    "sd", "sd_low", "sd_high", "cv", "span", "one_weekday", "coarse",
]  # fmt: skip


def date_spread(daily: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each model, task, level of `by` and metric of `daily_scores`, in points (`cv` in per cent).

    `span` counts the calendar days from the first date to the last. Where fewer were measured, `sd_low` and `sd_high`
    bound the standard deviation over all of them with 95% confidence. One day has no range and no deviation.
    `best` is the highest score, also for a metric in which lower is better. `coarse` marks a score that keeps
    returning to two or three values, which is far from the normal distribution that the interval assumes.
    """
    keys = [*SERIES, *by, "metric"]
    rows = [(*key, *_summary(block)) for key, block in daily.groupby(keys, observed=True)]
    spread = pd.DataFrame(rows, columns=[*keys, *_COLUMNS])
    return spread.astype({key: daily[key].dtype for key in keys})


def subject_spread(series: pd.DataFrame) -> pd.DataFrame:
    """`date_spread` within each subject, for the tasks that have several."""
    series = series[series["subject"].notna() & (series["subject"] != "")]
    several = series.groupby("task", observed=True)["subject"].transform("nunique") > 1
    daily = daily_scores(series[several], ["subject"])
    return date_spread(daily[daily["metric"] != "chrF"], ["subject"])


def sd_interval(sd: float, days: int, span: int) -> tuple[float, float]:
    """The χ² interval, with a finite-population correction: unmeasured days are the only uncertainty.

    There is none if every day was measured, or if the score never moved: χ² would then claim that it never can.
    """
    if not sd > 0 or days >= span:
        return np.nan, np.nan
    freedom = (days - 1) / (1 - days / span)
    low, high = sd * np.sqrt(freedom / chi2.ppf([0.975, 0.025], freedom))
    return float(low), float(high)


def _summary(block: pd.DataFrame) -> tuple[object, ...]:
    # Rounding lets equal scores be equal, whatever the order in which their items were added up.
    scores, days = block["score"].to_numpy(float).round(10), [date.fromisoformat(day) for day in block["date"]]
    mean, span = scores.mean(), (max(days) - min(days)).days + 1
    gap, sd = (np.ptp(scores), (scores - scores[0]).std(ddof=1)) if len(days) > 1 else (np.nan, np.nan)
    extremes = [days[place].isoformat() if gap > 0 else None for place in (scores.argmin(), scores.argmax())]
    one_weekday = len(days) > 2 and len({day.weekday() for day in days}) == 1
    coarse = len(days) > 3 and len(set(scores)) in (2, 3)
    return (
        len(days), block["items"].max(), mean, scores.min(), scores.max(), gap, *extremes,
        sd, *sd_interval(sd, len(days), span), 100 * sd / mean if mean > 0 else np.nan, span, one_weekday, coarse,
    )  # fmt: skip
