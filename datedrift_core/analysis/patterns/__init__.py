"""Is any day better in general?"""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS, p_value, pattern_tests
from datedrift_core.analysis.phrases import count, listing
from datedrift_core.analysis.result import Result

_FOUND = {
    "trend": "a trend in {series} (Spearman's rho {value:.2f}",
    "weekday": "a weekday effect in {series} ({value:.2f} points from best to worst",
    "month": "a month effect in {series} ({value:.2f} points from best to worst",
    "across data sets": "a correlation for {series} (r {value:.2f}",
    "across models": "a correlation for {series} (r {value:.2f}",
    "same direction": "linked steps for {series} (the same way on {value:.0%} of them",
}
_CORRELATIONS = {"trend": "With time", "across data sets": "Between data sets", "across models": "Between models"}


class Patterns(Result):
    """Tests for trend, weekday and month, and for agreement between data sets and models, corrected together (Holm).

    `value` is Spearman's rho for `trend`; the best level's mean minus the worst's, in points, for `weekday` and
    `month`; Pearson's r `across data sets` and `across models`; and a share of the `moves` for `same direction`.
    Wording, order and every other factor are at their first level.
    """

    question = "Is any day better in general?"
    table, text, warnings, tests = pd.DataFrame(), "", [], 0

    def __init__(self, cells: pd.DataFrame) -> None:
        #: With the tests that the dates or the scores do not allow, whose `p` is missing.
        self.all_tests = pattern_tests(cells)
        done = self.all_tests.dropna(subset="p").sort_values("p", ignore_index=True)
        self.table = done[["test", "series", "days", "value", "p", "p_adjusted"]]
        self.text, self.tests = patterns(self.all_tests), len(done)
        one_weekday = self.all_tests.query(f"test == 'weekday' and days >= {FEWEST_DAYS} and levels == 1")
        self.warnings = ["All days fall on one weekday, so weekdays are not tested."] if len(one_weekday) else []

    @property
    def chart(self) -> alt.LayerChart | None:
        return correlations(self.all_tests)


def patterns(tests: pd.DataFrame) -> str:
    if (done := tests.dropna(subset="p")).empty:
        if (tests["days"] >= FEWEST_DAYS).any():
            return "No score changes from day to day, so there is no pattern to test."
        return f"Patterns need a score on {FEWEST_DAYS} days or more."
    text = (
        f"No day is shown to be better in general: none of {count(len(done), 'test')} is significant after Holm's "
        f"correction. With {count(done['days'].max(), 'day')}, a weak pattern could go unseen."
    )
    if len(found := done[done["p_adjusted"] <= 0.05].sort_values("p")):
        rows = found.to_dict("records")
        phrases = [f"{_FOUND[row['test']].format(**row)}, {p_value(row['p_adjusted'])})" for row in rows]
        text = (
            f"Holm's correction leaves {len(found)} of {count(len(done), 'test')} significant: {listing(phrases, 4)}."
        )
        text += " A month effect needs no seasons: a month's days share its tokens." * ("month" in set(found["test"]))
    if len(steps := done[done["test"] == "same direction"]):
        share, moves = (steps["value"] * steps["moves"]).sum() / steps["moves"].sum(), steps["moves"].sum()
        text += f" Of {count(moves, 'step')} on which two series both move, {share:.0%} go the same way; chance is 50%."
    return text


def correlations(tests: pd.DataFrame) -> alt.LayerChart | None:
    if (rows := tests[tests["test"].isin(_CORRELATIONS) & tests["p"].notna()]).empty:
        return None
    verdicts, found = ["within chance", "beyond chance"], rows["p_adjusted"] <= 0.05
    rows = rows.assign(test=rows["test"].map(_CORRELATIONS), verdict=[verdicts[each] for each in found]).round(4)
    base = alt.Chart(rows[["test", "series", "value", "p_adjusted", "verdict"]])
    dots = base.mark_circle(size=90, opacity=0.7).encode(
        alt.X("value:Q", title="Correlation of daily scores").scale(domain=[-1, 1]).axis(tickCount=5),
        alt.Y("test:N", sort=list(_CORRELATIONS.values()), title=None),
        alt.Color("verdict:N", title=None).scale(domain=verdicts, range=[theme.GREY, theme.ACCENT]),
        tooltip=["series", "value", "p_adjusted"],
    )
    zero = base.mark_rule(color=theme.INK, strokeDash=[3, 3]).encode(x=alt.datum(0))
    title = theme.title(f"Correlations beyond chance: {found.sum()} of {len(rows)}", "A dot for each series or pair.")
    return alt.LayerChart(layer=[zero, dots], title=title, width=theme.WIDTH - 160, height=alt.Step(34))
