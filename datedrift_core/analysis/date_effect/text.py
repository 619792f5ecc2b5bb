"""What the daily scores say."""

import re
from typing import Any

import pandas as pd

from datedrift_core.analysis.phrases import count, listing

#: With more series than this, sentences summarise them and the tables give each.
FEW = 3
NO_DAYS = (
    "No benchmark was measured with two different dates in the prompt, so this run cannot show a date effect. "
    "Add `dates: {from: 2024-01-01, to: 2024-12-31, sample: 12}` to the study."
)


def name(row: Any) -> str:
    return f"{row.model} on {row.task}"


def names(rows: pd.DataFrame) -> str:
    """`a on x and y; b and c on x`"""
    alike: dict[str, list[object]] = {}
    for model, tasks in rows.groupby("model", observed=True, sort=False)["task"].unique().items():
        alike.setdefault(listing(tasks, most=4), []).append(model)
    named = [f"{listing(models, FEW)} on {tasks}" for tasks, models in alike.items()]
    others = sum(map(len, list(alike.values())[2:]))
    return "; ".join(named if len(named) <= FEW else [*named[:2], f"and {others} more models"])


def compared(spread: pd.DataFrame) -> pd.DataFrame:
    """One row for each model and task that has days to compare, the widest range first."""
    rows = spread[(spread["days"] > 1) & (spread["metric"] != "chrF")]
    return rows.sort_values("range", ascending=False, kind="stable")


def headline(spread: pd.DataFrame) -> list[str]:
    rows = compared(spread)
    if rows.empty:
        return [NO_DAYS]
    if len(rows) <= 2 * FEW:
        return [_range(row) for row in rows.sort_values("days", ascending=False, kind="stable").itertuples()]
    moved = int((rows["range"] > 0).sum())
    summary = f"The date moves {moved} of {len(rows)} scores; the median of best minus worst day is "
    return [f"{summary}{rows['range'].median():.2f} points.", *_widest(rows)]


def _widest(rows: pd.DataFrame) -> list[str]:
    return [f"The widest range is for {_range(row)}" for row in rows[:1].itertuples() if row.range]


def _range(row: Any) -> str:
    counts = f"{count(row.days, 'day')} and {count(row.items, 'item')}"
    if not row.range:
        return f"{name(row)}: {row.metric} stays at {row.mean:.2f} over {counts}."
    size = f"{row.range:.2f}" if row.range >= 0.005 else "less than 0.01"
    return (
        f"{name(row)}: {row.metric} moves with the date by {size} points, "
        f"from {row.worst:.2f} to {row.best:.2f}, over {counts}."
    )


def setting(levels: dict[str, list[object]], spread: pd.DataFrame, progress: pd.DataFrame) -> list[str]:
    """Which cells the page is about: `levels` is from `held_levels`."""
    held = [f"{factor} {' / '.join(str(level) or 'none' for level in used)}" for factor, used in levels.items() if used]
    sentences = (
        [f"Each item keeps the same level of every other factor on all days: {listing(held, most=20)}."] if held else []
    )
    pairs = set(zip(compared(spread)["model"], compared(spread)["task"], strict=True))
    others = progress[[pair not in pairs for pair in zip(progress["model"], progress["task"], strict=True)]]
    if pairs and len(others):
        sentences.append(f"Not compared here, having fewer than two dates or asking for the date: {names(others)}.")
    return sentences


def deviation(spread: pd.DataFrame, screened: pd.DataFrame | None = None) -> list[str]:
    inferred = set() if screened is None else set(zip(screened["model"], screened["task"], strict=True))
    rows = compared(spread).sort_values("sd", ascending=False, kind="stable")
    sentences = []
    for row in rows[: FEW if len(rows) <= FEW else 1].itertuples():
        if row.days == row.span and (row.model, row.task) in inferred:
            certainty = f"over all {row.days:,} days, if screening missed no flip"
        elif row.days == row.span:
            certainty = f"exact for these {row.days:,} days"
        elif row.sd:
            certainty = f"95% interval {row.sd_low:.2f} to {row.sd_high:.2f}, from {row.days:,} of {row.span:,} days"
        else:
            certainty = f"on {row.days:,} of {row.span:,} days; another day may still differ"
        cv = f" The coefficient of variation is {row.cv:.2f}%." if row.cv > 0 else ""
        lead = name(row) if len(rows) <= FEW else f"The largest of {len(rows)} is {name(row)}"
        sentences.append(f"{lead}: the standard deviation is {row.sd:.2f} points ({certainty}).{cv}")
    if len(rough := rows[rows["coarse"] & rows["sd_high"].notna()]):
        sentences.append(f"The score of {names(rough)} takes only two or three values, so its interval is rough.")
    if rows["one_weekday"].any():
        sentences.append(
            f"Warning: every date of {names(rows[rows['one_weekday']])} falls on the same weekday, so the interval "
            "misses any effect of the weekday. Use `sample:` in place of `every: 7`."
        )
    return sentences


