"""Trends and correlations of daily scores."""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts.theme import ACCENT, GREY, INK, WIDTH, title

_ROWS = {
    "trend": "With time (Spearman)",
    "across data sets": "Between data sets (Pearson)",
    "across models": "Between models (Pearson)",
}


def correlations(tests: pd.DataFrame) -> alt.LayerChart | None:
    frame = tests.loc[tests["test"].isin(_ROWS) & tests["p"].notna(), ["test", "series", "value", "p_adjusted"]]
    if frame.empty:
        return None
    verdicts = ["within chance", "beyond chance"]
    found = frame["p_adjusted"] <= 0.05
    frame = frame.assign(test=frame["test"].map(_ROWS), verdict=[verdicts[each] for each in found])
    dots = alt.Chart(frame).mark_circle(size=90, opacity=0.7)
    dots = dots.encode(
        x=alt.X(
            "value:Q", scale=alt.Scale(domain=[-1, 1]), axis=alt.Axis(tickCount=5), title="Correlation of daily scores"
        ),
        y=alt.Y("test:N", sort=list(_ROWS.values()), title=None),
        color=alt.Color("verdict:N", scale=alt.Scale(domain=verdicts, range=[GREY, ACCENT]), title=None),
        tooltip=["series", alt.Tooltip("value:Q", format=".2f"), alt.Tooltip("p_adjusted:Q", format=".2g")],
    )
    zero = alt.Chart(pd.DataFrame({"value": [0]})).mark_rule(color=INK, strokeDash=[3, 3]).encode(x="value:Q")
    finding = (
        f"{found.sum()} of {len(frame)} correlations are beyond chance"
        if found.any()
        else "No correlation is beyond chance"
    )
    detail = (
        "One dot for each series or pair of series. The tests allow for shared date tokens, and for their own number."
    )
    return alt.LayerChart(layer=[zero, dots], title=title(finding, detail), width=WIDTH - 160, height=alt.Step(34))
