"""Each remedy's stability beside its score and its usefulness."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts.theme import INK, WIDTH, model_color, title
from datedrift_core.analysis.remedies.options import PINNED


def trade_offs(options: pd.DataFrame, useful: pd.DataFrame) -> alt.VConcatChart | None:
    """For each task, one row an option: its day-to-day spread, its change in score, and its use if the run has that."""
    options = options[options["days"] > 1]
    if options["option"].nunique() < 2:
        return None
    colour, rows = model_color(options["model"]), []
    for task, block in options.groupby("task", sort=False):
        order = list(block.sort_values("kind", key=lambda kind: kind != "reference", kind="stable")["option"].unique())
        columns = [(block, "sd", "sd_low", "sd_high", ["Day-to-day standard", "deviation (points)"], 0.0)]
        if block["change_low"].notna().any():
            columns.append((block, "change", "change_low", "change_high", ["Change in score", "(points)"], 0.0))
        if len(known := useful[useful["option"].isin(order)]):
            columns.append((known, "useful", "low", "high", ["Date questions", "right (%)"], known["chance"].mean()))
        panels: list[Any] = []
        for frame, value, low, high, label, mark in columns:
            frame = frame[["model", "option", value, low, high]].replace([np.inf, -np.inf], np.nan)
            axis = None if panels else alt.Axis(title=None, ticks=False, labelPadding=6)
            scale = alt.Scale(domain=[0, 100]) if value == "useful" else alt.Scale(zero=True)
            x = alt.X(f"{value}:Q", scale=scale, axis=alt.Axis(title=label, tickCount=4))
            base = alt.Chart(frame).encode(
                y=alt.Y("option:N", scale=alt.Scale(domain=order, paddingInner=0.35, paddingOuter=0.2), axis=axis),
                yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=list(block["model"].unique()))),
                color=colour,
                tooltip=["model", "option", alt.Tooltip(f"{value}:Q", format=".2f")],
            )
            layers: list[Any] = [
                base.mark_circle(size=55, opacity=1).encode(x=x),
                base.mark_rule(strokeWidth=1.5).encode(x=f"{low}:Q", x2=f"{high}:Q"),
            ]
            if value != "sd" and np.isfinite(mark):
                line = alt.Chart(pd.DataFrame({"mark": [mark]})).mark_rule(color=INK, strokeDash=[3, 3])
                layers.append(line.encode(x="mark:Q"))
            height = len(order) * (14 + 8 * block["model"].nunique())
            panels.append(alt.layer(*layers).properties(width=(WIDTH - 190) // len(columns), height=height))
        rows.append(alt.hconcat(*panels, title=alt.TitleParams(str(task), fontSize=12, offset=4)))
    pinned = options.loc[options["option"] == PINNED, ["model", "task"]]
    references = options[options["kind"] == "reference"].merge(pinned).sort_values("sd", ascending=False)
    worst, where = references["sd"].max(), "".join(f", on {task}" for task in references["task"][: int(len(rows) > 1)])
    finding = (
        f"Pinning the date removes a standard deviation of up to {worst:.2f} points{where}"
        if worst > 0
        else "The options compared"
    )
    detail = (
        "Each model's first row is the study's own setting; the pinned date and the mean of dates are derived from it. "
    )
    detail += "Lines are 95% intervals." + " The dashed line on the right is guessing." * bool(len(useful))
    return alt.vconcat(*rows, title=title(finding, detail), resolve=alt.Resolve(scale={"yOffset": "independent"}))
