"""Ranks with their intervals, ranks by day, leads, and the range to expect."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels
from datedrift_core.analysis.leaderboard.ranks import Board, table
from datedrift_core.analysis.phrases import count, short_names


def rank_intervals(boards: Sequence[Board]) -> alt.VConcatChart | None:
    panels, boards = [], [board for board in boards if len(board.pairs)]
    for board in boards:
        size, frame = len(board.models), _short(board, board.models)
        frame = frame.assign(left=frame["rank_low"] - 0.12, right=frame["rank_high"] + 0.12, end=size + 0.5)
        x = alt.X("left:Q", title="Rank (1 is best)").scale(domain=[0.5, size + 0.5], nice=False)
        base = alt.Chart(frame).encode(alt.Y("model:N", sort=list(frame["model"]), title=None))
        marks = base.encode(theme.model_color(frame["model"]).legend(None), tooltip=list(board.models))
        bars = marks.mark_bar(height=14, cornerRadius=7, opacity=0.35)
        bars = bars.encode(x.axis(values=list(range(1, size + 1)), format="d"), x2="right:Q")
        scores = base.mark_text(align="left", dx=4, color=theme.INK).encode(
            alt.Text("score:Q", format=".2f"), x="end:Q"
        )
        panels.append(_panel(bars + marks.mark_circle(size=110, opacity=1).encode(x="rank:Q") + scores, board))
    detail = "Dot: rank by mean score, given in points at the right. Bar: the ranks that a model could hold (95%)."
    return _stack(panels, _clear(table(boards, "pairs")), detail)


def ranks_by_day(boards: Sequence[Board]) -> alt.VConcatChart | None:
    boards = [board for board in boards if len(board.pairs) and board.panel.factors]
    panels, most = [], max((len(board.models) for board in boards), default=1)
    colour = alt.Color("rank:Q", title="Rank (1 is best)").scale(scheme="cividis", domain=[1, most])
    for board in boards:
        frame, dated = _short(board, board.settings).round(3), board.panel.factors == ["date"]
        column, label = ("date", "Date") if dated else ("setting", "Setting (the date changes fastest)")
        columns = sorted(frame[column].unique().tolist())
        # Columns about one pixel wide overlap, or their seams would look like changes of rank.
        chart = alt.Chart(frame).mark_rect(width={"band": 0.9 if len(columns) < 80 else 2}, height={"band": 0.9})
        x = alt.X(f"{column}:O", title=label).axis(values=columns[:: -(-len(columns) // 6)], labelAngle=0)
        y = alt.Y("model:N", sort=list(frame["model"].unique()), title=None)
        legend = colour.legend(values=list(range(1, most + 1)), format="d", gradientLength=120)
        panels.append(_panel(chart.encode(x, y, legend, tooltip=list(frame)), board))
    moved = sum((board.pairs["wins"] * board.pairs["losses"]).any() for board in boards)
    finding = (
        f"Models swap places on {moved} of {count(len(boards), 'leaderboard')}" if moved else "No models swap places"
    )
    return _stack(panels, finding, "Models that tie share the mean of their ranks.", colours="shared")


def gaps(boards: Sequence[Board]) -> alt.VConcatChart | None:
    """Each model's lead over the next one down."""
    panels, boards = [], [board for board in boards if len(board.pairs) and board.levels["item"] > 1]
    for board in boards:
        frame = _short(board, board.pairs.drop_duplicates("model")).round(3)
        frame["pair"] = frame["model"] + "\nminus " + frame["rival"]
        base = alt.Chart(frame).encode(
            alt.Y("pair:N", sort=None, title=None).axis(labelExpr=r"split(datum.label, '\n')", labelBaseline="bottom"),
            color=alt.condition("datum.clear", alt.value(theme.ACCENT), alt.value(theme.GREY)),
            tooltip=["model", "rival", "lead", "low", "high", "wins", "ties", "losses"],
        )
        layers = alt.layer(
            alt.Chart(frame[:1]).mark_rule(color=theme.INK, strokeDash=[3, 3]).encode(x=alt.datum(0)),
            base.mark_rule().encode(alt.X("low_joint:Q", title="Lead (points)"), x2="high_joint:Q"),
            base.mark_rule(strokeWidth=4).encode(x="low:Q", x2="high:Q"),
            base.mark_circle(size=130, opacity=1).encode(x="lead:Q"),
        )
        panels.append(_panel(layers, board, row=36))
    detail = "Thick line: the pair's own 95% interval. Thin line: 95% for all comparisons together. Grey includes 0."
    return _stack(panels, _clear(table(boards, "pairs")), detail)


