"""Tables and paragraphs that pdflatex sets within the margins. Whatever they hold stays text."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from datedrift_core.report.markup import as_text, headings, is_number

PREAMBLE = r"\usepackage[T1]{fontenc} \usepackage{amssymb,array,booktabs}"
#: In widths of a digit at \footnotesize, which is half an em: the text of a plain article, and the gap between columns.
_PAGE_WIDTH, _GAP = 80, 1.5
_PAGE_LINES, _MOST_ROWS, _MOST_CHARACTERS = 36, 1000, 400
#: Latin, Greek, and the common punctuation, arrows and mathematical signs. Other scripts need fonts of their own.
_SETTABLE = re.compile(r"[ -~¡-ÿĀ-ĥĨ-ķĹ-ňŊ-ťŨ-žΑ-ΡΣ-Ωα-ω–—‘’“”†•…‰€←-↔⇐⇒⇔∀∂∃∅∇∈∉∏∑−√∝∞∠∧-∫≈≠≡≤≥⊂⊃⊆⊇⊥⋅]")


def table_latex(frame: pd.DataFrame) -> str:
    """One `tabular`, or several where the table is wider or longer than a page. Each repeats the labels of the rows."""
    texts, names = as_text(frame.head(_MOST_ROWS)), headings(frame)
    texts = texts.map(lambda text: text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…")
    numbers = [is_number(column) for _, column in frame.items()]
    needs = [max(map(_width, [*texts[place], *name.split(), "0"])) for place, name in enumerate(names)]
    widest = next((cap for cap in (60, 40, 30, 22) if sum(min(need, cap) + _GAP for need in needs) <= _PAGE_WIDTH), 22)
    widths = [min(need, widest) for need in needs]
    labels = list(range(min(2, [*numbers, True].index(True)) or 1))
    parts = [list(labels)]
    for place in range(len(labels), len(names)):
        if sum(widths[one] + _GAP for one in (*parts[-1], place)) > _PAGE_WIDTH:
            parts.append(list(labels))
        parts[-1].append(place)
    lines = [f"% Needs {PREAMBLE}", r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
    for part in parts:
        sides = ("left" if numbers[one] else "right" for one in part)
        columns = "".join(
            rf">{{\ragged{side}\arraybackslash}}p{{{widths[one] / 2:.2f}em}}"
            for side, one in zip(sides, part, strict=True)
        )
        head, *rows = (
            " & ".join(_latex(row[one], widths[one]) for one in part) + r" \\" for row in [names, *texts.to_numpy()]
        )
        # Ragged lines are seldom less than half full.
        heights = (
            texts[part].map(_width).div([widths[one] for one in part]).max(axis=1).map(lambda n: 1 if n <= 1 else 2 * n)
        )
        pages: list[list[str]] = [[]]
        filled = 0.0
        for row, height in zip(rows, heights, strict=True):
            if (filled := filled + height) > _PAGE_LINES and pages[-1]:
                pages, filled = [*pages, []], height
            pages[-1].append(row)
        for page in pages:
            lines += [rf"\noindent\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *page]
            lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
    cut = [f"The first {_MOST_ROWS:,} of {len(frame):,} rows."] if len(frame) > _MOST_ROWS else []
    return "\n".join([*lines, *cut, "}", ""])


def methods_latex(paragraph: str, signatures: Sequence[tuple[str, str]]) -> str:
    """The paragraph, and a list of the signatures under their labels."""
    fields = (
        (label, r"\textbar\allowbreak{}".join(_latex(one, 40) for one in line.split("|"))) for label, line in signatures
    )
    lines = [rf"\item {_latex(label, 40)}: \texttt{{{line}}}" for label, line in fields]
    listed = ["", "Signatures:", r"\begin{itemize}\raggedright\footnotesize", *lines, r"\end{itemize}"] if lines else []
    return "\n".join(
        [f"% Needs {PREAMBLE}", r"\begin{sloppypar}", _latex(paragraph, 40), r"\end{sloppypar}", *listed, ""]
    )


def _latex(text: str, width: float) -> str:
    """A word that is wider than its column may break anywhere."""
    return " ".join((r"\allowbreak{}" if _width(word) > width else "").join(map(_sign, word)) for word in text.split())


@lru_cache(maxsize=4096)
def _sign(sign: str) -> str:
    if sign in "[]*":  # after a row's end, these would be read as its arguments
        return f"{{{sign}}}"
    return str(unicode_to_latex(sign)) if _SETTABLE.match(sign) else f"{{[}}U+{ord(sign):04X}{{]}}"


def _width(text: str) -> float:
    """At least the text's width, in digits."""
    narrow, plain = (len(re.findall(signs, text)) for signs in (r"[ .,:;!'ijlft()\[\]-]", r"[0-9a-eghknop-su-vx-z/–]"))
    return 0.8 * narrow + 1.12 * plain + 2.1 * (len(text) - narrow - plain) + 9 * len(_SETTABLE.sub("", text))