def against_no_date(spread: pd.DataFrame, no_date: pd.DataFrame) -> pd.DataFrame:
    rows = spread[spread["days"] > 1].merge(no_date)
    inside = rows["no_date"].between(rows["worst"] - 1e-9, rows["best"] + 1e-9)
    return rows[["model", "task", "metric", "days", "items", "worst", "best", "no_date"]].assign(inside=inside)


def no_date(table: pd.DataFrame) -> list[str]:
    rows = table[table["metric"] != "chrF"]
    if rows.empty:
        return ["To compare the days with a prompt that has no date, add `date_via: [auto, none]` under `factors:`."]
    if len(rows) > FEW:
        outside = f" It lies outside for {names(rows[~rows['inside']])}." if not rows["inside"].all() else ""
        return [f"With no date, {rows['inside'].sum()} of {len(rows)} scores lie inside the days' range.{outside}"]
    return [
        f"{name(row)}: with no date, {row.metric} is {row.no_date:.2f}, {'inside' if row.inside else 'outside'} the "
        f"range of the {row.days:,} days ({row.worst:.2f} to {row.best:.2f})."
        for row in rows.itertuples()
    ]


def calibration(spread: pd.DataFrame) -> list[str]:
    rows = compared(spread)
    if rows.empty:
        return ["Calibration needs option probabilities on two dates: a multiple-choice task, answered directly."]
    if len(rows) <= FEW:
        return [_range(row) for row in rows.itertuples()]
    return _widest(rows) or ["ECE is the same on every day."]


def subjects(spread: pd.DataFrame) -> str:
    rows = compared(spread)
    if rows.empty:
        return (
            "No task here has several subjects on several dates. MMLU has, and so has a file with a `subject` column."
        )
    top = next(rows.itertuples())
    if not top.range:
        return "No subject's score changes with the date."
    return (
        f"The widest range is in {top.subject} ({name(top)}): {top.range:.2f} points on {count(top.items, 'item')}. "
        "Small subjects have wide ranges because they are small, so this does not show that a subject is sensitive."
    )


def trend(trends: pd.DataFrame) -> str:
    tested = trends[trends["p"].notna()]
    if tested.empty:
        return "No trend can be tested: that takes six or more dates, and a score that moves."
    found = tested[tested["p_adjusted"] <= 0.05]
    top = next((found if len(found) else tested).sort_values("rho", key=abs, ascending=False).itertuples())
    figures = f"{name(top)}, Spearman's rho {top.rho:+.2f} over {top.days:,} days, adjusted p = {top.p_adjusted:.3f}"
    verdict = f"There is {'no ' * found.empty}evidence of a trend"
    if len(tested) == 1:
        return f"{verdict} for {figures}."
    return f"{verdict} in {len(found) or 'any'} of the {len(tested)} scores tested. Strongest: {figures}."


def signed_scores(spread: pd.DataFrame, signatures: pd.DataFrame) -> pd.DataFrame:
    """The table for a paper: each score with its spread and the line that says how it was made."""
    keys = {"model": "str", "task": "str"}
    lines = signatures.astype(keys).groupby(list(keys))["signature"].agg(list).to_dict()
    rows = spread[[*keys, "metric", "mean", "sd", "range", "days", "items"]].astype(keys).reset_index(drop=True)
    signed = [_own_lines(lines.get((row.model, row.task), []), row.items, row.days) for row in rows.itertuples()]
    return rows.rename(columns={"range": "best_minus_worst"}).assign(signature=pd.Series(signed, dtype="str"))


def _own_lines(lines: list[str], items: int, days: int) -> str | None:
    """Of several studies of one model and task, those that have just this score's items and days, if any has."""
    own = [line for line in lines if f"|items:{items}@" in line and re.search(rf"\|dates:[^|(]*\({days}[)@]", line)]
    return "\n".join(own or lines) or None
