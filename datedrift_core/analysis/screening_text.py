"""What a screened run measured, and what it may have missed. Each takes the table of `screening_summary`."""

import pandas as pd

from datedrift_core.analysis.date_effect.text import FEW, name, names
from datedrift_core.analysis.phrases import count


def headline(table: pd.DataFrame) -> list[str]:
    if len(table) > FEW:
        share, worst = _computed(table), next(table.nlargest(1, "score_error").itertuples())
        return [
            f"{len(table)} scores were screened: {share:.1f}% of their cells were computed and the rest inferred. The "
            f"widest 95% bound on missed flips is {worst.missed_at_most:,}, for {name(worst)}, which would move its "
            f"mean score by at most {worst.score_error:.2f} points."
        ]
    return [
        f"{name(row)} was screened: {row.computed:.1f}% of {count(row.cells, 'cell')} were computed and the rest "
        f"inferred. It found {count(row.flips, 'flip')}, {row.surprises:,} of them in a random audit of "
        f"{count(row.audited, 'cell')}. With 95% confidence it missed at most {row.missed_at_most:,}, which would move "
        f"the mean score by at most {row.score_error:.2f} points."
        for row in table.itertuples()
    ]


def scores(table: pd.DataFrame) -> list[str]:
    """For a page that reads scores alone."""
    if table.empty:
        return []
    return [
        f"The scores of {names(table)} were screened, so they include inferred answers. With 95% confidence each, "
        f"missed flips move a score's mean over all its items and days by at most {table['score_error'].max():.2f} "
        "points, and that of a part of them by more. The intervals here leave that out."
    ]


def probabilities(table: pd.DataFrame, what: str) -> list[str]:
    """`what` is a figure that needs every cell's probabilities, such as "ECE"."""
    if table.empty:
        return []
    fewest, most = table["whole_days"].min(), table["whole_days"].max()
    days = count(most, "day") if fewest == most else f"{fewest:,} to {most:,} days"
    return [
        f"Inferred cells have no probabilities, so for {names(table)} {what} rests on the {days} measured in full. "
        "All days need a full run: run the study again with `screen: false`, which reuses what was measured."
    ]


def methods(table: pd.DataFrame) -> list[str]:
    """To follow the paragraph for a paper."""
    if table.empty:
        return []
    share = _computed(table)
    return [
        f"For {names(table)} we computed {share:.1f}% of the item-day cells: all items on pilot days, and on the other "
        "days the items near a tie and a random audit sample of the rest. The remaining cells were given their item's "
        "only observed answer. The audit bounds the resulting error in each score's mean over the days at "
        f"{table['score_error'].max():.2f} points (95% confidence)."
    ]


def _computed(table: pd.DataFrame) -> float:
    return float((table["computed"] * table["cells"]).sum() / table["cells"].sum())
