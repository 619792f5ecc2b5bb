"""Sentences about the size of the next study."""

import numpy as np
import pandas as pd

from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.phrases import count
from datedrift_core.analysis.variance.effects import FEW_CHANGES


def ranges(expected: pd.DataFrame) -> list[str]:
    """The longest series that moves, and what more days or more items would make of its range."""
    if expected.empty:
        return ["Planning needs two dates and two items. Add `dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}`."]
    same_items, same_days = (expected[name] == expected[f"measured_{name}"] for name in ("items", "days"))
    top = expected[same_items & same_days]
    top = top.assign(moved=top["range"] > 0).sort_values(["moved", "days", "range"], ascending=False).iloc[0]
    if not top["range"]:
        return ["No score changes from day to day, so this run cannot forecast a range."]
    own = (expected["board"] == top["board"]) & (expected["model"] == top["model"])
    sentences = [
        f"On {top['board']}, {top['model']} has a measured range of {top['range']:.2f} points, with "
        f"{count(top['items'], 'item')} and {count(top['days'], 'day')}."
    ]
    for name, rows in (
        ("days", expected[own & same_items & ~same_days]),
        ("items", expected[own & same_days & ~same_items]),
    ):
        if len(rows):
            row = rows.loc[rows[name].idxmax()]
            label = "an extrapolation" if row["extrapolated"] else "from subsets of what was measured"
            sentences.append(f"With {row[name]:,} {name} instead, expect {row['range']:.2f} points ({label}).")
    if top["days"] < FEWEST_DAYS:
        sentences.append(f"A forecast for a larger study needs at least {FEWEST_DAYS} measured days.")
    elif top["changing"] < FEW_CHANGES:
        sentences.append(
            f"The score changes on only {count(top['changing'], 'item')}, too few to tell a shared shift from churn, "
            "so there is no forecast for more items, and one for more days is rough."
        )
    return [" ".join(sentences)]


def needs(plans: pd.DataFrame) -> list[str]:
    """For the top two models of each leaderboard."""
    if plans.empty:
        return [
            f"Sizing a study needs two models that share {FEWEST_DAYS} dates. Add them under `models:` and `dates:`."
        ]
    sentences = []
    for board, rows in plans.groupby("board", sort=False):
        top = rows.iloc[0]
        rows = rows[rows["model"] == top["model"]]
        start = f"On {board}, to find a true {top['gap']:g}-point gap between {top['model']} and {top['rival']}"
        if rows["items"].isna().all():
            sentences.append(
                f"On {board}, {top['model']} and {top['rival']} never differ, so no size can be estimated."
            )
            continue
        ways = [_way(row) for _, row in rows.iloc[[0, -1]].drop_duplicates().iterrows()]
        sentences.append(
            f"{start} four times in five: {'; '.join(ways)}. For this benchmark's own items, where only the date is "
            f"uncertain, average over about {count(top['days_on_these_items'], 'day')}."
        )
    caveat = "These are estimates from this run, at one wording and option order."
    if (plans["changing"] < FEW_CHANGES).any():
        caveat += (
            f" Where fewer than {FEW_CHANGES} items change with the date (`changing`), the shared shift is poorly "
            "known, and so is whether more items are enough."
        )
    return [*sentences, caveat]


def _way(plan: pd.Series) -> str:
    days = count(plan["days"], "day")
    if np.isinf(plan["items"]):
        return f"with {days}, no number of items is enough"
    # The variances behind the figure are good to one or two digits.
    return f"with {days}, about {count(int(float(format(plan['items'], '.2g'))), 'item')}"
