"""A run beside the paper's figures. The run has its models' colours; the paper is always grey, and named as such."""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, with_panels
from datedrift_core.analysis.paper.comparison import PAPER_DAYS, paper_task, published

_RANGE = "Best minus worst day (points)"
_CREDIT = "Sanz-Guerrero et al. (2026), not measured here"
_ours, _theirs = alt.datum.source == "this run", alt.datum.source == "paper"


def ranges(beside: pd.DataFrame) -> alt.FacetChart | None:
    """For each task that the paper has too: a row for each of the run's models, over one for the paper's nine."""
    ours = with_panels(
        beside.loc[beside["paper_median"].notna(), ["model", "task", "metric", "items", "days", "range"]]
    )
    if ours.empty:
        return None
    labels = [f"{row.model}\nthis run: {row.items:,} items, {row.days:,} days" for row in ours.itertuples()]
    theirs = _published_for(ours).assign(label=f"The paper's nine models\npublished: {PAPER_DAYS} days")
    rows = pd.concat([ours.assign(source="this run", label=labels), theirs], ignore_index=True)
    axis = alt.Axis(labelExpr=r"split(datum.value, '\n')", labelOffset=-6, ticks=False, domain=False, labelPadding=8)
    base = alt.Chart(width=theme.WIDTH - 220, height=alt.Step(34)).encode(
        x=alt.X("range:Q", title=_RANGE),
        y=alt.Y("label:N", title=None, sort=list(rows["label"].unique()), axis=axis),
    )
    value = alt.Tooltip("range:Q", format=".2f")
    dots = base.transform_filter(_ours).mark_circle(size=110, opacity=1)
    squares = base.transform_filter(_theirs).mark_point(shape="square", size=60, color=theme.GREY, opacity=1)
    layers = dots.encode(
        theme.model_color(ours["model"]).legend(None), tooltip=["source:N", "model:N", value, "items:Q", "days:Q"]
    ) + squares.encode(tooltip=["source:N", "paper_model:N", value])
    title = theme.title(
        "This run's ranges beside the published ones, each at its own size",
        f"Coloured dots are from this run. Grey squares are from {_CREDIT}.",
    )
    return in_panels(layers, rows, title, columns=1, x="independent", y="independent")


def by_items(forecast: pd.DataFrame) -> alt.FacetChart | None:
    """The run's range against the number of items. The paper's nine are level lines: its item counts are in doubt."""
    if forecast.empty:
        return None
    ours = with_panels(forecast)
    ours["panel"] += ", " + ours["days"].map("{:,} days".format)
    own_size = ours["items"] == ours["measured_items"]
    ours = ours.assign(
        source="this run",
        as_run=own_size & (ours["days"] == ours["measured_days"]),
        # The band opens at the measured size, and is drawn only where no line goes on from there.
        open=ours["range"].isna().groupby([ours["panel"], ours["model"]]).transform("any"),
        **{name: ours[name].mask(own_size, ours["range"]) for name in ("if_churn", "if_shift")},
    )
    theirs = _published_for(ours[ours["days"] == PAPER_DAYS])
    rows = pd.concat([ours, theirs], ignore_index=True)
    one = rows["panel"].nunique() == 1
    chart = alt.Chart(width=theme.WIDTH if one else theme.PANEL_WIDTH, height=theme.HEIGHT)
    ticks = [step * 10**power for power in range(7) for step in (1, 3)]
    base = chart.transform_filter(_ours).encode(
        alt.X("items:Q", scale=alt.Scale(type="log", nice=False), title="Number of items").axis(values=ticks),
        theme.model_color(ours["model"]),
    )
    value = alt.Tooltip("range:Q", format=".2f")
    y_axis = alt.Axis(grid=False)  # grid lines would pass for the paper's
    curve = base.transform_filter("isValid(datum.range)").encode(
        alt.Y("range:Q", title=_RANGE, axis=y_axis),
        tooltip=["source:N", "model:N", "items:Q", "days:Q", value, "extrapolated:N"],
    )
    layers = [
        chart.transform_filter(_theirs)
        .mark_rule(color=theme.GREY, opacity=0.7)
        .encode(y="range:Q", tooltip=["source:N", "paper_model:N", value]),
        base.transform_filter("datum.open && isValid(datum.if_shift)")
        .mark_area(opacity=0.18)
        .encode(y="if_churn:Q", y2="if_shift:Q"),
        curve.mark_line(strokeDash=[3, 3]),
        curve.transform_filter("!datum.extrapolated").mark_line(),
        curve.transform_filter("datum.as_run").mark_circle(size=90, opacity=1),
    ]
    detail = (
        "A dot is the run at its own size, and a solid line subsets of its items. Dashed lines are extrapolations; so "
        "are bands, which span the cases that the run cannot tell apart and are no confidence intervals."
    )
    if len(theirs):
        detail += f" Grey lines are the nine published ranges of {_CREDIT}."
    title = theme.title("The range that this run predicts at other numbers of items", detail)
    return in_panels(alt.layer(*layers), rows, title, y="independent")


def _published_for(ours: pd.DataFrame) -> pd.DataFrame:
    """The paper's ranges for each panel. They have no `model`, so that nothing takes them for one of the run's."""
    panels = ours[["panel", "task", "metric"]].drop_duplicates()
    rows = panels.assign(paper_task=panels["task"].map(paper_task).astype("str")).merge(published("date_range"))
    return rows.drop(columns="paper_task").rename(columns={"paper_range": "range"}).assign(source="paper")
