"""Sentences about trends, weekdays, months, and agreement between series."""

import pandas as pd

from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.phrases import count, listing

_PATTERNS = {
    "trend": "a trend in {series} (Spearman's rho {value:.2f}",
    "weekday": "a weekday effect in {series} ({value:.2f} points from best to worst",
    "month": "a month effect in {series} ({value:.2f} points from best to worst",
    "across data sets": "a correlation for {series} (r {value:.2f}",
    "across models": "a correlation for {series} (r {value:.2f}",
    "same direction": "linked steps for {series} (the same way on {value:.0%} of them",
}
_LACKING = {
    "across data sets": "To compare data sets, add a second one under `tasks:`.",
    "across models": "To compare models, add a second one under `models:`.",
}


def patterns(tests: pd.DataFrame) -> list[str]:
    done = tests[tests["p"].notna()]
    if done.empty:
        if (tests["days"] >= FEWEST_DAYS).any():
            return ["No score changes from day to day, so there is no pattern to test."]
        return [
            f"Patterns need {FEWEST_DAYS} dates or more. Add `dates: {{from: 2024-01-01, to: 2024-12-31, sample: 24}}`."
        ]
    found = done[done["p_adjusted"] <= 0.05].sort_values("p")
    if found.empty:
        sentences = [
            f"There is no sign that any day is better in general: none of {count(len(done), 'test')} is significant "
            f"after Holm's correction. With {count(done['days'].max(), 'day')}, a weak pattern could go unseen."
        ]
    else:
        phrases = [
            f"{_PATTERNS[row['test']].format(**row)}, adjusted p {row['p_adjusted']:.2g})"
            for row in found.to_dict("records")
        ]
        sentences = [
            f"After Holm's correction, {len(found)} of {len(done)} tests find a pattern: {listing(phrases, 4)}."
        ]
    if (found["test"] == "month").any():
        sentences.append("A month effect needs no seasons: all days of a month share its tokens.")
    steps = done[done["test"] == "same direction"]
    if len(steps):
        share = (steps["value"] * steps["moves"]).sum() / steps["moves"].sum()
        sentences.append(
            f"When two series both move from one date to the next ({count(steps['moves'].sum(), 'time')}), they go the "
            f"same way {share:.0%} of the time; unrelated series would do so about half of the time."
        )
    weekdays = tests[(tests["test"] == "weekday") & (tests["days"] >= FEWEST_DAYS)]
    if (weekdays["levels"] == 1).any():
        sentences.append("All dates fall on one weekday. To test weekdays, write `sample: 52` in place of `every:`.")
    return [*sentences, *(line for test, line in _LACKING.items() if not (tests["test"] == test).any())]
