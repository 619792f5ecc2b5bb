"""Notebooks 05, 06 and 08 on runs of every shape."""

import re

import pytest
import vl_convert
from rank_cases import CASES, run_notebook

from datedrift_core.store import write_run

EXPECTED = {
    "everything": ["datedrift pin MODEL --", "with the date tool on offer", "calls the date tool on 0%", "5 shots"],
    "two tasks": ["of 3 comparisons", "add `- calendar`", "shots: [0, 5]", "date_via: [auto, none", "--date 2024-"],
    "one model": ["A leaderboard needs two models", "The paper reports"],
    "one day": ["hold for one date", "Stability needs a score on two", "with no date (60 items)"],
    "two days": ["Two levels of date", "Patterns need a score on 6 days"],
    "one item": ["one item cannot tell"],
    "no flips": ["is level with", "No score changes from day to day", "differ on some item"],
    "no date in any prompt": ["no dated prompts", "hold for one date"],
    "only the calendar": ["On questions that need today's date"],
    "one at a time": ["their effects add up"],
    "sampled": ["3 wordings × 3 orders", "A setting has about 20 items"],
    "unfinished": ["cells are compared"],
    "translation": ["news (BLEU)", "The paper has no counterpart"],
    "watched": ["cannot be pinned"],
    "imported": ["what pinning would leave"],
    "judged": ["points (60 items; 95% interval"],
    "imported on different dates": ["The models share no date", "alpha"],
    "imported without dates": ["hold for one date", "no dated prompts"],
    "imported with part marks": ["cannot be told apart"],
}
QUICK = ("everything", "one model", "one day", "translation", "watched", "imported without dates")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case not in QUICK)) for case in CASES])
def test_any_run_gets_an_answer(case, tmp_path):
    cells = CASES[case]()
    folder = write_run(tmp_path, cells.assign(task=cells["task"].astype(str).replace("quiz", "mmlu")), name="case")
    texts, charts = zip(
        *(run_notebook(name, folder) for name in ("05_leaderboard", "06_mitigations", "08_paper")), strict=True
    )
    text = "\n".join(texts)
    assert [phrase for phrase in EXPECTED[case] if phrase not in text] == [], text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    if case == "watched":
        assert not re.search("date_via|placebo|dtype|dates:", text)  # `watch` refuses or ignores these
    if case == "everything":
        assert [len(each) for each in charts] == [7, 2, 3]
        assert all("<path" in vl_convert.vegalite_to_svg(spec) for each in charts for spec in each)
