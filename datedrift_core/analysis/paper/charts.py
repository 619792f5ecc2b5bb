"""A run beside the paper's figures. The run has its models' colours; the paper is always grey, and named as such."""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, with_panels
from datedrift_core.analysis.paper.comparison import PAPER_DAYS, published_for
from datedrift_core.analysis.phrases import short_names

CREDIT = "Grey marks, where there are any, are the nine ranges of Sanz-Guerrero et al. (2026), not measured here."


def ranges(beside: pd.DataFrame) -> alt.FacetChart | None:
    """For each task that the paper has too: a row for each of the run's models, over one for the paper's nine."""
    if (ours := with_panels(beside.dropna(subset="paper_median"))).empty:
        return None
    ours = ours.replace({"model": short_names(beside["model"])})
    labels = [f"{row.model}\nthis run: {row.items:,} items, {row.days:,} days" for row in ours.itertuples()]
    theirs = published_for(ours, "panel").assign(label=f"The paper's nine models\npublished: {PAPER_DAYS} days")
    rows = pd.concat([ours[["panel", "model", "range"]].assign(label=labels), theirs], ignore_index=True)
    axis = alt.Axis(labelExpr=r"split(datum.value, '\n')", labelOffset=-6, ticks=False, domain=False, labelPadding=8)
    base = alt.Chart(width=theme.WIDTH - 220, height=alt.Step(34)).encode(
        alt.X("range:Q", title="Best minus worst day (points)"),
        alt.Y("label:N", title=None, sort=list(rows["label"].unique()), axis=axis),
    )
    dots = base.transform_filter("isValid(datum.model)").mark_circle(size=110, opacity=1)
    squares = base.transform_filter("!isValid(datum.model)").mark_point(shape="square", color=theme.GREY, opacity=1)
    dots = dots.encode(theme.model_color(ours["model"]).legend(None), tooltip=["model:N", "range:Q"])
    title = theme.title("This run's ranges beside the published ones, each at its own size", CREDIT)
    layers = dots + squares.encode(tooltip=["paper_model:N", "range:Q"])
    return in_panels(layers, rows, title, columns=1, x="independent", y="independent")
