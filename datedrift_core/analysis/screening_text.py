"""What a screened run measured, and what it may have missed. Each takes the table of `screening_summary`."""

import pandas as pd

from datedrift_core.analysis.phrases import FEW, Names, count, number


def headline(table: pd.DataFrame) -> list[str]:
    names = Names(table["model"])
    if len(table) > FEW:
        share, worst = _computed(table), next(table.nlargest(1, "score_error").itertuples())
        return [
            f"{len(table)} scores were screened: {share:.1f}% of their cells were computed and the rest inferred. The "
            f"widest 95% bound on missed flips is {worst.missed_at_most:,}, for {names.one(worst)}, which would move "
            f"its mean score by at most {number(worst.score_error)} points."
        ]
    return [
        f"{names.one(row)} was screened: {row.computed:.1f}% of {count(row.cells, 'cell')} were computed and the rest "
        f"inferred. It found {count(row.flips, 'flip')}, {row.surprises:,} of them in a random audit of "
        f"{count(row.audited, 'cell')}. With 95% confidence it missed at most {row.missed_at_most:,}, which would move "
        f"the mean score by at most {number(row.score_error)} points"
        + ("." if pd.isna(row.missed_near_tie) else f"; at most {row.missed_near_tie:,.0f} of those are near a tie.")
        for row in table.itertuples()
    ]


def scores(table: pd.DataFrame) -> list[str]:
    """For a page that reads scores alone."""
    if table.empty:
        return []
    return [
        f"The scores of {_named(table)} were screened, so they include inferred answers, and the intervals leave out "
        "any flips that were missed. Even if answers flip far from a tie, those move a mean score over all days by at "
        f"most {number(table['score_error'].max())} points (95% confidence)."
    ]


def probabilities(table: pd.DataFrame, what: str) -> list[str]:
    """`what` is a figure that needs every cell's probabilities, such as "ECE"."""
    if table.empty:
        return []
    fewest, most = table["whole_days"].min(), table["whole_days"].max()
    days = count(most, "day") if fewest == most else f"{fewest:,} to {most:,} days"
    return [
        f"Inferred cells have no probabilities, so for {_named(table)} {what} rests on the {days} measured in full. "
        "All days need a full run: run the study again with `screen: false`, which reuses what was measured."
    ]


def methods(table: pd.DataFrame) -> list[str]:
    """To follow the paragraph for a paper."""
    if table.empty:
        return []
    return [
        f"For {_named(table)} we computed {_computed(table):.1f}% of the item-day cells: all items on pilot days, and "
        "on the other days the items near a tie and a random audit sample of the rest. The remaining cells were given "
        "their item's only observed answer. The audit bounds the resulting error in each score's mean over the days at "
        f"{number(table['score_error'].max())} points (95% confidence). Standard deviations and ranges take the "
        "inferred answers as measured, and this bound does not cover them."
    ]


def _named(table: pd.DataFrame) -> str:
    return Names(table["model"]).several(table)


def _computed(table: pd.DataFrame) -> float:
    return float((table["computed"] * table["cells"]).sum() / table["cells"].sum())
