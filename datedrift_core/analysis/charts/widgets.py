"""The parts of a chart that only work on a screen, and the chart without them.

A view or a selection whose name starts with `widget_` is such a part, and so is a filter that mentions one.
"""

import json
from typing import Any

_WIDGET = "widget_"


def without_widgets(spec: dict[str, Any]) -> dict[str, Any]:
    """For SVG and PDF: all of the data, whatever a menu or a brush would have picked."""
    still = _strip(spec)
    # A description of every mark, for screen readers, would triple the file's size.
    return still | {"config": {**still.get("config", {}), "aria": False}}


def _strip(view: dict[str, Any]) -> dict[str, Any]:
    view = dict(view)
    for key in {"layer", "vconcat", "hconcat", "concat"} & view.keys():
        view[key] = [_strip(part) for part in view[key] if not _is_widget(part)]
    if "spec" in view:
        view["spec"] = _strip(view["spec"])
    if "params" in view:
        view["params"] = [param for param in view["params"] if not ("select" in param and _is_widget(param))]
    if "transform" in view:
        view["transform"] = [step for step in view["transform"] if _WIDGET not in json.dumps(step.get("filter"))]
    return view


def _is_widget(part: dict[str, Any]) -> bool:
    return bool(part.get("name", "").startswith(_WIDGET))
