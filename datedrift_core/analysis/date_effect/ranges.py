"""The days that were measured, as they are: from the worst to the best, by subject, and against no date."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from datedrift_core.analysis.headline import span
from datedrift_core.analysis.scores import daily_scores, each_metric, unit_scores
from datedrift_core.analysis.selection import SERIES, among
from datedrift_core.columns import factors_of

_COLUMNS = ["days", "items", "mean", "worst", "best", "range", "worst_day", "best_day", "sd", "cv", "span"]


def date_spread(daily: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each model, task, level of `by` and metric of `daily_scores`, in points (`cv` in per cent).

    `sd` is that of the measured days, and `span` counts the calendar days from the first to the last. `best` is the
    highest score, also where lower is better. A day is named only if no other ties with it.
    """
    keys = [*SERIES, *by, "metric"]
    rows = [(*key, *_summary(block)) for key, block in daily.groupby(keys, observed=True)]
    return pd.DataFrame(rows, columns=[*keys, *_COLUMNS]).astype({key: daily[key].dtype for key in keys})


def subject_spread(series: pd.DataFrame) -> pd.DataFrame:
    """`date_spread` within each subject, for the tasks that have several."""
    series = series[series["subject"].notna() & (series["subject"] != "")]
    series = series[~series["subject"].astype("category").str.startswith("passage ")] if len(series) else series
    several = series.groupby("task", observed=True)["subject"].transform("nunique") > 1
    daily = daily_scores(series[several], ["subject"])
    return date_spread(daily[daily["metric"] != "chrF"], ["subject"])


def no_date_scores(cells: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """model, task, metric, no_date: the control's score, where it has every item of the series in the same setting."""
    same = [*SERIES, "item", *(name for name in factors_of(cells) if name not in ("date_via", "date_format"))]
    control = cells[(cells["date_via"] == "none") & cells["score"].notna()].drop_duplicates(same)
    wanted = series.loc[series["model"].isin(control["model"].unique()), same].drop_duplicates()
    scores = each_metric(unit_scores(control[among(control, wanted, same)], SERIES))
    whole = wanted.groupby(SERIES, observed=True)["item"].nunique().rename("items").reset_index()
    return scores.merge(whole).rename(columns={"score": "no_date"})[[*SERIES, "metric", "no_date"]]


def _summary(block: pd.DataFrame) -> tuple[object, ...]:
    # Rounding lets equal scores be equal, whatever the order in which their items were added up.
    scores, days = block["score"].to_numpy(float).round(10), block["date"]
    mean, ends = scores.mean(), (scores.min(), scores.max())
    gap, sd = (np.ptp(scores), (scores - scores[0]).std(ddof=1)) if len(days) > 1 else (np.nan, np.nan)
    named = [days[scores == end].item() if gap > 0 and (scores == end).sum() == 1 else None for end in ends]
    cv = 100 * sd / mean if mean > 0 else np.nan
    return len(days), block["items"].max(), mean, *ends, gap, *named, sd, cv, span(days)
