"""Tables as HTML, and the way that their values read. Whatever they hold stays text."""

from collections.abc import Sequence
from html import escape

import numpy as np
import pandas as pd

from datedrift_core.analysis.phrases import short_names

#: Enough for a year of daily scores of several models.
SHOWN_ROWS = 1500
_SHOWN_CHARACTERS, _LONG = 2000, 50


def table_html(frame: pd.DataFrame) -> str:
    """The first rows, with a note if there are more. A long text, such as a question, goes under its row."""
    rows = frame.head(SHOWN_ROWS)
    texts, names = as_text(rows), headings(rows)
    if models := [place for place, name in enumerate(names) if name in ("model", "rival")]:
        texts[models] = texts[models].replace(short_names(texts[models].to_numpy().ravel()))
    filled = [place for place in texts if (texts[place] != "").any()]
    long = [place for place in filled if names[place] == "signature" or texts[place].str.len().max() > _LONG]
    below = long if len(long) < len(filled) and len(filled) > 3 else []
    styles = {
        place: "number" if is_number(rows.iloc[:, place]) else "long" if place in long else "short"
        for place in filled
        if place not in below
    }

    def row(tag: str, values: Sequence[str]) -> str:
        cells = (f'<{tag} class="{style}">{_html(values[place])}</{tag}>' for place, style in styles.items())
        return f"<tr>{''.join(cells)}</tr>"

    body = []
    for values in texts.to_numpy():
        body.append(row("td", values))
        for place in (place for place in below if values[place] not in ("", "–")):
            text = f"<div><b>{_html(names[place])}:</b> <span>{_html(values[place])}</span></div>"
            body.append(f'<tr class="below"><td colspan="{len(styles)}">{text}</td></tr>')
    total = frame.attrs.get("rows", len(frame))
    more = f"<p>The first {len(rows):,} of {total:,} rows.</p>" if total > len(rows) else ""
    return f"<table><thead>{row('th', names)}</thead><tbody>{''.join(body)}</tbody></table>{more}"


def _html(text: str) -> str:
    return escape(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def headings(frame: pd.DataFrame) -> list[str]:
    return [str(name).replace("_", " ") for name in frame.columns]


def is_number(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({place: _column_text(column) for place, (_, column) in enumerate(frame.items())})


def _column_text(column: pd.Series) -> list[str]:
    """A column's numbers share their decimals, but a small number never reads as zero."""
    sizes = np.abs(column.dropna().to_numpy(float)) if pd.api.types.is_float_dtype(column) else np.zeros(0)
    decimals = 0 if np.all(sizes == np.round(sizes)) and len(sizes) else 2 if np.any(sizes > 1) else 3

    def spell(value: object) -> str:
        if value is None or value is pd.NA or value != value:
            return "–"
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.2g}" if 1e-9 < abs(value) < 10**-decimals else f"{value:z,.{decimals}f}"
        return "; ".join(map(str, value)) if isinstance(value, list) else str(value)

    return [spell(value) for value in column]
