"""Sentences and tables as HTML, and tables as LaTeX. Whatever they hold stays text."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

#: Each output of `report.notebook` carries its content as data in its metadata, under this key.
MARK = "datedrift"
SHOWN_ROWS = 100
_SHOWN_CHARACTERS = 2000
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
    "χ": r"$\chi$", "²": r"\textsuperscript{2}", "−": "$-$", "×": r"$\times$", "÷": r"$\div$", "±": r"$\pm$",
    **{sign: "\\" + sign for sign in "&%$#_{}"},
}  # fmt: skip


def sentence_html(sentence: str) -> str:
    """A paragraph in which `a setting` is set as code."""
    return "<p>{}</p>".format(re.sub(r"(?<!`)`([^`\n]+)`(?!`)", r"<code>\1</code>", escape(sentence)))


def table_html(frame: pd.DataFrame) -> str:
    """The first rows, with a note if there are more. A last column named `signature` gets a line under each row."""
    signed = list(frame.columns[-1:]) == ["signature"] and frame.shape[1] > 1
    rows = frame.iloc[:SHOWN_ROWS, : -1 if signed else None]
    texts = _as_text(rows)
    styles = [
        "number" if _is_number(column) else "long" if texts[place].str.contains(r"(?s).{15}\s.{15}").any() else "short"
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
    more = f"<p>The first {SHOWN_ROWS} of {len(frame):,} rows.</p>" if len(frame) > SHOWN_ROWS else ""
    return f"<table><thead>{row('th', _headings(rows))}</thead><tbody>{''.join(body)}</tbody></table>{more}"


def answers_html(pair: Any) -> str:
    """A row of `parting_answers`: the shared start in grey, then a mark where the two answers part."""
    # The styles are inline because JupyterLab shows this too.
    cell = 'style="text-align: left; vertical-align: top; white-space: pre-wrap; overflow-wrap: anywhere"'
    question = f"\n{_html(pair.question)}" if isinstance(pair.question, str) else ""
    shared = pair.shared if len(pair.shared) <= _SHOWN_CHARACTERS else "…" + pair.shared[-_SHOWN_CHARACTERS + 1 :]
    start = f'<span style="color: #6b7580">{escape(shared)}</span><mark title="The answers part here">▶</mark>'
    days = ((pair.first_date, pair.first_verdict), (pair.second_date, pair.second_verdict))
    heading = _html(f"{pair.model} on {pair.task}, item {pair.item}")
    return (
        '<table style="width: 100%; table-layout: fixed; margin: 1em 0">'
        f'<tr><td colspan="2" {cell}><b>{heading}</b>{question}</td></tr>'
        f"<tr>{''.join(f'<th {cell}>{_html(day)}: {_html(verdict)}</th>' for day, verdict in days)}</tr>"
        f"<tr>{''.join(f'<td {cell}>{start}{_html(rest)}</td>' for rest in (pair.first, pair.second))}</tr></table>"
    )


def table_latex(frame: pd.DataFrame) -> str:
    """A `tabular` for the booktabs package."""

    def row(texts: list[str]) -> str:
        return " & ".join(map(_latex, texts)) + r" \\"

    align = "".join("r" if _is_number(column) else "l" for _, column in frame.items())
    head = [rf"\begin{{tabular}}{{{align}}}", r"\toprule", row(_headings(frame)), r"\midrule"]
    return "\n".join([*head, *map(row, _as_text(frame).to_numpy().tolist()), r"\bottomrule", r"\end{tabular}", ""])


def methods_text(paragraph: str, signatures: Sequence[str]) -> str:
    return "\n".join([paragraph, *(["", "Signatures:", *signatures] if signatures else []), ""])


def methods_latex(paragraph: str, signatures: Sequence[str]) -> str:
    """The paragraph, and a list of the signatures that may break after each field. It needs no package."""
    lines = [r"\item\texttt{" + r"\textbar\allowbreak{}".join(map(_latex, one.split("|"))) + "}" for one in signatures]
    listed = ["", "Signatures:", r"\begin{itemize}\raggedright\footnotesize", *lines, r"\end{itemize}"]
    return "\n".join([_latex(paragraph), *(listed if lines else []), ""])


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in re.sub(r"\s+", " ", text))


def _html(text: str) -> str:
    return escape(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def _headings(frame: pd.DataFrame) -> list[str]:
    return [str(name).replace("_", " ") for name in frame.columns]


def _is_number(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column))


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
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
        return str(value)

    return [spell(value) for value in column]
