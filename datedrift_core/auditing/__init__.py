"""`audit`, for any target: a template, a tokenizer, a server, another harness's logs or a run.

Each kind of target imports what it needs, so that the audit of a template loads no numerical library.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from datedrift_core.prompts.auditing import Audit, audit_each, worst
from datedrift_core.prompts.sources import Target

if TYPE_CHECKING:
    from datedrift_core.analysis.audit import ModelAudit
    from datedrift_core.store import Run

_URL = re.compile(r"[a-zA-Z][\w+.-]*://|(localhost|127\.0\.0\.1):\d")
_LOG = re.compile(r"(\.eval|\.jsonl(\.gz)?|\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d.*\.json)$")


def audit(
    target: "Target | Run",
    *,
    revision: str | None = None,
    variables: Mapping[str, Any] | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
) -> "Audit | ModelAudit":
    """Is there a date in the prompt? The result has `.text`, `.table` and `.warnings`, and the verdict in `.date`.

    The target is a Hub id, a model's folder, a template's file, a GGUF file, an Ollama Modelfile, a tokenizer, an API's
    URL (with `model`), or logs of lm-evaluation-harness or Inspect. Of several templates or logs, the worst counts.
    For a run, the result has a row for each model.
    """
    if hasattr(target, "cells"):
        from datedrift_core.analysis.audit import ModelAudit

        return ModelAudit(cast("Run", target))
    return worst(audit_all(target, revision, variables, model, api_key_env))


def audit_all(
    target: Target, revision: str | None, variables: Mapping[str, Any] | None, model: str | None, key_env: str | None
) -> list[Audit]:
    """One audit for each template or log of the target."""
    if isinstance(target, str) and _URL.match(target):
        from datedrift_core.auditing.server import audit_server

        return [audit_server(target, model, key_env)]
    if isinstance(target, str | Path) and target != "" and _holds_logs(Path(target).expanduser()):
        from datedrift_core.store.importers.auditing import audit_logs

        return audit_logs(Path(target).expanduser(), variables)
    return audit_each(target, revision=revision, variables=variables)


def _holds_logs(path: Path) -> bool:
    if any(path.glob("tokenizer*.json")) or any(path.glob("chat_template.*")):
        return False
    return any(_LOG.search(each.name) for each in (path.rglob("*") if path.is_dir() else [path]))


def fails_gate(result: Audit, *, check: bool, strict: bool, expect: str | None) -> str | None:
    """Why an audit fails in continuous integration, if it does. `expect` is an ISO date, or "none"."""
    if (check or strict) and result.date == "clock":
        return "the date comes from the clock"
    if strict and result.date == "unknown":
        return "the verdict is unknown"
    found = ["none"] if result.date == "none" else result.days or [result.date]
    return f"expected {expect}, found {' and '.join(found)}" if expect and found != [expect] else None
