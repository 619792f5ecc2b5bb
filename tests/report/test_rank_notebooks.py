"""Notebooks 05 and 06 on runs of every shape. Their cells run in this process, which is much faster than a kernel."""

import json
import re
import shlex
from types import SimpleNamespace

import pandas as pd
import pytest
import vl_convert
from rank_cases import CASES

from datedrift_core.analysis.remedies.text import pin_command
from datedrift_core.bundle import bundled
from datedrift_core.report import notebook
from datedrift_core.store import write_run

EXPECTED = {
    "everything": ["datedrift pin alpha --", "with the date tool on offer", "calls the date tool on 0%", "5 shots"],
    "two tasks": ["On 3 leaderboards", "add `- calendar`", "shots: [0, 5]", "date_via: [auto, none", "--date 2024-"],
    "one model": ["A leaderboard needs two models"],
    "one day": ["Ranks by day need two dates", "Stability needs at least two dates"],
    "two days": ["Two levels of date", "Patterns need 6 dates"],
    "one item": ["one item cannot tell the models apart"],
    "no flips": ["is level with", "No score changes from day to day", "never differ"],
    "no date in any prompt": ["No prompt in this run has a date", "No prompt that is compared here"],
    "only the calendar": ["On questions that need today's date"],
    "one at a time": ["their effects add up"],
    "sampled": ["3 wordings and 3 option orders"],
    "unfinished": ["cells that all models share"],
    "translation": ["news (BLEU)", "news (chrF)"],
    "imported on different dates": ["The models share no date", "The gap includes settings", "alpha"],
    "imported without dates": ["The intervals do not carry the date", "no dated prompts"],
    "imported with part marks": ["cannot be told apart"],
}
SLOW = (
    "two tasks",
    "only the calendar",
    "two days",
    "one item",
    "no date in any prompt",
    "one at a time",
    "sampled",
    "imported with part marks",
)


def run_notebooks(folder, monkeypatch):
    """The sentences and the charts that both notebooks show."""
    outputs = []
    monkeypatch.setattr(notebook, "_emit", lambda bundle, **content: outputs.append(bundle | content))
    for name in ("05_leaderboard", "06_mitigations"):
        names = {}
        for cell in json.loads((bundled("notebooks") / f"{name}.ipynb").read_text())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
                names["runs"] = [folder]
    sentences = [sentence for output in outputs for sentence in output.get("sentences", ())]
    return sentences, {output["name"]: output[notebook.VEGA_LITE] for output in outputs if notebook.VEGA_LITE in output}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in CASES])
def test_any_run_gets_an_answer(case, tmp_path, monkeypatch):
    write_run(tmp_path / "run", CASES[case](), name="case")
    sentences, charts = run_notebooks(tmp_path / "run", monkeypatch)
    text = "\n".join(sentences)
    assert [phrase for phrase in EXPECTED[case] if phrase not in text] == []
    assert not re.search(r"\b(nan|inf|None)\b", text)
    if case == "everything":
        assert len(charts) == 6
        assert all("<path" in vl_convert.vegalite_to_svg(spec) for spec in charts.values())


@pytest.mark.parametrize(("action", "verdict"), [("pin", "fixed"), ("remove", "none")])
def test_the_recommended_command_works(action, verdict, cli, tmp_path):
    template = tmp_path / "my template.jinja"
    template.write_text(
        "{{ greeting + '\\n' }}Current date: {{ strftime_now('%Y-%m-%d') }}\n"
        "{% for message in messages %}{{ message.content }}\n{% endfor %}"
    )
    entry = {
        "id": "lab/model",
        "name": "mine",
        "chat_template": str(template),
        "template_variables": {"greeting": "Hi."},
    }
    run = SimpleNamespace(models=pd.DataFrame([{"model": "mine", "id": "lab/model"}]), studies=[{"models": [entry]}])
    command = pin_command({"model": "mine", "action": action, "date": "2024-03-05"}, run)
    code, pinned, _ = cli(*shlex.split(command)[1:-2])
    assert code == 0
    template.write_text(pinned)
    assert json.loads(cli("audit", template, "--json", "--var", "greeting=Hi.")[1])["date"] == verdict
