"""A hosted model from day to day."""

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, panel_size, plain
from datedrift_core.analysis.phrases import number


def distances(days: pd.DataFrame) -> alt.FacetChart | None:
    """From `daily_distances`: a panel for each series, with the band that noise alone would fill."""
    if len(dates := sorted(days["date"].unique())) < 2:
        return None
    rows = days.assign(panel=days["task"] + ": " + days["metric"] + "\n" + days["model"])
    reach = 1.96 * rows["noise_sd"] * np.sqrt(1 - 1 / rows.groupby("panel")["date"].transform("size"))
    day = alt.X("date:O", title=f"Day of the calls, from {dates[0]}").axis(
        values=dates[:: len(dates) // 14 + 1], labelExpr="slice(datum.value, 5)", labelAngle=0, labelOverlap=True
    )
    distance = alt.Y("distance:Q", title="Distance from the mean (points)").scale(padding=8)
    band = alt.Chart().mark_bar(color=theme.FAINT, width={"band": 1}).encode(day, y="low:Q", y2="high:Q")
    colour = theme.model_color(rows["model"]).legend(None)
    dots = alt.Chart().encode(day, distance, colour, tooltip=["date:O", "score:Q", "distance:Q", "items:Q"])
    zero = alt.Chart().mark_rule(color=theme.GREY).encode(y=alt.datum(0))
    farthest = rows["distance"].abs().max()
    title = theme.title(
        f"A day lies up to {number(farthest)} points from the mean" if farthest > 1e-9 else "Every day scores the same",
        "The same items on every day." + " Grey: where noise alone would put 95% of days." * bool(reach.max() > 0),
    )
    layers = alt.layer(band, zero, dots.mark_rule().encode(y2=alt.datum(0)), dots.mark_circle(size=80, opacity=1))
    return in_panels(layers.properties(**panel_size(rows)), rows.assign(low=-reach, high=reach), title, y="independent")


def disagreement(drift: pd.DataFrame) -> alt.Chart | None:
    if not (drift := drift.dropna(subset="between"))["between"].any():
        return None
    order = ["on the same day", "on different days"]
    rows = drift.rename(columns=dict(zip(["within", "between"], order, strict=True)))
    rows = rows.assign(series=rows["model"] + ", " + rows["task"]).melt("series", order, "pair")
    found = (drift["p_adjusted"] <= 0.05).sum()
    title = theme.title(f"Answers differ clearly more between days than within one in {found} of {len(drift)} series")
    chart: alt.Chart = alt.Chart(plain(rows), title=title, width=theme.WIDTH - 160, height=alt.Step(18)).mark_bar()
    return chart.encode(
        alt.X("value:Q", title="Answers that differ between two calls (%)").axis(tickCount=6),
        alt.Y("series:N", title=None),
        alt.YOffset("pair:N", sort=order),
        alt.Color("pair:N", title=None).scale(domain=order, range=[theme.GREY, theme.ACCENT]),
        tooltip=["series", "pair", "value"],
    )
