"""Tables as HTML, and the way that their values read. Whatever they hold stays text."""

from html import escape

import numpy as np
import pandas as pd

from datedrift_core.analysis.phrases import short_names

#: Enough for a year of daily scores of several models.
SHOWN_ROWS = 1500
_SHOWN_CHARACTERS = 2000


def table_html(frame: pd.DataFrame) -> str:
    """The first rows, with a note if there are more. A last column named `signature` gets a line under each row."""
    signed = list(frame.columns[-1:]) == ["signature"] and frame.shape[1] > 1
    rows = frame.iloc[:SHOWN_ROWS, : -1 if signed else None]
    if list(rows.columns).count("model") == 1:
        short = short_names(rows["model"].dropna())
        rows = rows.assign(model=[short.get(str(model), model) for model in rows["model"]])
    texts = as_text(rows)
    styles = [
        "number" if is_number(column) else "long" if texts[place].str.contains(r"(?s).{15}\s.{15}").any() else "short"
        for place, (_, column) in enumerate(rows.items())
    ]

    def row(tag: str, values: list[str]) -> str:
        cells = (f'<{tag} class="{style}">{_html(text)}</{tag}>' for style, text in zip(styles, values, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    body = [row("td", values) for values in texts.to_numpy().tolist()]
    if signed:
        lines = (
            f'<tr class="signature"><td colspan="{len(styles)}">{_html(line)}</td></tr>'
            for line in _column_text(frame.iloc[:SHOWN_ROWS, -1])
        )
        body = [above + line for above, line in zip(body, lines, strict=True)]
    total = frame.attrs.get("rows", len(frame))
    more = f"<p>The first {len(rows):,} of {total:,} rows.</p>" if total > len(rows) else ""
    return f"<table><thead>{row('th', headings(rows))}</thead><tbody>{''.join(body)}</tbody></table>{more}"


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
            return f"{value:.2g}" if 1e-12 < abs(value) < 10**-decimals else f"{value:z,.{decimals}f}"
        return "; ".join(map(str, value)) if isinstance(value, list) else str(value)

    return [spell(value) for value in column]
