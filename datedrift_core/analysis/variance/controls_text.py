"""What the date's controls say: the placebo, the numerical floor, seeds and shots."""

from typing import Any

import pandas as pd

from datedrift_core.analysis.phrases import count
from datedrift_core.analysis.variance.blocks import LOG_ODDS
from datedrift_core.analysis.variance.text import FEW, name, number, unconverged

#: For each control: what it is, and how to get it.
_CONTROLS = {
    "placebo": ("the placebo's", "`placebo: true` to the study's `factors`"),
    "repeat": ("the numerical floor", "`repeat: 2` to the study's `factors`"),
    "seed": ("the spread over seeds", "`seed: 3` to the study's `factors`, with `decoding: sampled`"),
    "shots": ("that under fewer shots", "`shots: [0, 5]` to the study's `factors`"),
}


def ratios(table: pd.DataFrame, control: str) -> list[str]:
    """From `control_ratios`, for one control."""
    what, remedy = _CONTROLS[control]
    rows = table[(table["control"] == control) & (table["response"] != "chrf")]
    if rows.empty:
        return [f"This run cannot compare the date's spread with {what}. Add {remedy}, on two or more dates."]
    if len(rows) <= FEW:
        return [_ratio(row, what) for row in rows.itertuples()]
    return [
        f"On the {'log-odds' if odds else 'score'}, the date's spread is clearly above {what} in "
        f"{(part['low'] > 1).sum()} of {count(len(part), 'comparison')} and clearly below it in "
        f"{(part['high'] < 1).sum()}; {part['high'].isna().sum()} have no interval, as one side shows no spread."
        for odds, part in rows.groupby(rows["response"] == LOG_ODDS)
    ]


def shots_effect(table: pd.DataFrame) -> list[str]:
    sentences = [
        f"For {name(row, shots=False)}, going from {row.against} to {count(row.shots, 'shot')} changes the mean score "
        f"by {row.change:+.1f} points (standard error {row.standard_error:.1f})."
        for row in table.dropna(subset=["change", "standard_error"]).itertuples()
    ]
    return sentences * (len(sentences) <= FEW) + unconverged(table)


def expected_changes(table: pd.DataFrame) -> list[str]:
    sentences = [
        f"For {name(row)}, with sampling noise taken out, the date moves the expected score by {number(row.sd)} points "
        f"(95% interval {number(row.low)} to {number(row.high)})."
        for row in table.dropna().itertuples()
    ]
    return sentences * (len(sentences) <= FEW)


def _ratio(row: Any, what: str) -> str:
    opening = f"For {name(row)}, the date's spread of the {'log-odds' if row.response == LOG_ODDS else 'score'}"
    if row.top == row.bottom == 0:
        return f"{opening} is zero and so is {what}, so there is no ratio."
    if pd.isna(row.ratio):
        return f"{opening} is {number(row.top)} and {what} is estimated at zero, so there is no ratio."
    if pd.isna(row.high):
        return f"{opening} is zero, as no item changed, and {what} is {number(row.bottom)}."
    verdict = "clearly larger" if row.low > 1 else "clearly smaller" if row.high < 1 else "they cannot be told apart"
    interval = f"95% interval {number(row.low)} to {number(row.high)}"
    return f"{opening} is {number(row.ratio)} times {what} ({interval}): {verdict}."
