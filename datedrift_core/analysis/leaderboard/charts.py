"""Ranks with their intervals, ranks by day, and the gaps between models."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts.theme import ACCENT, GREY, INK, WIDTH, model_color, title
from datedrift_core.analysis.leaderboard.ranks import Leaderboard

_WIDTH, _ROW = WIDTH - 200, 22


def rank_intervals(boards: Sequence[Leaderboard]) -> alt.VConcatChart | None:
    boards = [board for board in boards if len(board.pairs)]
    panels = []
    for board in boards:
        size = len(board.models)
        frame = board.models[["model", "score", "rank", "rank_low", "rank_high"]]
        frame = frame.assign(left=frame["rank_low"] - 0.12, right=frame["rank_high"] + 0.12, end=size + 0.5)
        axis = alt.Axis(values=list(range(1, size + 1)), format="d", title="Rank (1 is best)")
        scale = alt.Scale(domain=[0.5, size + 0.5], nice=False)
        base = alt.Chart(frame).encode(y=alt.Y("model:N", sort=list(frame["model"]), title=None))
        colour = model_color(frame["model"]).legend(None)
        bars = base.mark_bar(height=14, cornerRadius=7, opacity=0.35).encode(
            x=alt.X("left:Q", scale=scale, axis=axis), x2="right:Q", color=colour
        )
        dots = base.mark_circle(size=110, opacity=1).encode(x="rank:Q", color=colour, tooltip=list(frame.columns[:5]))
        scores = base.mark_text(align="left", dx=4, color=INK).encode(x="end:Q", text=alt.Text("score:Q", format=".2f"))
        panels.append(_panel(bars + dots + scores, board))
    settled, pairs = sum(board.pairs["settled"].sum() for board in boards), sum(len(board.pairs) for board in boards)
    finding = f"{settled} of {pairs} pairs of models can be told apart"
    if len(boards) > 1:
        finding = f"{settled} of {pairs} comparisons tell two models apart"
    elif pairs == 1:
        finding = f"The two models {'can' if settled else 'cannot'} be told apart"
    detail = (
        "Dot: rank by mean score, given in points at the right. Bar: the ranks that a model could hold (95%, jointly)."
    )
    return _stack(panels, finding, detail)


def ranks_by_day(boards: Sequence[Leaderboard]) -> alt.VConcatChart | None:
    boards = [board for board in boards if len(board.pairs) and board.days["date"].nunique() > 1]
    panels, most = [], max((len(board.models) for board in boards), default=1)
    legend = alt.Legend(title="Rank (1 is best)", values=list(range(1, most + 1)), format="d", gradientLength=120)
    for board in boards:
        dates = sorted(set(board.days["date"]))
        axis = alt.Axis(values=dates[:: -(-len(dates) // 6)], labelAngle=0, title="Date in the prompt")
        chart: Any = alt.Chart(board.days).mark_rect(stroke="white", strokeWidth=1 if len(dates) < 80 else 0)
        chart = chart.encode(
            x=alt.X("date:O", axis=axis),
            y=alt.Y("model:N", sort=list(board.models["model"]), title=None),
            color=alt.Color("rank:Q", scale=alt.Scale(scheme="cividis", domain=[1, most]), legend=legend),
            tooltip=["date:O", "model:N", alt.Tooltip("score:Q", format=".2f"), "rank:Q"],
        )
        if len(dates) <= 24:
            ink = alt.condition(alt.datum.rank > (most + 1) / 2, alt.value(INK), alt.value("white"))
            chart += chart.mark_text(fontSize=10).encode(text="rank:Q", color=ink)
        panels.append(_panel(chart, board))
    moved = sum(board.swaps["losses"].any() for board in boards)
    finding = "The order changes from day to day" if moved else "On no day do two models swap places"
    if moved and len(boards) > 1:
        finding = f"The order changes from day to day on {moved} of {len(boards)} leaderboards"
    detail = "The same items and settings on every day. Models that tie share the mean of their ranks."
    return _stack(panels, finding, detail, colours="shared")


def gaps(boards: Sequence[Leaderboard]) -> alt.VConcatChart | None:
    """Each model against the next one down. The table has every pair."""
    panels, settled = [], []
    for board in (board for board in boards if len(board.pairs) and np.isfinite(board.pairs["low"]).all()):
        frame = board.pairs.drop_duplicates("model")[["model", "rival", "difference", "low", "high", "settled"]]
        frame = frame.assign(pair=frame["model"] + "\n" + "minus " + frame["rival"])
        axis = alt.Axis(labelExpr="split(datum.label, '\\n')", labelBaseline="bottom", title=None)
        base = alt.Chart(frame).encode(
            y=alt.Y("pair:N", sort=list(frame["pair"]), axis=axis),
            color=alt.condition("datum.settled", alt.value(ACCENT), alt.value(GREY)),
            tooltip=["model", "rival", *(alt.Tooltip(f"{name}:Q", format=".2f") for name in frame.columns[2:5])],
        )
        lines = base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title="Difference (points)"), x2="high:Q")
        dots = base.mark_circle(size=80, opacity=1).encode(x="difference:Q")
        zero = alt.Chart(pd.DataFrame({"zero": [0]})).mark_rule(color=INK, strokeDash=[3, 3]).encode(x="zero:Q")
        panels.append(_panel(zero + lines + dots, board, row=36))
        settled += list(frame["settled"])
    finding = f"{sum(settled)} of {len(settled)} gaps between neighbours are more than noise"
    if len(settled) == 1:
        finding = f"The gap is {'more than' if settled[0] else 'within the'} noise"
    return _stack(
        panels, finding, "Paired differences with 95% intervals, adjusted across all pairs. Grey ones include 0."
    )


def _panel(chart: Any, board: Leaderboard, row: int = _ROW) -> Any:
    name = board.name if board.metric in board.name else f"{board.name} ({board.metric})"
    heading = alt.TitleParams(name, fontSize=12, offset=4, frame="group")
    return chart.properties(width=_WIDTH, height=alt.Step(row), title=heading)


def _stack(panels: list[Any], finding: str, detail: str, colours: Any = "independent") -> alt.VConcatChart | None:
    return alt.vconcat(*panels, title=title(finding, detail)).resolve_scale(color=colours) if panels else None
