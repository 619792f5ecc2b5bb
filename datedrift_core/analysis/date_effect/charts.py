"""How far scores move, by model and by subject, and which items move."""

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, panel_size, plain, with_panels
from datedrift_core.analysis.phrases import with_short_names

_MOST_SUBJECTS, _CONFIDENCE_BINS = 60, 20
_RANGE = "Best minus worst day, in points"


def range_grid(spread: pd.DataFrame) -> alt.LayerChart | None:
    """Best minus worst day for every model and task at a glance. None if a few lines can show the run instead."""
    rows = with_panels(spread[spread["days"] > 1])
    if rows["panel"].nunique() <= 2 or len(rows) <= 6:
        return None
    return _grid(rows.assign(label=rows["panel"]), "More days and fewer items give a wider range.")


def subjects(spread: pd.DataFrame) -> alt.LayerChart | None:
    """The same for each subject of `subject_spread`, widest first."""
    rows = spread[spread["days"] > 1].sort_values("range", ascending=False, kind="stable")
    if rows.empty:
        return None
    labels = rows["subject"].astype(str).str.replace("_", " ") + " (" + rows["items"].astype(str) + ")"
    labels = rows["task"].astype(str) + ": " + labels if rows["task"].nunique() > 1 else labels
    detail = "In brackets: the number of items. A small subject has a wide range without being sensitive."
    detail += f" Only the {_MOST_SUBJECTS} widest are drawn." * (labels.nunique() > _MOST_SUBJECTS)
    return _grid(rows.assign(label=labels)[labels.isin(labels.unique()[:_MOST_SUBJECTS])], detail)


def _grid(rows: pd.DataFrame, detail: str) -> alt.LayerChart:
    rows, widest = with_short_names(rows)[["model", "label", "range", "days", "items"]], max(rows["range"].max(), 0.01)
    base = alt.Chart(height=alt.Step(20), width=min(theme.WIDTH - 200, 150 * rows["model"].nunique())).encode(
        alt.X("model:N", title=None, sort=None).axis(orient="top", labelAngle=-30 * (rows["model"].nunique() > 2)),
        alt.Y("label:N", title=None, sort=None),
        tooltip=["model:N", "label:N", "range:Q", "days:Q", "items:Q"],
    )
    shade = alt.Color("range:Q", legend=None).scale(domain=[0, widest], range=["#f4f8fb", theme.PALETTE[0]])
    ink = alt.when(alt.datum.range > 0.65 * widest).then(alt.value("white")).otherwise(alt.value(theme.INK))
    squares = base.mark_rect(stroke="white", strokeWidth=2).encode(shade)
    numbers = base.mark_text(fontSize=11).encode(text=alt.Text("range:Q", format=".2f"), color=ink)
    return alt.LayerChart(layer=[squares, numbers], data=plain(rows), title=theme.title(_RANGE, detail))


def ranges(spread: pd.DataFrame, no_date: pd.DataFrame) -> alt.FacetChart | None:
    """From the worst day to the best, around each model's mean, with the score that has no date."""
    rows = with_panels(with_short_names(spread[spread["days"] > 1].merge(no_date, how="left")))
    if rows.empty:
        return None
    rows = rows.assign(**{f"{name}_change": rows[name] - rows["mean"] for name in ("worst", "best", "no_date")})
    reach = max(0.1, 1.05 * rows.filter(like="_change").abs().max(axis=None))
    tips = [alt.Tooltip(f"{name}:Q", format=".2f") for name in ("worst", "mean", "best")]
    base = alt.Chart(width=theme.WIDTH - 160, height=alt.Step(22)).encode(
        alt.Y("model:N", title=None, sort=None), tooltip=["model:N", *tips, "days:Q", "items:Q"]
    )
    x = alt.X("worst_change:Q", title="Points from the model's mean", scale=alt.Scale(domain=[-reach, reach]))
    layers = [
        base.mark_rule(strokeWidth=8).encode(
            x, x2="best_change:Q", color=theme.model_color(rows["model"]).legend(None)
        ),
        base.mark_text(align="left", x="width", dx=12, color=theme.INK).encode(text=alt.Text("range:Q", format=".2f")),
    ]
    detail = "A bar runs from the worst day to the best; the number on the right is its length."
    if rows["no_date"].notna().any():
        diamond = base.mark_point(shape="diamond", size=90, fill="white", stroke=theme.INK, opacity=1)
        layers.append(diamond.encode(x="no_date_change:Q"))
        detail += " A diamond is the score with no date."
    return in_panels(alt.layer(*layers), rows, theme.title(_RANGE, detail), columns=1, y="independent")


def flips_by_confidence(flips: pd.DataFrame) -> alt.FacetChart | None:
    """All items of `item_flips` by their mean confidence, with those that flip set apart."""
    items = flips[flips["confidence"].notna()]
    if not items["flips"].any():
        return None
    names = {True: "changes with the date", False: "the same on every day"}
    start = np.floor(items["confidence"] * _CONFIDENCE_BINS).clip(upper=_CONFIDENCE_BINS - 1) / _CONFIDENCE_BINS
    rows = items.assign(start=start).groupby(["task", "start", "flips"], observed=True).size().unstack(fill_value=0)
    rows = rows.reindex(columns=list(names), fill_value=0).rename(columns=names).rename_axis(columns="answer")
    rows = pd.DataFrame({"items": rows.stack(), "top": rows.cumsum(axis=1).stack()}).query("items > 0").reset_index()
    rows = rows.assign(panel=rows["task"], end=rows["start"] + 1 / _CONFIDENCE_BINS, bottom=rows["top"] - rows["items"])
    bars = (
        alt.Chart()
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            alt.X("start:Q", title="Mean confidence in the chosen option").scale(domain=[0, 1]).axis(grid=False),
            alt.Y("top:Q", title="Items").axis(tickMinStep=1, format=",d"),
            alt.Color("answer:N", title="The answer").scale(
                domain=list(names.values()), range=[theme.ACCENT, "#c3c9cf"]
            ),
            x2="end:Q",
            y2="bottom:Q",
            tooltip=["answer:N", "items:Q", alt.Tooltip("start:Q", title="from"), alt.Tooltip("end:Q", title="to")],
        )
        .properties(**panel_size(rows))
    )
    medians = items.groupby("flips")["confidence"].median()
    others = f", against {medians.loc[False]:.2f} for the others" if len(medians) > 1 else ""
    title = theme.title(
        f"Items that flip have a median confidence of {medians.loc[True]:.2f}{others}",
        "An item counts once for each model." if items["model"].nunique() > 1 else "",
    )
    return in_panels(bars, rows, title, y="independent")
