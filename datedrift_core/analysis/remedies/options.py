"""What each remedy for the date buys in stability, and what it costs in score and in knowing what day it is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis.date_effect.spread import date_spread
from datedrift_core.analysis.jackknife import estimate
from datedrift_core.analysis.leaderboard.ranks import rank_by_day
from datedrift_core.analysis.paired import Panel, line_up
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS, daily_series
from datedrift_core.analysis.selection import comparable, date_series, rows_where, split, varied
from datedrift_core.analysis.variance.controls import spread_ratio
from datedrift_core.columns import CALENDAR_TASK
from datedrift_core.errors import InputError

PINNED, NO_DATE = "pinned date", "no date"
_CHANNELS = {
    "template": "date in the template",
    "system": "date in the system prompt",
    "user": "date after the question",
    "tool_result": "date in a tool result",
    "tool": "date tool on offer",
    "none": NO_DATE,
}
_COLUMNS = [
    "model", "task", "option", "kind", "metric", "items", "days", "score", "change", "change_low", "change_high",
    "sd", "sd_low", "sd_high", "ratio", "ratio_low", "ratio_high", "reference_sd", "tool_called",
]  # fmt: skip


def compare_options(cells: pd.DataFrame, average_over: int = 5) -> pd.DataFrame:
    """For each model and task, the study's `reference` setting and each alternative to it, in points.

    `change` is the paired difference in mean score, and `ratio` the day-to-day `sd` over the reference's, each with a
    95% interval. Both use the items and days that the two share, on which the reference has `reference_sd`. Rows of
    the `kind` `derived` were not run but follow from the reference's days: a pinned date repeats one of them, and a
    mean over dates drawn at random has their deviation over the root of their number. A provider's date cannot be
    pinned, and gets no such row.
    """
    if average_over < 2:
        raise InputError(f"average_over is {average_over}, but a mean needs at least 2 dates.")
    rows: list[dict[str, Any]] = []
    references: dict[tuple[str, str], pd.DataFrame] = {}
    for key, option, kind, arm in _arms(comparable(cells)):
        row: dict[str, Any] = {
            "model": key[0],
            "task": key[1],
            "option": option,
            "kind": kind,
            "tool_called": _tool_share(arm),
        }
        if kind != "reference":
            rows += [row | figures for figures in _against(references[key], arm)]
            continue
        references[key] = arm
        row |= _summary(line_up(arm, option)[0])
        row |= {"change": 0.0, "ratio": 1.0 if row["sd"] > 0 else np.nan}
        rows.append(row)
        if option != NO_DATE and row["days"] > 1:
            pinned = [(PINNED, 0.0)] * _can_pin(arm)
            for name, factor in (*pinned, (f"mean of {average_over} dates", average_over**-0.5)):
                shrunk = {column: row[column] * factor for column in ("sd", "sd_low", "sd_high", "ratio")}
                rows.append(row | {"option": name, "kind": "derived"} | shrunk)
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values(["task", "model"], kind="stable", ignore_index=True)


def usefulness(cells: pd.DataFrame) -> pd.DataFrame:
    """For each model and option, the per cent right of the questions that need today's date, beside `chance`.

    `helps`: the interval lies above chance and above the score with no date. A pinned date gives one day's answers on
    every other day.
    """
    rows: list[dict[str, Any]] = []
    for (model, _), option, kind, arm in _arms(cells[cells["task"] == CALENDAR_TASK]):
        fit = estimate(line_up(arm, option)[0])
        score, margin = fit.scores[0], fit.margins(np.eye(1))[0]
        row = {"model": model, "chance": 100 * (1 / arm["n_options"].astype(float)).mean()}
        interval = {"low": max(score - margin, 0), "high": min(score + margin, 100)}
        rows.append(row | interval | {"option": option, "useful": score, "tool_called": _tool_share(arm)})
        pinnable = kind == "reference" and option != NO_DATE and _can_pin(arm)
        if pinnable and arm["date"].nunique() > 1 and arm["answer"].notna().all():
            rows.append(row | {"option": PINNED, "useful": _stale_score(arm)})
    frame = pd.DataFrame(rows, columns=["model", "option", "useful", "low", "high", "chance", "tool_called"])
    undated = frame["model"].map(frame[frame["option"] == NO_DATE].set_index("model")["useful"])
    return frame.assign(
        helps=frame["low"].astype(float) > np.fmax(frame["chance"].astype(float), undated.astype(float))
    )


def recommend(cells: pd.DataFrame, options: pd.DataFrame, useful: pd.DataFrame) -> pd.DataFrame:
    """For each model with dated cells: the `action` for evaluations, and the `channel` for products that need the date.

    The action is `remove` if the model was run with no date on every task and scored measurably lower on none, and
    otherwise `pin`. `loss` is the largest drop in points from removing it that the intervals allow. The `date` is the
    same for all models, so that their scores stay comparable. Where a provider writes the prompt, the action is
    `report`: neither can be done.
    """
    watched = cells["channel"] == "provider"
    date, rows = _typical_day(rows_where(cells, ~watched)), []
    hosted = set(cells.loc[watched, "model"].unique())
    for model, own in options.groupby("model", sort=False):
        reference = own[own["kind"] == "reference"]
        if (reference["option"] == NO_DATE).all():
            continue
        undated = own[own["option"] == NO_DATE]
        tested, hurt = len(undated) == len(reference), bool((undated["change_high"] < 0).any())
        channel = _best_channel(own, useful[useful["model"] == model])
        action, loss = "remove" if tested and not hurt else "pin", -undated["change_low"].min()
        action = "report" if model in hosted else action
        rows.append((model, action, date, tested, hurt, loss, reference["option"].iloc[0], channel))
    return pd.DataFrame(rows, columns=["model", "action", "date", "tested", "hurt", "loss", "reference", "channel"])


def _typical_day(cells: pd.DataFrame) -> str:
    """Of the days that most series have, the one whose scores are nearest their means, in standard deviations."""
    days = pd.DataFrame(daily_series(cells)).sort_index()
    distance = ((days - days.mean()) / days.std().replace(0, np.nan)).pow(2).sum(axis=1)
    return str(distance[days.count(axis=1) == days.count(axis=1).max()].round(9).idxmin()) if len(days) else ""


def _best_channel(options: pd.DataFrame, useful: pd.DataFrame) -> str:
    """Of the channels that are about as useful as the best and lower no score, the study's own, or a steadier one."""
    helping = useful[useful["helps"] & ~useful["option"].isin(options.loc[options["change_high"] < 0, "option"])]
    options = options[options["option"].isin(helping.loc[helping["high"] >= helping["useful"].max(), "option"])]
    if (options["kind"] == "reference").any():
        # A ratio of 0 has no interval: no item moved, as with a tool that is never called.
        steadier = (options["ratio_high"] < 1) | ((options["ratio"] == 0) & (options["days"] >= FEWEST_DAYS))
        options = options[options["option"].isin(options.loc[steadier | (options["kind"] == "reference"), "option"])]
    return str(options.groupby("option", sort=False)["sd"].mean().fillna(0).idxmin()) if len(options) else ""


