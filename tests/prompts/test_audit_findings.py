from types import SimpleNamespace

import pandas as pd
from prompts import zoo

from datedrift_core.analysis import audit_text as findings


def test_a_runs_templates(tmp_path):
    paths = []
    for name, source in (("a", zoo.DROPS_DATE), ("b", zoo.DEFAULT_PROMPT), ("c", "{% if %}")):
        (tmp_path / name).write_text(source)
        paths.append(str(tmp_path / name))
    models = {
        "model": ["dated", "plain", "broken", "base"],
        "template_path": [*paths, None],
        "template_variables": None,
    }
    cells = {"model": ["dated", "dated", "plain"], "channel": ["template", "none", None]}
    run = SimpleNamespace(models=pd.DataFrame(models), cells=pd.DataFrame(cells))
    audited = findings.audit_models([], run)
    assert findings.verdict_sentences(audited) == [
        "The chat template of dated puts the machine's date into the prompt.",
        "The chat template of plain adds no date of its own.",
    ]
    broken, base = findings.unaudited_sentences(audited)
    assert "not valid Jinja" in broken
    assert "base model" in base
    assert findings.case_table(audited).loc["system message"].to_dict() == {"dated": "none"}
    assert findings.channel_sentences(run) == [
        "dated got the date through the template's own line. It also ran with no date."
    ]
    fixes = findings.fix_table(audited, "2024-03-05")
    assert fixes[["then audits as", "line"]].to_numpy().tolist() == [["fixed", "Today: March 05, 2024."], ["none", ""]]
