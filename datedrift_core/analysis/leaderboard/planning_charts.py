"""The range to expect from more or fewer days and items."""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts.theme import PANEL_HEIGHT, PANEL_WIDTH, model_color, title


def range_curves(expected: pd.DataFrame) -> alt.VConcatChart | None:
    """For each leaderboard: against days at the measured items, and against items at the measured days."""
    if not expected["range"].any():
        return None
    colour, rows = model_color(expected["model"]), []
    for board, block in expected.groupby("board", sort=False):
        panels = []
        for varied, held in (("days", "items"), ("items", "days")):
            size = block[f"measured_{held}"].iloc[0]
            frame = block.loc[block[held] == size, ["model", varied, "range", "extrapolated"]]
            if frame[varied].nunique() < 2:
                continue
            axis = alt.Axis(
                values=sorted(set(frame[varied])), format=",d", labelOverlap="greedy", labelSeparation=6, grid=False
            )
            base = alt.Chart(frame).encode(
                x=alt.X(f"{varied}:Q", scale=alt.Scale(type="log", nice=False), axis=axis, title=f"Number of {varied}"),
                y=alt.Y("range:Q", title="Best minus worst day (points)"),
                color=colour,
                tooltip=["model", varied, alt.Tooltip("range:Q", format=".2f"), "extrapolated"],
            )
            measured = base.transform_filter("!datum.extrapolated").mark_line(point=True)
            heading = alt.TitleParams(
                f"With {size:,} {held}", fontSize=11, fontWeight="normal", offset=6, frame="group", limit=PANEL_WIDTH
            )
            layers = base.mark_line(strokeDash=[3, 3]) + measured
            panels.append(layers.properties(width=PANEL_WIDTH, height=PANEL_HEIGHT, title=heading))
        if panels and block["range"].any():
            name = alt.TitleParams(str(board), fontSize=12, offset=4)
            rows.append(alt.hconcat(*panels, title=name).resolve_scale(y="shared"))
    detail = "Dots come from subsets of the measured days and items; dashed lines are extrapolations."
    return (
        alt.vconcat(*rows, title=title("The range to expect from more or fewer days and items", detail))
        if rows
        else None
    )
