"""Scores over the year."""

from datetime import date
from typing import Any

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, panel_size, plain, with_panels
from datedrift_core.analysis.phrases import with_short_names
from datedrift_core.dates import format_date

#: Beyond these, dots hide a line, and a mark to hover over on every day makes the page slow.
_MOST_DOTTED_DAYS, _MOST_HOVER_MARKS = 40, 4000
_FEWEST_BRUSHED_DAYS = 5
_DAY_IN_MILLISECONDS = 86_400_000


def score_by_date(
    daily: pd.DataFrame, what: str = "score", title: tuple[str, str] | None = None
) -> alt.TopLevelMixin | None:
    """A line for each model, from `daily_scores` or `daily_ece`. A click in the legend picks a model."""
    if daily["date"].nunique() < 2:
        return None
    detail = "Each line has the same items and settings on all of its days. Axes do not start at zero."
    if (daily.groupby("task", observed=True)["items"].nunique() > 1).any():
        detail += " The models did not all answer the same items, so the lines' heights cannot be compared."
    rows, heading = with_panels(with_short_names(daily)), theme.title(*title or (f"The {what} on each day", detail))
    return _lines(rows, "model", theme.model_color(rows["model"]), f"{what[0].upper()}{what[1:]}", heading)


def reasoning_by_date(daily: pd.DataFrame) -> alt.TopLevelMixin | None:
    """Direct answers against chain of thought, from `daily_scores(arms, ["reasoning"])`."""
    if daily["date"].nunique() < 2:
        return None
    names = {"direct": "direct answer", "cot": "chain of thought"}
    title = theme.title("Each day's score with and without chain of thought", "The same days and items for both.")
    rows = with_short_names(daily.sort_values(["task", "model"], kind="stable"))
    rows = rows.assign(
        panel=rows["task"].astype(str) + "\n" + rows["model"], way=rows["reasoning"].astype(str).map(names)
    )
    scale = alt.Scale(domain=list(names.values()), range=[theme.GREY, theme.ACCENT])
    return _lines(rows, "way", alt.Color("way:N", scale=scale, title=None), "Accuracy", title)


def calendar(daily: pd.DataFrame) -> alt.FacetChart | None:
    """Each day's distance from the mean, for one model and task at a time; without its menu, for all.

    It opens on the one with the most days, and of those on the one that moves most.
    """
    scores = with_short_names(daily).groupby(["model", "task", "metric"], observed=True, sort=False)
    groups = [block for _, block in scores if len(block) > 1]
    if not groups:
        return None
    labels = ["{model} on {task}: {metric}".format(**block.iloc[0]) for block in groups]
    rows = pd.concat(
        block[["date", "score"]].assign(series=number, change=block["score"] - block["score"].mean())
        for number, block in enumerate(groups)
    )
    first = max(range(len(groups)), key=lambda number: (len(groups[number]), groups[number]["score"].std()))
    menu = alt.binding_select(options=list(range(len(labels))), labels=labels, name="Show")
    shown = alt.param(name="widget_shown", value=first, bind=menu if len(labels) > 1 else alt.Undefined)
    months = _months(sorted(rows["date"].unique()))
    shade = alt.Color("change:Q", title="Points from the mean").scale(scheme="blueorange", reverse=True)
    # Two marks of no size stretch each calendar's colours equally far both ways.
    ends = (
        alt.Chart()
        .transform_calculate(distance="max(abs(datum.change), 0.01)")
        .transform_aggregate(reach="max(distance)")
        .transform_calculate(change="[-datum.reach, datum.reach]")
        .transform_flatten(["change"])
        .mark_square(size=0, opacity=1, aria=False)
        .encode(shade)
    )
    squares = (
        alt.Chart()
        .mark_rect(stroke="#c3c9cf", strokeWidth=0.5)
        .encode(
            alt.X("day:O", title="Day of the month", scale=alt.Scale(domain=list(range(1, 32)))).axis(labelAngle=0),
            alt.Y("month:O", title=None, scale=alt.Scale(domain=list(months.values()))),
            shade,
            tooltip=["date:N", alt.Tooltip("score:Q", format=".2f"), alt.Tooltip("change:Q", format="+.2f")],
        )
    )
    title = theme.title("Which days score above the mean, and which below", "A blank day was not measured.")
    header = alt.Facet("label:N", title=None, header=alt.Header(labelAnchor="start", labelLimit=theme.WIDTH))
    columns = round((len(labels) / 3) ** 0.5) or 1
    both = alt.layer(squares, ends, width=theme.WIDTH, height=alt.Step(20 if len(months) <= 36 else 12))
    chart: Any = both.facet(header, data=plain(rows), columns=columns, title=title)
    chart = chart.resolve_axis(x="independent", y="independent").resolve_scale(color="independent")
    month_names = alt.LookupData(pd.DataFrame({"key": list(months), "month": months.values()}), "key", ["month"])
    picked: alt.FacetChart = (
        chart.add_params(shown, alt.param(name="labels", value=labels))
        .transform_filter("datum.series == widget_shown")
        .transform_calculate(label="labels[datum.series]", day="+slice(datum.date, 8)", key="slice(datum.date, 0, 7)")
        .transform_lookup("key", from_=month_names)
    )
    return picked


