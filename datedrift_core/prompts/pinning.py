"""Rewrite a template so that it renders the same on every day, and prove that by rendering."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date as Date
from datetime import datetime
from functools import partial
from itertools import combinations, islice

from datedrift_core.dates import format_date
from datedrift_core.errors import InputError
from datedrift_core.moved import lookup
from datedrift_core.prompts.auditing import HARMONY, examine
from datedrift_core.prompts.erasing import erase, undated
from datedrift_core.prompts.limits import limited
from datedrift_core.prompts.prelude import add_prelude, split_prelude
from datedrift_core.prompts.probes import SERVER_VARIABLES, Probe, server_probes, switch_probes, usable_probes
from datedrift_core.prompts.spelling import constant_pattern, respell
from datedrift_core.prompts.statements import CLOCKS, shared_start
from datedrift_core.prompts.template import ChatTemplate

__getattr__ = partial(lookup, __name__)

NO_DATE = "The template prints no date, so there is nothing to pin."
Goal = tuple[Probe, str]
_PROOF_CLOCKS = (*CLOCKS, datetime(2028, 1, 1), datetime(2028, 2, 29, 12), datetime(2029, 12, 31, 23, 59, 59))


def pin_template(template: ChatTemplate, day: Date | None) -> tuple[str, list[str]]:
    """The source with its date fixed at `day`, or gone if that is None, and what its user should know."""
    # A template that never ends should not get the longer time that a rewrite may need.
    limited(usable_probes, template)
    return limited(rewrite, template, day, patience=8)


def rewrite(given: ChatTemplate, day: Date | None) -> tuple[str, list[str]]:
    """The rewrite itself, in this process and so with no limit on time."""
    template = replace(given, source=split_prelude(given.source)[1])
    standard = usable_probes(template)
    probes = [*standard, *switch_probes(template, standard), *server_probes(template, standard)]
    before = examine(template)
    found = [(probe, *probe.find(template)) for probe in probes]
    dated = any(statements for _, _, statements in found)
    if before.date == "none" and not dated:
        return given.source, [NO_DATE]
    if day is None and not dated:
        raise InputError(
            f"{template.origin}: the clock steers the template, which states no date to remove. Use --date."
        )
    if day is None:
        candidates = erase(template, probes)
        gone = next([text[slice(*one.words)] for one in statements] for _, text, statements in found if statements)
        notes = [f"Removed {', '.join(map(repr, gone))}."]
    else:
        now = datetime(day.year, day.month, day.day)
        constants = _constants(template, probes, now)
        # A date that the caller supplied becomes part of the template, which then ignores a server's.
        always = {name: constants[str(value)] for name, value in template.variables.items() if str(value) in constants}
        goals = [
            (probe, _on_the_day(template, replace(probe, on_server=False) if always else probe, now, constants))
            for probe in probes
        ]
        candidates, notes = _pinned(template, now, constants, always), []
    problem = "no part of its source could be found that prints the date"
    for source in candidates:
        rewritten = replace(template, source=source)
        if day is None:
            goals = [(probe, undated(template, rewritten, probe)) for probe in probes]
        if not (problem := _disproof(rewritten, goals)):
            verdict = examine(rewritten).date
            if verdict == "none" or (verdict == "fixed" and day is not None):
                return source, notes + [note for note in before.notes if note == HARMONY]
            problem = f'the result still audits as "{verdict}"'
    action, remedy = ("removed", "--date") if day is None else ("pinned", "--remove")
    raise InputError(f"{template.origin}: the date cannot be {action}: {problem}. Try {remedy}, or edit the template.")


def _constants(template: ChatTemplate, probes: Sequence[Probe], now: datetime) -> dict[str, str]:
    """Each constant "today" that the template prints, and the new day in its spelling."""
    constants = {}
    for probe in probes:
        text, statements = probe.find(template)
        for old in (text[value.start : value.end] for one in statements for value in one.values if not value.clock):
            pattern = constant_pattern(old)
            if pattern is None:
                raise InputError(
                    f'{template.origin}: the date cannot be pinned: the format of "{old}" is ambiguous or not English. '
                    "It is a constant already, so edit it in the template, or use --remove."
                )
            constants[old] = respell(now, pattern)
    return constants


def _on_the_day(template: ChatTemplate, probe: Probe, now: datetime, constants: Mapping[str, str]) -> str:
    text, statements = probe.find(template, now)
    for value in reversed([value for one in statements for value in one.values if not value.clock]):
        old = text[value.start : value.end]
        text = text[: value.start] + constants.get(old, old) + text[value.end :]
    return text


def _pinned(
    template: ChatTemplate, now: datetime, constants: Mapping[str, str], always: Mapping[str, str]
) -> Iterator[str]:
    names = set(template.free_names()) - set(always)
    served = {name: format_date(now, pattern) for name, pattern in SERVER_VARIABLES.items() if name in names}
    source = template.source
    places = [(start, old) for old in constants for start in range(len(source)) if source.startswith(old, start)]
    # The same text may also be the knowledge cut-off, so the proof decides which of its places are today's date.
    choices = (chosen for size in range(len(places), -1, -1) for chosen in combinations(places, size))
    for chosen in islice(choices, 64):
        edited = source
        for start, old in sorted(chosen, reverse=True):
            edited = edited[:start] + constants[old] + edited[start + len(old) :]
        yield add_prelude(edited, now.date(), always, served)


def _disproof(template: ChatTemplate, goals: Sequence[Goal]) -> str:
    """The first way in which the template departs from its goals under any clock; empty if there is none."""
    for probe, goal in goals:
        for now in _PROOF_CLOCKS:
            text = probe.attempt(template, now)
            if text is None:
                return f'the result fails in the case "{probe.name}"'
            if text != goal:
                start = max(shared_start(text, goal) - 20, 0)
                ours, wanted = text[start : start + 60], goal[start : start + 60]
                return f'in the case "{probe.name}" the result prints {ours!r} where it should print {wanted!r}'
    return ""
