"""How far scores move, by model and by subject, and which items move."""

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, panel_size, plain, with_panels

_MOST_SUBJECTS = 60
_CONFIDENCE_BINS = 20


def range_grid(spread: pd.DataFrame) -> alt.LayerChart | None:
    """Best minus worst day for every model and task at a glance. None if a few lines can show the run instead."""
    rows = with_panels(spread[spread["days"] > 1])
    if rows["panel"].nunique() <= 2 or len(rows) <= 4:
        return None
    # The metric is named only where a task's own name leaves it open.
    rows = rows.assign(panel=rows["panel"].where(rows["metric"].isin(["BLEU", "chrF"]), rows["task"].astype(str)))
    widest, order = max(rows["range"].max(), 0.01), list(rows["panel"].unique())
    tips = [alt.Tooltip(f"{name}:Q", format=".2f") for name in ("range", "worst", "best")]
    shown = rows[["model", "panel", "metric", "range", "worst", "best", "days", "items"]]
    base = _by_model(rows).encode(
        alt.X("panel:N", title=None, sort=order).axis(orient="top", labelAngle=-30, ticks=False, domain=False),
        tooltip=["model:N", alt.Tooltip("panel:N", title="task"), "metric:N", *tips, "days:Q", "items:Q"],
    )
    shade = alt.Color("range:Q", legend=None).scale(domain=[0, widest], range=["#f4f8fb", theme.PALETTE[0]])
    ink = alt.when(alt.datum.range > 0.65 * widest).then(alt.value("white")).otherwise(alt.value(theme.INK))
    sizes = [" to ".join(f"{n:,}" for n in sorted({rows[name].min(), rows[name].max()})) for name in ("days", "items")]
    title = theme.title(
        f"From the worst day to the best, a score moves by up to {rows['range'].max():.2f} points",
        "In points, over {} days and {} items. More days and fewer items give a wider range.".format(*sizes),
    )
    squares = base.mark_rect(stroke="white", strokeWidth=2).encode(shade)
    numbers = base.mark_text(fontSize=11).encode(
        text=alt.Text("range:Q", format=".1f" if widest >= 2 else ".2f"), color=ink
    )
    return alt.LayerChart(layer=[squares, numbers], data=plain(shown), title=title, width=theme.WIDTH - 160)


def ranges(spread: pd.DataFrame, no_date: pd.DataFrame) -> alt.FacetChart | None:
    """From the worst day to the best, around each model's mean, with the score that has no date."""
    rows = with_panels(spread[spread["days"] > 1].merge(no_date, how="left"))
    if rows.empty:
        return None
    rows = rows.assign(**{f"{name}_change": rows[name] - rows["mean"] for name in ("worst", "best", "no_date")})
    reach = max(0.1, 1.05 * rows.filter(like="_change").abs().max(axis=None))
    tips = [alt.Tooltip(f"{name}:Q", format=".2f") for name in ("worst", "mean", "best")]
    base = _by_model(rows).encode(tooltip=["model:N", *tips, "days:Q", "items:Q"])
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
    title = theme.title(f"The widest gap between a best and a worst day is {rows['range'].max():.2f} points", detail)
    return in_panels(alt.layer(*layers), rows, title, columns=1, y="independent")


def deviations(spread: pd.DataFrame) -> alt.FacetChart | None:
    """The standard deviations with their intervals. Where all are exact, the table says as much."""
    rows = with_panels(spread[spread["days"] > 1])
    if rows["sd_high"].isna().all():
        return None
    tips = [alt.Tooltip(f"{name}:Q", format=".2f") for name in ("sd", "sd_low", "sd_high")]
    base = _by_model(rows).encode(theme.model_color(rows["model"]).legend(None), tooltip=["model:N", *tips, "days:Q"])
    dots = base.mark_circle(size=70, opacity=1).encode(alt.X("sd:Q", title="Standard deviation over days (points)"))
    bars = base.mark_rule(strokeWidth=2).encode(x="sd_low:Q", x2="sd_high:Q")
    title = theme.title(
        f"The largest standard deviation over days is {rows['sd'].max():.2f} points",
        "Lines are 95% intervals for all days from the first date to the last.",
    )
    return in_panels(dots + bars, rows, title, columns=1, x="independent", y="independent")


def subjects(spread: pd.DataFrame) -> alt.FacetChart | None:
    """Best minus worst day in each subject of `subject_spread`, widest first."""
    rows = spread[spread["days"] > 1].astype({"subject": "str"})
    if rows.empty:
        return None
    groups = rows.groupby(["task", "subject"], observed=True)
    rows = rows.assign(
        panel=rows["task"],
        mean_range=groups["range"].transform("mean"),
        label=rows["subject"].str.replace("_", " ") + " (" + groups["items"].transform("max").astype(str) + ")",
    ).sort_values(["task", "mean_range", "subject"], ascending=[True, False, True])
    place = rows.groupby("task", observed=True)["subject"].transform(lambda names: pd.factorize(names)[0]).astype(int)
    dots = (
        alt.Chart(width=theme.WIDTH - 160, height=alt.Step(15))
        .mark_point(size=45, strokeWidth=1.8, opacity=0.85)
        .encode(
            alt.X("range:Q", title="Best minus worst day (points)").scale(domain=[0, max(1, rows["range"].max())]),
            alt.Y("label:N", title=None, sort=alt.EncodingSortField("place", op="min")).axis(grid=True),
            theme.model_color(rows["model"]),
            tooltip=["model:N", "subject:N", alt.Tooltip("range:Q", format=".2f"), "items:Q", "days:Q"],
        )
    )
    cut = f" Only the {_MOST_SUBJECTS} widest of a task are drawn." if place.max() >= _MOST_SUBJECTS else ""
    title = theme.title(
        f"Within one subject, best minus worst day reaches {rows['range'].max():.1f} points",
        f"In brackets: the number of items. The fewer there are, the more one answer weighs.{cut}",
    )
    shown = rows.assign(place=place)[place < _MOST_SUBJECTS]
    columns = ["panel", "model", "subject", "label", "place", "range", "items", "days"]
    return in_panels(dots, shown[columns], title, columns=1, y="independent")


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


def _by_model(rows: pd.DataFrame) -> alt.Chart:
    order = [str(model) for model in rows["model"].drop_duplicates().sort_values()]
    y = alt.Y("model:N", title=None, sort=order).axis(ticks=False, domain=False, labelPadding=8)
    return alt.Chart(width=theme.WIDTH - 160, height=alt.Step(22)).encode(y)
