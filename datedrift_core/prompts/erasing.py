"""Take the date's statement out of a template's source.

No analysis of Jinja can tell which of its texts and expressions end up in a given line of the prompt. So small
deletions are tried, and one is kept only if all that it changes, in every probe, lies inside a date's statement.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from datedrift_core.errors import InputError
from datedrift_core.prompts.probes import Probe
from datedrift_core.prompts.statements import CLOCKS, Edit, cuts, edited, without
from datedrift_core.prompts.template import ENVIRONMENT, ChatTemplate

#: A rewritten template that is still to be proved, and what it must print for each probe.
Candidate = tuple[ChatTemplate, list[str]]

_TRIES_A_STEP = 120
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(?:"[^"]*"|'[^']*')\s*\)""")
_CHARACTER = re.compile(r"\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\.|.", re.DOTALL)
_SEPARATORS = ("+", "~", ",", "=", ":", "if", "else")


class _Case(NamedTuple):
    probe: Probe
    now: datetime
    #: Matches the text that must stay, with a group for each stretch that must go.
    shape: re.Pattern[str]
    left: tuple[str, ...]


def erase(template: ChatTemplate, probes: Sequence[Probe]) -> Iterator[Candidate]:
    """Templates without the date, best first."""
    source = re.sub(r"\r\n?", "\n", template.source)  # As Jinja does.
    cases = [_case(template, probe, now) for probe in probes for now in CLOCKS[:2]]
    # The dated cases come first, since they reject a useless edit soonest.
    cases.sort(key=lambda case: not case.left)
    anchor = None
    while unwanted := list(dict.fromkeys(text for case in cases for text in case.left if text)):
        for edit in _nearest_edits(source, unwanted, anchor):
            shorter = edited(source, [edit])
            if advanced := _advance(replace(template, source=shorter), cases):
                source, cases, anchor = shorter, advanced, edit[0]
                break
        else:
            if anchor is None:
                break
            anchor = None
    # Calls that are left feed nothing that was seen; blank, they cannot date a case that was not tried either.
    for candidate in (_CLOCK_CALL.sub('""', source), source):
        erased = replace(template, source=candidate)
        yield erased, [undated(template, erased, probe) for probe in probes]


def undated(original: ChatTemplate, erased: ChatTemplate, probe: Probe) -> str:
    """What `erased` must print: the original less its date. White space that other cases need may stay."""
    text = probe.attempt(erased) or ""
    found = _case(original, probe, CLOCKS[0]).shape.fullmatch(text)
    return text if found and not "".join(found.groups()).strip() else without(*probe.find(original))


def _case(template: ChatTemplate, probe: Probe, now: datetime) -> _Case:
    text, statements = probe.find(template, now)
    spans = cuts(text, statements)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    kept = [re.escape(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    return _Case(probe, now, re.compile("(.*?)".join(kept), re.DOTALL), tuple(text[a:b] for a, b in spans))


def _nearest_edits(source: str, unwanted: Sequence[str], anchor: int | None) -> list[Edit]:
    """Edits by distance from the last one, or at first from the longest piece of a statement in the source."""
    texts = list(dict.fromkeys(text_edits(source, unwanted)))
    if anchor is None:
        start, end, _ = max(texts, key=lambda edit: edit[1] - edit[0], default=(0, 0, ""))
        anchor = start if end - start > 3 else max(source.rfind("strftime_now"), 0)
    edits = [*texts, *operand_edits(source)]
    edits.sort(key=lambda edit: (max(edit[0] - anchor, anchor - edit[1], 0), edit[0] - edit[1]))
    return edits[:_TRIES_A_STEP]


def _advance(template: ChatTemplate, cases: Sequence[_Case]) -> list[_Case] | None:
    """The cases under an edited template; None unless it took something out of a statement, and did nothing else."""
    advanced: list[_Case] = []
    for case in cases:
        if not case.left and advanced == cases[: len(advanced)]:
            return None
        try:
            found = case.shape.fullmatch(case.probe.render(template, case.now))
        except InputError:
            return None
        if not found or not all(map(_is_within, found.groups(), case.left)):
            return None
        advanced.append(case._replace(left=found.groups()))
    return None if advanced == cases else advanced


def _is_within(part: str, whole: str) -> bool:
    letters = iter(whole)
    return all(letter in letters for letter in part)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(source: str) -> list[_Token]:
    tokens, position = [], 0
    for _, kind, text in ENVIRONMENT.lex(source):
        # Jinja gives no positions, and leaves out the white space that it strips.
        start = source.index(text, position)
        position = start + len(text)
        if kind != "whitespace":
            tokens.append(_Token(kind, text, start, position))
    return tokens


def text_edits(source: str, unwanted: Sequence[str]) -> Iterator[Edit]:
    """Deletions, from string literals and plain text, of the start, the end or a middle piece of an unwanted text."""
    for token in _tokens(source):
        if token.kind == "string":
            spelled = _CHARACTER.findall(token.text[1:-1])
            text = "".join(map(_unescape, spelled))
            places = list(accumulate(map(len, spelled), initial=token.start + 1))
        elif token.kind == "data":
            text, places = token.text, list(range(token.start, token.end + 1))
        else:
            continue
        for whole in unwanted:
            sizes = range(min(len(whole), len(text)), 0, -1)
            head = next((whole[:size] for size in sizes if whole[:size] in text), "")
            tail = next((whole[-size:] for size in sizes if whole[-size:] in text), "")
            for piece in filter(None, (head, tail, text if text in whole else "")):
                for found in re.finditer(re.escape(piece), text):
                    yield places[found.start()], places[found.end()], ""


def _unescape(character: str) -> str:
    if character[1:2] in ("u", "x") and len(character) > 2:
        return chr(int(character[2:], 16))
    return {"\\n": "\n", "\\t": "\t", "\\r": "\r"}.get(character, character[-1])


def operand_edits(source: str) -> Iterator[Edit]:
    """Deletions of the operands in `{{ … }}` and on the right of `{% set … = … %}`."""
    tokens, opened = _tokens(source), 0
    for index, token in enumerate(tokens):
        if token.kind in ("variable_begin", "block_begin"):
            opened = index
        elif token.kind == "variable_end":
            yield tokens[opened].start, token.start + len(token.text.rstrip()), ""
            yield from _operands(tokens[opened + 1 : index])
        elif token.kind == "block_end" and tokens[opened + 1].text == "set":
            body = [one.text for one in tokens[opened:index]]
            if "=" in body:
                yield from _operands(tokens[opened + body.index("=") + 1 : index])


def _operands(tokens: Sequence[_Token]) -> Iterator[Edit]:
    depth = first = bracket = 0
    for index, token in enumerate([*tokens, _Token("operator", ",", 0, 0)]):
        if token.text in ("(", "[", "{"):
            bracket, depth = bracket if depth else index, depth + 1
        elif token.text in (")", "]", "}"):
            depth -= 1
            if not depth:
                yield from _operands(tokens[bracket + 1 : index])
        elif not depth and token.text in _SEPARATORS:
            operand, before = tokens[first:index], tokens[first - 1].text if first else ""
            if before != "if" and any(one.kind == "name" or one.text == "[" for one in operand):
                if before in ("+", "~") and first > 1:
                    yield tokens[first - 2].end, operand[-1].end, ""
                yield operand[0].start, operand[-1].end, '""'
            first = index + 1
