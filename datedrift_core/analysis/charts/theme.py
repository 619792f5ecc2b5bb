"""The look that all charts share: sizes, type, and one colour for each model."""

import textwrap
from collections.abc import Iterable
from typing import Any

import altair as alt

WIDTH, HEIGHT = 620, 240
#: One of several panels, two to a row.
PANEL_WIDTH, PANEL_HEIGHT = 280, 150

#: Okabe and Ito's colour-blind-safe palette without its yellow, which is faint on white, then Paul Tol's muted colours.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#44AA99")
INK, GREY, FAINT = "#1f2933", "#6b7580", "#e6e9ec"
#: For a chart that compares something other than models.
ACCENT = "#882255"

_CONFIG: Any = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "view": {"stroke": None, "continuousWidth": WIDTH, "continuousHeight": HEIGHT},
    "title": {"anchor": "start", "fontSize": 15, "color": INK, "subtitleColor": GREY, "offset": 12},
    "axis": {
        "labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "labelColor": INK, "titleColor": INK,
        "gridColor": FAINT, "domainColor": GREY, "tickColor": GREY, "labelLimit": 260,
    },
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelColor": INK, "labelLimit": PANEL_WIDTH},
    "legend": {
        "orient": "bottom", "labelFontSize": 11, "titleFontWeight": "normal", "labelLimit": 300, "symbolStrokeWidth": 3,
    },
    "range": {"category": list(PALETTE)},
    "mark": {"color": PALETTE[0]},
}  # fmt: skip

_models: list[str] = []


def enable(models: Iterable[str] = ()) -> None:
    """Style every chart from now on, and keep each of these models in one colour whichever of them a chart shows."""
    _models[:] = [str(model) for model in models]
    alt.theme.register("datedrift", enable=True)(lambda: {"config": _CONFIG})
    alt.data_transformers.disable_max_rows()


def model_color(models: Iterable[str], field: str = "model") -> alt.Color:
    """The colour channel for a chart of these models: `color=model_color(frame["model"])`."""
    shown = list(dict.fromkeys(str(model) for model in models))
    known = list(dict.fromkeys([*_models, *shown]))
    domain = [model for model in known if model in shown]
    colours = [PALETTE[known.index(model) % len(PALETTE)] for model in domain]
    legend = alt.Legend(title=None, columns=3 if max(map(len, domain), default=0) < 28 else 2, symbolOpacity=1)
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=domain, range=colours), legend=legend)


def title(finding: str, detail: str = "") -> alt.TitleParams:
    """A title and subtitle in lines that fit the chart, since Vega does not wrap text."""
    return alt.TitleParams(textwrap.wrap(finding, 80), subtitle=textwrap.wrap(detail, 110))


def to_spec(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """The chart as styled Vega-Lite, with all of its rows inside."""
    enable(list(_models))
    # Checking against the schema takes longer than everything else in a notebook; the tests draw every chart instead.
    return chart.to_dict(validate=False)
