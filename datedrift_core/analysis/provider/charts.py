"""A hosted model from day to day."""

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, panel_size, plain

_MOST_LABELS = 14


def distances(days: pd.DataFrame) -> alt.FacetChart | None:
    """From `daily_distances`: a panel for each series, with the band that noise alone would fill."""
    if days["date"].nunique() < 2:
        return None
    count = days.groupby(["model", "task", "metric"])["date"].transform("size")
    reach = 1.96 * days["noise_sd"] * np.sqrt(1 - 1 / count)
    rows = days.assign(panel=days["task"] + ": " + days["metric"] + "\n" + days["model"], low=-reach, high=reach)
    dates = sorted(rows["date"].unique())
    axis = alt.Axis(values=dates[:: len(dates) // _MOST_LABELS + 1], labelExpr="slice(datum.value, 5)", labelAngle=0)
    axis.labelOverlap = True
    years = " to ".join(dict.fromkeys([dates[0][:4], dates[-1][:4]]))
    day = alt.X("date:O", title=f"Day of the calls ({years})", axis=axis)
    distance = alt.Y("distance:Q", title="Distance from the mean (points)").scale(padding=8)
    band = alt.Chart().mark_bar(color=theme.FAINT, width={"band": 1}).encode(day, y="low:Q", y2="high:Q")
    tips: list[str | alt.Tooltip] = [
        "date:O",
        alt.Tooltip("score:Q", format=".2f"),
        alt.Tooltip("distance:Q", format="+.2f"),
        "items:Q",
    ]
    dots = alt.Chart().encode(day, distance, theme.model_color(rows["model"]).legend(None), tooltip=tips)
    zero = alt.Chart().mark_rule(color=theme.GREY).encode(y=alt.datum(0))
    farthest = rows["distance"].abs().max()
    title = theme.title(
        f"A day lies up to {farthest:.2f} points from the mean" if farthest > 1e-9 else "Every day has the same score",
        "The same items on every day."
        + (" Grey: where noise alone would put 95% of days, estimated from the repeats." if reach.max() > 0 else ""),
    )
    layers = band, zero, dots.mark_rule().encode(y2=alt.datum(0)), dots.mark_circle(size=80, opacity=1)
    columns = ["panel", "model", "date", "score", "distance", "items", "low", "high"]
    return in_panels(alt.layer(*layers).properties(**panel_size(rows)), rows[columns], title, y="independent")


def disagreement(drift: pd.DataFrame) -> alt.Chart | None:
    drift = drift[drift["between"].notna()]
    if drift.empty or not drift["between"].any():
        return None
    names = {"within": "on the same day", "between": "on different days"}
    rows = drift.assign(series=drift["model"] + ", " + drift["task"]).melt(
        ["series", "p_adjusted"], list(names), "pair"
    )
    found = int((drift["p_adjusted"] <= 0.05).sum())
    finding = f"Answers differ more between days than within one in {found} of {len(drift)} series"
    title = theme.title(
        finding if found else "Drift is not shown to exceed the noise within a day",
        "Counted at 5% by a permutation test, adjusted for the number of series.",
    )
    order = list(names.values())
    chart: alt.Chart = alt.Chart(plain(rows.assign(pair=rows["pair"].map(names))), title=title).mark_bar()
    return chart.encode(
        alt.X("value:Q", title="Answers that differ between two calls (%)").axis(tickCount=6),
        alt.Y("series:N", title=None),
        alt.YOffset("pair:N", sort=order),
        alt.Color("pair:N", title=None, scale=alt.Scale(domain=order, range=[theme.GREY, theme.ACCENT])),
        tooltip=["series", "pair", alt.Tooltip("value:Q", format=".2f"), alt.Tooltip("p_adjusted:Q", format=".2g")],
    ).properties(width=theme.WIDTH - 160, height=alt.Step(18))
