import html
import re
import shutil
import subprocess

import pandas as pd
import pytest
from report_runs import MARKUP
from simulate import simulate_cells

from datedrift_core.report.markup import PREAMBLE, methods_latex, table_html, table_latex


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


def test_a_long_table_says_that_it_is_cut():
    frame = pd.DataFrame({"n": range(1600)})
    assert len(cells_of(frame)) == 1500
    assert "first 1,500 of 1,600 rows" in table_html(frame)
    assert "first 1,000 of 1,600 rows" in table_latex(frame)


def test_latex_commands_stay_text():
    latex = table_latex(pd.DataFrame({"a_b": ["\\input{x} 5% $ &\nnext α"], "n": [1.5]}))
    assert r"{\textbackslash}input\{x\} 5\% \$ \& next \ensuremath{\alpha} & 1.50 \\" in latex


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_within_the_margins_and_loses_no_number(tmp_path):
    signs = "".join(map(chr, [*range(1, 0x500), *range(0x2000, 0x2300), 0x4E2D, 0x1F600]))
    signature = "model:lab/A_Very-Long-Model-Name@12fd25f7|answer:sampled(temperature=0.7;top_p=1;max_tokens=512)|" * 3
    texts = [MARKUP, "[x] *y*", "W" * 300, "Is α ≤ β? " * 200, signature, "wombat hubbub ODD GOWN " * 9, "1" * 50]
    wide = pd.DataFrame({f"standard deviation {n}": [1000 + n + 0.25] for n in range(30)})
    tables = [
        pd.DataFrame({"signs": re.findall("(?s).{1,20}", signs), "spaced": " ".join(signs[0x390:0x3CA])}),
        pd.DataFrame({"model": "meta-llama/Llama-3.1-8B-Instruct", "question": texts * 3, "again": texts * 3}),
        pd.concat([pd.DataFrame({"model": ["m"], "task": ["t"]}), wide], axis=1),
        simulate_cells(items=30, days=3),
    ]
    body = "\n".join([*map(table_latex, tables), methods_latex(f"95% χ² n − 1 {MARKUP}", [("m on t", signature)])])
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}{PREAMBLE}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert re.findall(r"^(?:!|Overfull).*", log, re.MULTILINE) == []
    assert done.returncode == 0
    assert all(f"1,{n:03}.25" in body for n in range(30))


def test_long_texts_go_under_their_row_and_models_lose_their_owner():
    row = {"model": "lab/small", "rival": "lab/large", "setting": "", "question": MARKUP, "score": 1.5}
    table = table_html(pd.DataFrame([row]))
    assert cells_of(pd.DataFrame([row])) == ["small", "large", "1.50"]
    assert f"<b>question:</b> <span>{html.escape(MARKUP)}</span>" in table
