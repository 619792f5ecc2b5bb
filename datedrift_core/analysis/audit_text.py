"""The tables and sentences of the audit notebook."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd

from datedrift_core.analysis.phrases import listing
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError
from datedrift_core.prompts import Audit, ChatTemplate, audit_template
from datedrift_core.prompts.pinning import pin_template
from datedrift_core.prompts.sources import load_named
from datedrift_core.store import Run

_CHANNELS = {
    "template": "the template's own line",
    "system": "a line in the system message",
    "user": "a line after the question",
    "tool_result": "a tool's result ahead of the question",
    "tool": "a tool that the model could call",
    "provider": "its provider, if at all",
}


@dataclass(frozen=True)
class Audited:
    """A model's template and its audit, or the reason why there is none."""

    model: str
    template: ChatTemplate | None = None
    audit: Audit | None = None
    reason: str = ""


def audit_models(targets: str | Sequence[str], run: Run | None) -> list[Audited]:
    """Audit the targets, and the templates that a run kept."""
    audited = []
    for target in [targets] if isinstance(targets, str) else targets:
        templates = load_named(str(target), None, None)
        audited += [Audited(one.origin, one, audit_template(one)) for one in templates.values()]
        audited += [] if templates else [Audited(str(target), reason="it is a base model, with no chat template")]
    for row in [] if run is None else run.models.itertuples():
        if pd.isna(row.template_path) or not Path(row.template_path).is_file():
            audited.append(
                Audited(
                    row.model, reason="the run holds no chat template for it (a base model, a chat server or an import)"
                )
            )
            continue
        variables = row.template_variables if isinstance(row.template_variables, dict) else None
        try:
            template = replace(load_named(row.template_path, None, variables)["default"], origin=row.model)
            audited.append(Audited(row.model, template, audit_template(template)))
        except InputError as error:
            audited.append(Audited(row.model, reason=str(error).rstrip(".")))
    return audited


def _audits(audited: Sequence[Audited]) -> list[tuple[str, Audit]]:
    return [(one.model, one.audit) for one in audited if one.audit]


def verdict_table(audited: Sequence[Audited]) -> pd.DataFrame:
    rows = [
        {"model": model, "date": a.date, "line": a.line, "format": a.format, "variable": a.variable}
        for model, a in _audits(audited)
    ]
    return pd.DataFrame(rows).dropna(axis="columns", how="all").fillna("")


def verdict_sentences(audited: Sequence[Audited]) -> list[str]:
    phrases = {
        "clock": ("puts the machine's date into the prompt", "put the machine's date into the prompt"),
        "fixed": ('states a constant "today"', 'state a constant "today"'),
        "none": ("adds no date of its own", "add no date of their own"),
    }
    sentences = []
    for verdict, (one, several) in phrases.items():
        models = [model for model, audit in _audits(audited) if audit.date == verdict]
        if models:
            noun, phrase = ("template", one) if len(models) == 1 else ("templates", several)
            sentences.append(f"The chat {noun} of {listing(models)} {phrase}.")
    return sentences


def unaudited_sentences(audited: Sequence[Audited]) -> list[str]:
    reasons = dict.fromkeys(one.reason for one in audited if one.reason)
    return [f"Not audited: {listing(one.model for one in audited if one.reason == why)}; {why}." for why in reasons]


def case_table(audited: Sequence[Audited]) -> pd.DataFrame:
    """A row for each conversation and a column for each template that has a date anywhere."""
    columns = {
        model: {**audit.cases, "served by llama.cpp": audit.llama_cpp}
        for model, audit in _audits(audited)
        if (audit.date, audit.llama_cpp) != ("none", "none")
    }
    return pd.DataFrame(columns).rename_axis("case")


def case_sentences(audited: Sequence[Audited]) -> list[str]:
    audits = _audits(audited)
    notes = dict.fromkeys(note for _, audit in audits for note in audit.notes)
    sentences = [f"{listing(model for model, audit in audits if note in audit.notes)}: {note}" for note in notes]
    return sentences or ["No date appeared in any conversation." if audits else "There is no template to try."]


def channel_sentences(run: Run | None) -> list[str]:
    if run is None:
        return ["No run is open. Leave `targets` empty and set `runs` to see this for a sweep."]
    sentences = []
    for model, cells in run.cells.groupby("model", observed=True):
        used = set(cells["channel"].dropna())
        if ways := [words for channel, words in _CHANNELS.items() if channel in used]:
            also = " It also ran with no date." if "none" in used else ""
            sentences.append(f"{model} got the date through {listing(ways)}.{also}")
        elif "none" in used:
            sentences.append(f"{model} ran with no date.")
    return sentences or ["This run does not record how the date reached the model."]


def fix_table(audited: Sequence[Audited], day: date | str) -> pd.DataFrame:
    """Pin and remove each date, and audit the results."""
    rows = []
    for one in audited:
        if one.template and one.audit and (one.audit.date, one.audit.llama_cpp) != ("none", "none"):
            for flag, when in ((f"--date {parse_date(day)}", parse_date(day)), ("--remove", None)):
                try:
                    after = audit_template(replace(one.template, source=pin_template(one.template, when)[0]))
                    rows.append((one.model, flag, after.date, after.line or ""))
                except InputError as error:
                    rows.append((one.model, flag, "refused", str(error)))
    return pd.DataFrame(rows, columns=["model", "datedrift pin", "then audits as", "line"])


def fix_sentences(fixes: pd.DataFrame) -> list[str]:
    if fixes.empty:
        return ["There is no date to pin. A hosted provider or your own system prompt may still add one."]
    refused = fixes.loc[fixes["then audits as"] == "refused", "model"].unique()
    proved = [model for model in fixes["model"].unique() if model not in refused]
    sentences = [f"Both rewrites were proved by rendering for {listing(proved)}."] if proved else []
    return sentences + [f"A rewrite of {model} was refused; the table gives the reason." for model in refused]
