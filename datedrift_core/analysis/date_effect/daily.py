"""Scores day by day, with the date as the only thing that changes."""

from collections.abc import Sequence

import pandas as pd

from datedrift_core.analysis.scores import unit_scores
from datedrift_core.analysis.selection import comparable, date_series, rows_where
from datedrift_core.columns import FACTORS

SERIES = ["model", "task"]


def dated_cells(cells: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """One cell for each item and day of each series whose prompts held a date; see `date_series`.

    The no-date control is left out even where it is all there is: its steady score says nothing about the date.
    """
    cells = comparable(cells)
    return date_series(rows_where(cells, cells["date"].notna() & (cells["date_via"] != "none")), by)


def daily_scores(series: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """model, task, `by`, date, metric, score, items. A translation has two rows a day: BLEU and chrF."""
    scores = _each_metric(unit_scores(series, [*SERIES, *by, "date"]))
    return scores.sort_values([*SERIES, *by, "metric", "date"], ignore_index=True).astype({"date": "str"})


def no_date_scores(cells: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """model, task, metric, no_date: the control's score, where it has every item of the series in the same setting."""
    same = [*SERIES, "item", *(name for name in FACTORS if name not in ("date_via", "date_format"))]
    control = cells[(cells["date_via"] == "none") & cells["score"].notna()].drop_duplicates(same)
    wanted = series.loc[series["model"].isin(control["model"].unique()), same].drop_duplicates()
    scores = _each_metric(unit_scores(control.merge(wanted), SERIES))
    whole = wanted.groupby(SERIES, observed=True)["item"].nunique().rename("items").reset_index()
    return scores.merge(whole).rename(columns={"score": "no_date"})[[*SERIES, "metric", "no_date"]]


def paired_arms(cells: pd.DataFrame, factor: str) -> pd.DataFrame:
    """The series of each level of a factor, on the days and items that all levels share. One level gives nothing."""
    if cells[factor].nunique() < 2:
        return cells.iloc[:0]
    arms = dated_cells(cells, [factor])
    levels = arms.groupby(SERIES, observed=True)[factor].transform("nunique")
    present = arms.groupby([*SERIES, "date", "item"], observed=True)[factor].transform("nunique")
    return arms[(levels > 1) & (present == levels)]


def held_levels(cells: pd.DataFrame, series: pd.DataFrame) -> dict[str, list[object]]:
    """For each factor that the run varies, the levels that the series use."""
    return {name: list(series[name].unique()) for name in FACTORS if cells[name].nunique() > 1 and name != "placebo"}


def _each_metric(scores: pd.DataFrame) -> pd.DataFrame:
    chrf = scores[scores["chrf"].notna()]
    both = pd.concat([scores, chrf.assign(metric="chrF", score=chrf["chrf"])], ignore_index=True)
    return both.drop(columns="chrf")