def _months(days: list[str]) -> dict[str, str]:
    """`2024-03` and its label, for each month from the first day to the last; for far-apart years, those measured."""
    measured = sorted({12 * int(day[:4]) + int(day[5:7]) - 1 for day in days})
    numbers = range(measured[0], measured[-1] + 1) if measured[-1] - measured[0] < 36 else measured
    starts = [date(number // 12, number % 12 + 1, 1) for number in numbers]
    return {start.isoformat()[:7]: format_date(start, "%b %Y") for start in starts}


def _lines(rows: pd.DataFrame, field: str, color: alt.Color, measure: str, title: alt.TitleParams) -> alt.TopLevelMixin:
    """A panel of lines for each task, under a strip of the measured days on which a drag zooms in."""
    first, last = (date.fromisoformat(day) for day in (rows["date"].min(), rows["date"].max()))
    span, wide = (last - first).days, rows["panel"].nunique() == 2
    # A year needs the full width wherever there is room for it.
    size = {"width": theme.WIDTH, "height": theme.PANEL_HEIGHT + 20} if wide else panel_size(rows)
    pattern = "%Y" if span > 1500 else "%b %Y" if first.year != last.year and span > 120 else "%-d %b"
    years = str(first.year) if first.year == last.year else f"{first.year} to {last.year}"
    ticks: dict[str, Any] = {"format": pattern, "tickMinStep": _DAY_IN_MILLISECONDS, "grid": False}
    x = alt.X("date:T", title=f"Date in the prompt ({years})", scale=alt.Scale(type="utc"))
    picked = alt.selection_point(fields=[field], bind="legend")
    brush = alt.selection_interval(
        name="widget_days", encodings=["x"], mark={"fill": theme.PALETTE[0], "fillOpacity": 0.3}
    )
    days = rows[["date"]].drop_duplicates()

    base = alt.Chart().encode(
        x.axis(tickCount=min(span, size["width"] // 55), **ticks),
        alt.Y("score:Q", title=f"{measure} (points)", scale=alt.Scale(zero=False, padding=8)).axis(format=".5~g"),
        color,
        opacity=alt.when(picked).then(alt.value(0.9)).otherwise(alt.value(0.1)),
    )
    day = alt.Tooltip("date:T", timeUnit="utcyearmonthdate", format="%Y-%m-%d", title="date")
    tips = [f"{field}:N", day, alt.Tooltip("score:Q", format=".2f"), "items:Q"]
    dotted = f"datum.days <= {_MOST_DOTTED_DAYS}"
    width = alt.when(dotted).then(alt.value(1.6)).otherwise(alt.value(1.2 if rows[field].nunique() <= 3 else 0.8))
    # Picking a model or brushing leaves fewer marks, and each day then has its tooltip.
    few = f"datum.marks <= {max(400, _MOST_HOVER_MARKS // rows['panel'].nunique())} && !({dotted})"
    hover = base.mark_circle(size=60).encode(opacity=alt.value(0), tooltip=tips).transform_filter(few)
    chart: Any = alt.layer(
        base.mark_line().encode(strokeWidth=width, tooltip=f"{field}:N").add_params(picked),
        hover.properties(name="widget_hover"),
        base.mark_circle(size=30).encode(tooltip=tips).transform_filter(dotted),
    ).properties(**size)
    if len(days) >= _FEWEST_BRUSHED_DAYS:
        chart = chart.transform_filter(brush)
    chart = chart.transform_joinaggregate(days="count()", groupby=[field]).transform_joinaggregate(
        marks="count()", groupby=["panel"]
    )
    rows = rows[["panel", field, "date", "score", "items"]]
    panels = in_panels(chart, rows, alt.Undefined, columns=1 if wide else 2, y="independent")
    if len(days) < _FEWEST_BRUSHED_DAYS:
        return panels.properties(title=title)
    strip = (
        alt.Chart(days, name="widget_strip", width=theme.WIDTH, height=18, view=alt.ViewBackground(fill="#f0f2f4"))
        .mark_tick(color="#b6bec6", thickness=1, size=8)
        .encode(
            x.title("Drag here to zoom in; double-click to reset").axis(
                orient="top", titleColor=theme.GREY, titleFontSize=11, tickCount=min(span, 11), **ticks
            )
        )
        .add_params(brush)
    )
    return alt.vconcat(strip, panels, title=title, spacing=12)