def range_curves(expected: pd.DataFrame, marks: pd.DataFrame | None = None, note: str = "") -> alt.FacetChart | None:
    """Against items at the most days, and against days at the measured items. `marks` are drawn as level lines."""
    each = expected.groupby(["board", "model"])
    expected = expected[each["range"].transform("max") > 0].replace({"model": short_names(expected["model"])})
    by_items = expected[expected["days"] == each["days"].transform("max")[expected.index]]
    by_days = expected[expected["items"] == expected["measured_items"]] if marks is None else expected[:0]
    parts = [
        rows.assign(size=rows[name], panel=rows["board"] + rows[held].map(f"\nBy {name}, with {{:,}} {held}".format))
        for rows, name, held in ((by_items, "items", "days"), (by_days, "days", "items"))
        if len(rows)
    ]
    if not parts:
        return None
    rows = pd.concat(parts).sort_values("panel", kind="stable", ignore_index=True)
    # The band opens at the measured size, and is drawn only where no line goes on from there.
    at_size = rows["items"].eq(rows["measured_items"])
    rows = rows.assign(**{name: rows[name].mask(at_size, rows["range"]) for name in ("if_churn", "if_shift")})
    rows["open"] = rows["range"].isna().groupby([rows["panel"], rows["model"]]).transform("any")
    chart = alt.Chart(width=theme.PANEL_WIDTH, height=theme.PANEL_HEIGHT)
    ticks = [step * 10**power for power in range(7) for step in (1, 3)]
    x = alt.X("size:Q", title=None).scale(type="log", nice=False).axis(values=ticks, labelOverlap=True)
    base = chart.transform_filter("isValid(datum.model)").encode(x, theme.model_color(rows["model"]))
    curve = base.transform_filter("isValid(datum.range)").encode(
        alt.Y("range:Q", title="Range (points)").axis(grid=False), tooltip=["model:N", "items:Q", "days:Q", "range:Q"]
    )
    band = base.transform_filter("datum.open && isValid(datum.if_shift)").mark_area(opacity=0.18)
    layers = band.encode(y="if_churn:Q", y2="if_shift:Q") + curve.mark_line(strokeDash=[3, 3])
    layers += curve.transform_filter("!datum.extrapolated").mark_line(point=True)
    if marks is not None:
        rows = pd.concat([rows, rows[["panel", "board", "days"]].drop_duplicates().merge(marks)])
        layers += chart.transform_filter("!isValid(datum.model)").mark_rule(color=theme.GREY).encode(y="range:Q")
    detail = (
        "Best minus worst day. Dots come from what was measured. Dashed lines are extrapolations; so are bands, which "
        f"span the cases that the run cannot tell apart. {note}"
    )
    title = theme.title("The range that this run predicts for a study of another size", detail)
    return in_panels(layers, rows, title, x="independent", y="independent")


def _short(board: Board, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.replace(dict.fromkeys(["model", "rival"], short_names(board.panel.models)))


def _clear(pairs: pd.DataFrame) -> str:
    return f"Clear leads: {pairs['clear'].sum():,} of {len(pairs):,}" if len(pairs) else ""


def _panel(chart: Any, board: Board, row: int = 22) -> Any:
    name = f"{board.name}: {board.panel.metric} on {count(board.levels['item'], 'item')}"
    heading = alt.TitleParams(name, fontSize=12, offset=4, frame="group")
    return chart.properties(width=theme.WIDTH - 200, height=alt.Step(row), title=heading)


def _stack(panels: list[Any], finding: str, detail: str, colours: Any = "independent") -> alt.VConcatChart | None:
    return alt.vconcat(*panels, title=theme.title(finding, detail)).resolve_scale(color=colours) if panels else None
