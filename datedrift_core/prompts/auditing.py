"""Does a template put a date in the prompt? Decided from what it renders under different clocks."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError
from datedrift_core.prompts.limits import limited
from datedrift_core.prompts.prelude import split_prelude
from datedrift_core.prompts.probes import (
    SERVER_VARIABLES,
    STANDARD,
    Probe,
    own_names,
    server_probes,
    switch_probes,
    usable_probes,
)  # fmt: skip
from datedrift_core.prompts.sources import OllamaError, Target, load_named, name_of
from datedrift_core.prompts.spelling import clock_pattern, constant_pattern, respell
from datedrift_core.prompts.statements import CLOCKS, find_statements, main_value
from datedrift_core.prompts.template import ChatTemplate
from datedrift_core.prompts.verdict import Audit, worst

HARMONY = (
    "vLLM's server builds prompts of this format (Harmony) without the template, "
    "and dates them from its clock unless VLLM_SYSTEM_START_DATE is set."
)
_MARK = "1987-09-23"


def audit(target: Target, *, revision: str | None = None, variables: Mapping[str, Any] | None = None) -> Audit:
    """Audit a model id, a folder, a file or a tokenizer. Of several named templates, the worst is returned."""
    return worst(audit_each(target, revision=revision, variables=variables))


def audit_each(
    target: Target, *, revision: str | None = None, variables: Mapping[str, Any] | None = None
) -> list[Audit]:
    """One audit for each of the target's named templates."""
    origin = name_of(target)
    try:
        templates = load_named(target, revision, variables)
    except OllamaError as error:
        return [audit_ollama(origin, error.source)]
    base = Audit(origin, "none", None, notes=["There is no chat template, as is usual for a base model."])
    return [replace(audit_template(one), target=origin, template=name) for name, one in templates.items()] or [base]


def audit_template(template: ChatTemplate) -> Audit:
    """Audit one template, in a process with limits on time and memory."""
    return limited(examine, template)


def audit_ollama(origin: str, source: str) -> Audit:
    """Audit a Modelfile or a Go template from its text, with every branch taken."""

    def render(now: datetime) -> str:
        actions = r"(?s)\{\{(?!-? */\*)[^}]*\b(?:currentDate|yesterdayDate)\b.*?\}\}"
        text = re.sub(actions, f"{now:%Y-%m-%d}", re.sub(r"(?m)^#+ *(?i:TEMPLATE|SYSTEM) .*", "", source))
        return re.sub(r'(?ms)\{\{.*?\}\}|"""|^(?i:TEMPLATE|SYSTEM) +"{0,3}', "\n", text)

    found = _read_statement(origin, render, CLOCKS[0])
    if found.date == "none" and not re.search(r"(?im)^TEMPLATE\s|^[^#\n]*\{\{", source):
        note = "The template comes from the model under FROM. Audit the output of `ollama show MODEL --modelfile`."
        found = replace(found, date="unknown", notes=[note])
    elif found.date == "clock":
        found = replace(found, notes=["Ollama fills in currentDate and yesterdayDate. Write a date in their place."])
    return replace(found, llama_cpp="unknown")


def examine(template: ChatTemplate) -> Audit:
    """The audit itself, in this process and so with no limit on time."""
    probes = usable_probes(template)
    findings = {probe.name: _look(template, probe) for probe in probes}
    if all(finding.date != "clock" for finding in findings.values()) and (rare := _rare_day(template, probes[0])):
        findings[probes[0].name] = _look(template, probes[0], rare)
    found = worst(findings.values())
    probe = next(probe for probe in probes if findings[probe.name] is found)
    result = replace(
        found,
        variable=next((name for name in own_names(template) if _supplies_date(template, probe, name)), None),
        cases={one.name: findings[one.name].date if one.name in findings else "refused" for one in STANDARD},
        llama_cpp=worst([_look(template, one) for one in server_probes(template, probes)] or [found]).date,
    )
    return replace(result, notes=_notes(template, probes, result))


