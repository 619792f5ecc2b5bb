"""A hosted model on real days: how its score moves, and whether its answers drift or are merely noisy."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datedrift_core.analysis.headline import date_sds
from datedrift_core.analysis.patterns.trends import with_holm
from datedrift_core.analysis.scores import CORPUS, daily_scores, points_scale
from datedrift_core.analysis.selection import SERIES, at_reference, comparable, dated_cells, same_items

_TEXT = dict.fromkeys(SERIES, "str")
_DRIFT = ["days", "passes", "items", "within", "between", "p", "least_p", "noise_variance"]


def watched_cells(cells: pd.DataFrame) -> pd.DataFrame:
    return comparable(cells[cells["channel"] == "provider"])


def daily_distances(watched: pd.DataFrame, drift: pd.DataFrame) -> pd.DataFrame:
    """`daily_scores` of each day's first pass, with its `distance` from the mean of the days.

    `sd` is the day-to-day standard deviation, and `noise_sd` what noise alone would give if calls are independent,
    from the repeated items. A corpus score has no `noise_sd`.
    """
    watched = watched[watched["repeat"] == 0]
    days = daily_scores(dated_cells(watched)).astype(_TEXT)
    days["distance"] = days["score"] - days.groupby([*SERIES, "metric"])["score"].transform("mean")
    days = days.merge(drift[[*SERIES, "noise_variance"]], how="left")
    days = days.merge(date_sds(watched).astype(_TEXT)[[*SERIES, "metric", "sd"]], how="left")
    noise = np.sqrt(days.pop("noise_variance").astype(float) / days["items"])
    return days.assign(noise_sd=noise.mask(days["metric"].isin(CORPUS.values())))


def noise_and_drift(watched: pd.DataFrame) -> pd.DataFrame:
    """For each series with repeats: per cent of answers that differ between two passes, `within` and `between` days.

    A pass is one round of the repeated items. `least_p` is the smallest p that so few days and passes allow.
    """
    rows = []
    for key, cells in at_reference(watched, ["repeat"]).groupby(SERIES, observed=True):
        cells = cells[cells["item"].isin(cells.loc[cells["repeat"] != 0, "item"])]
        if cells.empty:
            continue
        passes = cells["date"].astype(str) + " " + cells["repeat"].astype(str)
        cells = same_items(cells.assign(date=passes, answer=pd.factorize(_answers(cells))[0]))
        answers, scores = (cells.pivot(index="date", columns="item", values=name) for name in ("answer", "score"))
        day = pd.factorize(answers.index.str[:10])[0]
        if day.max() + 1 < len(day):
            # Half the mean squared difference of two calls is the variance of one.
            points = points_scale(cells) * scores.to_numpy()
            noise = np.array([((points - one) ** 2).mean(axis=1) for one in points])[_pairs(day)].mean() / 2
            rows.append((*key, day.max() + 1, *answers.shape, *drift_test(answers.to_numpy(), day), noise))
    return with_holm(pd.DataFrame(rows, columns=[*SERIES, *_DRIFT]).astype(_TEXT))


def drift_test(answers: NDArray[np.int64], day: NDArray[np.intp], draws: int = 4999) -> tuple[float, ...]:
    """Within, between, p and the least p, from a row of answers for each pass and the day of each pass.

    Without drift, any pass could as well belong to any day. Passes are assigned to days whole, so the test also holds
    when the items of a pass share their noise, as they do when one back end answers them all.
    """
    differ = 100 * np.array([(answers != one).mean(axis=1) for one in answers])
    same_day = _pairs(day)
    within = differ[same_day].mean()
    if len(set(day)) < 2:
        return within, np.nan, np.nan, np.nan
    first, second = np.nonzero(np.triu(same_day))
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(len(day)), (draws, 1)), axis=1)
    as_alike = differ[shuffled[:, first], shuffled[:, second]].mean(axis=1) <= within + 1e-9
    unchanged = same_day[shuffled[:, first], shuffled[:, second]].all(axis=1)
    between = differ[day[:, None] != day].mean()
    return within, between, (1 + as_alike.sum()) / (1 + draws), (1 + unchanged.sum()) / (1 + draws)


def fingerprints(watched: pd.DataFrame) -> pd.DataFrame:
    """For each model, day and fingerprint: the calls, and the times of the first and the last."""
    calls = watched.assign(fingerprint=watched["fingerprint"].fillna(""), time=watched["called_at"].str[:16])
    table = calls.groupby(["model", "date", "fingerprint"], observed=True)["time"]
    return table.agg(calls="size", first="min", last="max").reset_index().astype({"model": "str", "date": "str"})


def _pairs(day: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.asarray((day[:, None] == day) & ~np.eye(len(day), dtype=bool))


def _answers(cells: pd.DataFrame) -> pd.Series:
    """The letter or number, a translation's text, or whether a program passes."""
    said = cells["prediction"].where(cells["kind"] != "translation", cells["output"])
    return said.fillna(cells["score"].astype(str))