def _arms(cells: pd.DataFrame) -> Iterator[tuple[tuple[str, str], str, str, pd.DataFrame]]:
    """Model and task, option, kind and cells: the references, then each series that differs from one in one factor."""
    cells = rows_where(cells, cells["date"].notna() & cells["score"].notna())
    references, seen = {}, set()
    for key, arm in split(date_series(cells), ["model", "task"]):
        references[key] = arm.iloc[0]
        seen.add((*key, _channel(arm)))
        yield key, _channel(arm), "reference", arm
    for factor in (name for name in ("date_via", "shots") if name in varied(cells)):
        for (model, task, level), arm in date_series(cells, [factor]).groupby(["model", "task", factor], observed=True):
            reference, other = references.get((model, task)), "shots" if factor == "date_via" else "date_via"
            if reference is None or level == reference[factor] or arm[other].iloc[0] != reference[other]:
                continue
            if factor == "shots":
                yield (model, task), f"{level} shot{'s' * (level != 1)}", "shots", arm
            elif (model, task, _channel(arm)) not in seen:  # `auto` repeats one of the other channels
                seen.add((model, task, _channel(arm)))
                yield (model, task), _channel(arm), "channel", arm


def _can_pin(arm: pd.DataFrame) -> bool:
    return not (arm["channel"] == "provider").any()


def _channel(arm: pd.DataFrame) -> str:
    return _CHANNELS.get(arm["date_via"].iloc[0]) or _CHANNELS.get(arm["channel"].iloc[0], "date as logged")


def _summary(panel: Panel) -> dict[str, Any]:
    """The last model's daily scores in a few figures."""
    days = rank_by_day(panel)
    days = days[days["model"] == panel.models[-1]].assign(task=panel.name, metric=panel.metric)
    figures = date_spread(days).rename(columns={"mean": "score"}).iloc[0]
    return dict(figures[["metric", "items", "days", "score", "sd", "sd_low", "sd_high"]])


def _against(reference: pd.DataFrame, arm: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """The arm's figures on the items and days that it shares with the reference, if there are two items or more."""
    pair = pd.concat([reference.assign(model=0), arm.assign(model=1)], ignore_index=True)
    pair = pair[pair.duplicated(["item", "date"], keep=False)]
    if pair["item"].nunique() < 2:
        return
    pair = pair[["model", "task", "item", "date", "kind", "score", "bleu_stats", "chrf_stats"]]
    panel = line_up(pair, "")[0]
    fit, figures = estimate(panel), _summary(panel)
    change, margin = fit.scores[1] - fit.scores[0], fit.margins(np.array([[-1.0, 1.0]]))[0]
    figures |= {"change": change, "change_low": change - margin, "change_high": change + margin}
    if figures["days"] > 1:
        response = "bleu" if panel.metric == "BLEU" else "score"
        ratio = spread_ratio(pair[pair["model"] == 1], pair[pair["model"] == 0], response)
        figures |= {
            "ratio": ratio.ratio,
            "ratio_low": ratio.low,
            "ratio_high": ratio.high,
            "reference_sd": 100 * ratio.bottom,
        }
    yield figures


def _tool_share(arm: pd.DataFrame) -> float:
    return 100 * float(arm["tool_called"].astype(float).mean()) if arm["date_via"].iloc[0] == "tool" else np.nan


def _stale_score(arm: pd.DataFrame) -> float:
    """The mean, over pairs of different days, of one day's predictions graded by the other day's answers."""
    said, right = (arm.groupby(["item", column], observed=True).size() for column in ("prediction", "answer"))
    matches = (said * right.reindex(said.index, fill_value=0)).sum() - (arm["prediction"] == arm["answer"]).sum()
    return float(100 * matches / (len(arm) * (arm["date"].nunique() - 1)))
