"""The released functions of the audit notebook, as callers of `ModelAudit`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pandas as pd

from datedrift_core.analysis.audit import ModelAudit
from datedrift_core.prompts import audit_template
from datedrift_core.store import Run


def audit_models(targets: str | Sequence[str], run: Run | None) -> ModelAudit:
    return ModelAudit(run, targets)


def verdict_table(audited: ModelAudit) -> pd.DataFrame:
    return audited.table


def verdict_sentences(audited: ModelAudit) -> list[str]:
    return [audited.text]


def unaudited_sentences(audited: ModelAudit) -> list[str]:
    return [f"Not audited: {one.model}; {one.reason}." for one in audited if one.reason]


def case_table(audited: ModelAudit) -> pd.DataFrame:
    return audited.cases


def case_sentences(audited: ModelAudit) -> list[str]:
    return audited.warnings


def channel_sentences(run: Run | None) -> list[str]:
    pairs = [] if run is None else run.cells.groupby(["model", "channel"], observed=True).size().index
    return [f"{model} ran with the date channel `{channel}`." for model, channel in pairs]


def fix_table(audited: ModelAudit, day: date | str) -> pd.DataFrame:
    rows, templates = [], {one.model: one.template for one in audited if one.template}
    for flag, when in ((f"--date {day}", day), ("--remove", None)):
        for model, fix in audited.fixes(when).items():
            after = audit_template(replace(templates[model], source=fix.template)) if fix.template else None
            rows.append((model, flag, *((after.date, after.line or "") if after else ("refused", fix.text))))
    return pd.DataFrame(rows, columns=["model", "datedrift pin", "then audits as", "line"])


def fix_sentences(fixes: pd.DataFrame) -> list[str]:
    proved = int((fixes["then audits as"] != "refused").sum())
    sentence = f"{proved} of {len(fixes)} rewrites were proved by rendering."
    return [sentence if len(fixes) else "There is no date to pin."]
