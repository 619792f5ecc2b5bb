"""Each factor's effect beside the others, and the date's against its controls."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels
from datedrift_core.analysis.variance.blocks import LOG_ODDS, factor_name

_ITEMS = "choice of items"
_CONTROLS = {
    "placebo": "date ÷ placebo", "repeat": "date ÷ repeat", "seed": "date ÷ seed", "shots": "with shots ÷ fewest",
}  # fmt: skip
_RESPONSES = {"score": "score", LOG_ODDS: "log-odds", "bleu": "BLEU", "chrf": "chrF"}


def effects_chart(effects: pd.DataFrame, log_odds: bool = False) -> alt.TopLevelMixin | None:
    """From `factor_effects`: a bar for each factor, with its interval, above the items' sampling error."""
    rows = effects[((effects["response"] == LOG_ODDS) == log_odds) & effects["sd"].notna()]
    if rows.empty:
        return None
    rows = rows.assign(factor=rows["factor"].map(factor_name), panel=_panels(rows))
    finding = _finding(rows, "the log-odds" if log_odds else "the score")
    detail = "Bars: standard deviation between a factor's levels. Lines: 95% interval."
    if not log_odds:
        error = rows.drop_duplicates(["panel", "model"])
        rows = pd.concat([rows, error.assign(factor=_ITEMS, sd=error["item_error"], low=np.nan, high=np.nan)])
    # Three levels give an upper limit of six times the estimate, which would squeeze every bar.
    largest = rows.groupby("panel")[["sd", "high"]].transform("max")
    edge = np.fmin(2.5 * largest["sd"], largest.max(axis=1)).to_numpy()
    rows = rows.assign(end=np.minimum(rows["high"], edge), cut=rows["high"] > edge, pale=rows["factor"] == _ITEMS)
    if rows["cut"].any():
        detail += " Arrows: it runs on."
    if not log_odds:
        detail += " Pale bars: the standard error from the choice of items."
    unit = "log-odds of the right option" if log_odds else "points"
    x = alt.X("sd:Q", title=f"Standard deviation ({unit})", scale=alt.Scale(nice=False), axis=alt.Axis(tickCount=6))
    base = _rows(rows, "factor")
    layers = [
        base.mark_bar().encode(
            x=x,
            color=theme.model_color(rows["model"]),
            opacity=alt.condition("datum.pale", alt.value(0.4), alt.value(1)),
            tooltip=["model", "factor", *(alt.Tooltip(f"{name}:Q", format=".3~g") for name in ("sd", "low", "high"))],
        ),
        # A bar of no length would look like a factor that was not varied.
        base.mark_text(text="0", align="left", dx=3, fontSize=9)
        .encode(x="sd:Q", color=theme.model_color(rows["model"]))
        .transform_filter("datum.sd == 0"),
        base.mark_rule(color=theme.INK).encode(x="low:Q", x2="end:Q"),
        base.mark_point(shape="triangle-right", filled=True, color=theme.INK, opacity=1, size=45)
        .encode(x="end:Q")
        .transform_filter("datum.cut"),
    ]
    shown = rows[["model", "panel", "factor", "sd", "low", "high", "end", "cut", "pale"]]
    return _facet(layers, shown, theme.title(finding, detail))


def ratios_chart(ratios: pd.DataFrame) -> alt.TopLevelMixin | None:
    """From `control_ratios`, on a log scale."""
    rows = ratios[ratios["ratio"] > 0]
    if rows.empty:
        return None
    label = rows["control"].map(_CONTROLS) + ", " + rows["response"].map(_RESPONSES)
    rows = rows.assign(label=label, panel=_panels(rows.assign(response="")))
    clear = int(((rows["low"] > 1) | (rows["high"] < 1)).sum())
    base, colour = _rows(rows, "label"), theme.model_color(rows["model"])
    x = alt.X("ratio:Q", title="Ratio of standard deviations", scale=alt.Scale(type="log"), axis=alt.Axis(format="~g"))
    layers = [
        alt.Chart().mark_rule(color=theme.GREY, strokeDash=[4, 3]).encode(x=alt.datum(1)),
        base.mark_point(filled=True, opacity=1, size=55).encode(x=x, color=colour),
        base.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q", color=colour),
    ]
    title = theme.title(
        f"The date's spread differs clearly from its control's in {clear} of {len(rows)} comparisons",
        "Lines: 95% intervals, each on its own. One that crosses the dashed line cannot tell the two apart.",
    )
    return _facet(layers, rows[["model", "panel", "label", "ratio", "low", "high"]], title)


def _finding(rows: pd.DataFrame, what: str) -> str:
    """A factor is compared with the date only where one score has both."""
    if not rows["sd"].any():
        return f"No factor was seen to move {what}"
    sizes = rows.pivot_table(index=["panel", "model"], columns="factor", values="sd", sort=False, observed=True)
    leads = sizes.drop(columns="date").sub(sizes["date"], axis=0).dropna(how="all") if "date" in sizes else sizes[:0]
    if leads.empty:
        return f"How far {what} moves with the {' and the '.join(sizes.columns)}"
    larger = list(leads.columns[leads.median() > 0])
    basis = "By the estimates" if len(leads) == 1 else "At the median"
    if not larger:
        return f"{basis}, no other factor moves {what} more than the date"
    return f"{basis}, the date moves {what} less than {' or '.join(larger)}"


def _panels(rows: pd.DataFrame) -> pd.Series:
    labels = rows["task"].astype(str)
    if rows["shots"].any():
        labels += ", " + rows["shots"].astype(str) + "-shot"
    if rows["reasoning"].nunique() > 1:
        labels += ", " + rows["reasoning"].astype(str)
    return labels + rows["response"].map({"bleu": ", BLEU", "chrf": ", chrF"}).fillna("").astype(str)


def _rows(rows: pd.DataFrame, field: str) -> Any:
    return alt.Chart().encode(
        y=alt.Y(f"{field}:N", title=None, sort=list(rows[field].unique())),
        yOffset=alt.YOffset("model:N", sort=list(rows["model"].unique())),
    )


def _facet(layers: list[Any], rows: pd.DataFrame, title: alt.TitleParams) -> alt.TopLevelMixin:
    """Tasks may differ in their factors and by far in their sizes, so each panel has its own axes."""
    step = alt.Step(14 if rows["model"].nunique() <= 4 else 8, **{"for": "offset"})
    chart = alt.layer(*layers).properties(width=theme.WIDTH - 130, height=step)
    return in_panels(chart, rows, title, columns=1, x="independent", y="independent")
