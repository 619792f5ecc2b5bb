"""Each remedy's stability beside its score and its usefulness."""

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.phrases import count, number, short_names
from datedrift_core.analysis.remedies.options import PINNED


def trade_offs(options: pd.DataFrame, useful: pd.DataFrame) -> alt.VConcatChart | None:
    """For each task, one row an option: its day-to-day spread, its change in score, and its use if the run has that."""
    options = options[options["days"] > 1]
    if options["option"].nunique() < 2:
        return None
    short, rows = short_names([*options["model"], *useful["model"]]), []
    for task, block in options.groupby("task", sort=False):
        order = list(block.sort_values("kind", key=lambda kind: kind != "reference", kind="stable")["option"].unique())
        columns = [(block, "sd", "sd_low", "sd_high", ["Day-to-day standard", "deviation (points)"], 0.0)]
        if block["change_low"].notna().any():
            columns.append((block, "change", "change_low", "change_high", ["Change in score", "(points)"], 0.0))
        if len(known := useful[useful["option"].isin(order)].dropna(subset="chance")):
            columns.append((known, "useful", "low", "high", ["Date questions", "right (%)"], known["chance"].mean()))
        panels: list[alt.LayerChart] = []
        for frame, value, low, high, label, mark in columns:
            frame = frame.filter(["model", "option", "items", value, low, high]).replace({"model": short}).round(3)
            y = alt.Y("option:N").scale(domain=order, paddingInner=0.35, paddingOuter=0.2)
            base = alt.Chart(frame).encode(
                y.axis(None) if panels else y.axis(title=None, ticks=False, labelPadding=6),
                alt.YOffset("model:N").scale(domain=[short[model] for model in block["model"].unique()]),
                theme.model_color(short.values()),
                tooltip=list(frame),
            )
            layers = [
                base.mark_circle(size=55, opacity=1).encode(alt.X(f"{value}:Q").axis(title=label, tickCount=4)),
                base.mark_rule(strokeWidth=1.5).encode(x=f"{low}:Q", x2=f"{high}:Q"),
                alt.Chart(frame[:1]).mark_rule(color=theme.INK, strokeDash=[3, 3]).encode(x=alt.datum(mark)),
            ]
            width, height = (theme.WIDTH - 190) // len(columns), len(order) * (14 + 8 * block["model"].nunique())
            panels.append(alt.LayerChart(layer=layers, width=width, height=height))
        sizes = " to ".join(f"{size:,}" for size in sorted({block["items"].min(), block["items"].max()}))
        rows.append(alt.hconcat(*panels, title=alt.TitleParams(f"{task} ({sizes} items)", fontSize=12, offset=4)))
    pinned = options.loc[(options["option"] == PINNED) & (options["sd"] == 0), ["model", "task"]]
    finding = "The options compared"
    for top in (
        options[(options["kind"] == "reference") & (options["sd"] > 0)].merge(pinned).nlargest(1, "sd").itertuples()
    ):
        finding = f"Pinning removes a standard deviation of up to {number(top.sd)} points ({count(top.items, 'item')})"
    detail = "Lines are 95% intervals. Fewer items give a larger spread, so compare options by the table's ratio."
    detail += " The dashed line on the right is guessing." * bool(len(useful))
    resolve = alt.Resolve(scale={"yOffset": "independent"})
    return alt.vconcat(*rows, title=theme.title(finding, detail), resolve=resolve)
