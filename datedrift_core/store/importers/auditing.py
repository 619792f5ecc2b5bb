"""Did another harness's prompts hold a date? Judged from its logged prompts and, where it logs one, its template."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from datedrift_core.errors import InputError
from datedrift_core.prompts import Audit, audit_template
from datedrift_core.store.importers import read_logs
from datedrift_core.store.importers.log import Choices, Log, shorten


def audit_logs(path: Path, variables: Mapping[str, Any] | None) -> list[Audit]:
    """One audit for each run of a harness under `path`."""
    logs = [log for log in read_logs([path], Choices()) if log.model or log.cells is not None]
    if any(log.cells is not None for log in logs):
        raise InputError(f"{path} is a table, not a log of lm-evaluation-harness or Inspect. `import` reads its dates.")
    return [_audit(log, variables or {}) for log in logs]


def _audit(log: Log, variables: Mapping[str, Any]) -> Audit:
    found = Audit(str(log.path), "unknown", None, llama_cpp="unknown")
    evidence, stated = [], sorted(log.days - {"none", "unknown"})
    if log.template:
        found = audit_template(replace(log.template, variables={**log.template.variables, **variables}))
        evidence.append(f"The logged chat template audits as {found.date}.")
    if log.days:
        evidence.append(f"The logged prompts state {shorten(stated) or 'no date'}.")
    if "unknown" in log.days:
        evidence.append("Some prompts have an unclear date, or are messages, to which a server may add one.")
    # A template may have been pinned to the day of the run. Any other such date was taken from the clock.
    others = [date.fromisoformat(day) for day in stated if day not in found.days and log.written]
    if today := any(abs(day - date.fromisoformat(log.written)).days <= 1 for day in others):
        evidence.append(f"The log was written on {log.written}.")
    seen = "fixed" if stated else "unknown" if "unknown" in log.days else "none" if log.days else found.date
    verdict = "clock" if today or found.date == "clock" else seen
    shown = found if verdict == found.date else Audit("", verdict, None, llama_cpp="unknown")
    days = sorted(log.days) or found.days
    return replace(shown, target=str(log.path), model=log.model, evidence=evidence, days=days, notes=[])
