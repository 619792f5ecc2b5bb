import html
import json
import re

import pandas as pd
import pytest
from report_runs import MARKUP

from datedrift_core.report import notebook
from datedrift_core.report.markup import MARK, methods_latex, table_html, table_latex
from datedrift_core.report.page import read_page


def cells_of(frame):
    return [html.unescape(text) for text in re.findall(r"<td[^>]*>([^<]*)</td>", table_html(frame))]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([58.5714, 0.0004, None], ["58.57", "0.0004", "–"]),
        ([0.046, 1.0, -1e-17], ["0.046", "1.000", "0.000"]),
        ([1172.0, None], ["1,172", "–"]),
        ([True, False], ["yes", "no"]),
        (["007", "None", MARKUP], ["007", "None", MARKUP]),
    ],
)
def test_how_values_read(values, texts):
    assert cells_of(pd.DataFrame({"x": values})) == texts


def test_a_long_table_says_that_it_is_cut_but_its_latex_is_whole():
    frame = pd.DataFrame({"n": range(150)})
    assert len(cells_of(frame)) == 100
    assert "first 100 of 150 rows" in table_html(frame)
    assert r"149 \\" in table_latex(frame)


def test_latex_commands_stay_text():
    latex = table_latex(pd.DataFrame({"a_b": ["\\input{x} 5% $ &\nnext"], "n": [1.5]}))
    assert r"\textbackslash{}input\{x\} 5\% \$ \& next & 1.50 \\" in latex
    assert latex.startswith(r"\begin{tabular}{lr}")


def test_a_methods_paragraph_needs_no_unicode_in_latex():
    latex = methods_latex("95% χ² with n − 1", ["task:a_b|items:3"])
    assert latex.isascii()
    assert r"\item\texttt{task:a\_b\textbar\allowbreak{}items:3}" in latex


def test_infinity_reaches_the_site_as_infinity(monkeypatch):
    outputs = []
    monkeypatch.setattr(notebook, "display", lambda data, raw, metadata: outputs.append(metadata[MARK]))
    frame = pd.DataFrame({"items": [3.5, float("inf"), None, float("-inf")]})
    notebook.show(frame, "sizes")
    output = {"output_type": "display_data", "data": {}, "metadata": {MARK: outputs[0]}}
    cells = json.dumps({"cells": [{"cell_type": "code", "source": "", "outputs": [output]}]}, allow_nan=False)
    pd.testing.assert_frame_equal(read_page("page", json.loads(cells)).blocks[-1].content, frame)


def test_jupyter_gets_escaped_html_that_mathjax_skips(monkeypatch):
    bundles = []
    monkeypatch.setattr(notebook, "display", lambda bundle, **_: bundles.append(bundle))
    notebook.say(MARKUP)
    notebook.show(pd.DataFrame({MARKUP: [MARKUP]}), "table")
    notebook.show(None, "nothing")
    notebook.say([])
    assert [set(bundle) for bundle in bundles] == [{"text/plain", "text/html"}] * 2
    for bundle in bundles:
        assert bundle["text/html"].startswith('<div class="tex2jax_ignore mathjax_ignore">')
        assert html.escape(MARKUP) in bundle["text/html"]
        assert "<script" not in bundle["text/html"]