def _look(template: ChatTemplate, probe: Probe, now: datetime = CLOCKS[0]) -> Audit:
    """The verdict for one conversation."""
    found = _read_statement(template.origin, lambda moment: probe.render(template, moment), now)
    pinned_on, unpinned = split_prelude(template.source)
    if pinned_on and found.date != "clock":
        # A pinned date need not read like one ("It is Tuesday"), but it shows when the clock runs again.
        running = replace(template, source=unpinned)
        same = probe.attempt(running, pinned_on) == probe.render(template, now)
        if same and (then := _look(running, probe, pinned_on)).date == "clock":
            return replace(then, date="fixed", format=_look(running, probe).format, days=[f"{pinned_on:%Y-%m-%d}"])
    return found


def _read_statement(origin: str, render: Callable[[datetime], str], now: datetime) -> Audit:
    text, statements = find_statements(render, now)
    moves = any(render(other) != text for other in CLOCKS)
    if not statements:
        return Audit(origin, "clock" if moves else "none")
    value = main_value(text, statements)
    start, end = next(statement.words for statement in statements if value in statement.values)
    spelled, days = text[value.start : value.end], []
    pattern = clock_pattern(spelled, now) if value.clock else constant_pattern(spelled)
    # A month that the template looks up in a list of its own has no pattern.
    if value.clock and pattern and respell(CLOCKS[1], pattern) not in render(CLOCKS[1]):
        pattern = None
    with suppress(InputError):
        days = [] if moves else [parse_date(spelled).isoformat()]
    line = text[start : end + text.startswith(".", end)]
    return Audit(origin, "clock" if moves else "fixed", line=line, format=pattern, days=days)


def _rare_day(template: ChatTemplate, probe: Probe) -> datetime | None:
    """A moment at which the prompt differs, for a template that reads the clock only to mark a season or a holiday."""
    if "strftime_now" not in template.source:
        return None
    usual = probe.render(template, CLOCKS[0])
    moments = (datetime(2028, 1, 1) + timedelta(days=day, hours=day % 24) for day in range(366))
    return next((moment for moment in moments if probe.attempt(template, moment) not in (usual, None)), None)


def _supplies_date(template: ChatTemplate, probe: Probe, name: str) -> bool:
    marked = probe.given(name, _MARK)
    text = marked.attempt(template) or ""
    if _MARK not in text:
        return False
    if any(_MARK in text[value.start : value.end] for one in marked.find(template)[1] for value in one.values):
        return True
    return _look(template, probe).date == "clock" and _look(template, marked).date != "clock"


def _notes(template: ChatTemplate, probes: Sequence[Probe], result: Audit) -> list[str]:
    notes = []
    first, second = result.cases["user message only"], result.cases["system message"]
    if first in ("clock", "fixed") and second == "none":
        notes.append("A system message replaces the date, so prompts with and without one differ in more than wording.")
    if first in ("clock", "fixed") and second == first:
        notes.append("The date stays beside a system message: adding your own makes two.")
    if result.llama_cpp == "clock" and result.date != "clock":
        names = " and ".join(name for name in SERVER_VARIABLES if name in template.free_names())
        notes.append(f"llama.cpp fills {names} from its clock, so there the date changes every day.")
    if probes[0].render(template, CLOCKS[0]).startswith("<|start|>system<|message|>"):
        notes.append(HARMONY)
    if result.date != "none":
        notes.append("Ollama may use a template of its own, dated from its clock; only its raw mode avoids that.")
    if result.date != "clock":
        switches = [one.name for one in switch_probes(template, probes) if _look(template, one).date == "clock"]
        if switches:
            notes.append(f"It prints a date from the clock when given {' or '.join(switches)}.")
        elif re.search(r"strftime_now\s*\(", template.source) and result.date == "none":
            notes.append("It calls strftime_now, but no conversation that was tried printed the result.")
    return notes
