"""Put exactly one date into a prompt, by the chosen channel, and hold everything else still."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property

from jinja2 import Undefined

from datedrift_core.dates import format_date
from datedrift_core.errors import InputError, suggest
from datedrift_core.prompts.dialect import PLAIN_TEXT, QUESTION, RESULT, SYSTEM, Conversation, Dialect
from datedrift_core.prompts.frame import Frame, Layout, TemplateFrame, system_text
from datedrift_core.prompts.placebo import Placebo
from datedrift_core.prompts.source_edits import Edit
from datedrift_core.prompts.spelling import constant_pattern, respell
from datedrift_core.prompts.statements import CLOCKS, Statement, cuts, find_statements, main_value, without
from datedrift_core.prompts.template import ChatTemplate

CHANNELS = ("template", "system", "user", "tool_result", "tool", "none")


class Composer:
    """The prompts of one model in one study. It needs all of the study's levels to keep the channel the same."""

    def __init__(
        self,
        template: ChatTemplate | None,
        count_tokens: Callable[[str], int],
        *,
        date_line: str = "Current date: {date}.",
        wordings: Sequence[str] = ("",),
        metadata: Sequence[str] = ("",),
        as_harness: bool = False,
    ) -> None:
        """`as_harness` leaves a template's thinking as it is by default, as lm-evaluation-harness does."""
        if date_line.count("{date}") != 1:
            raise InputError(f'date_line "{date_line}" must hold {{date}} once, as in "Current date: {{date}}."')
        if template and as_harness:
            unset = dict.fromkeys(("enable_thinking", "thinking"), Undefined())
            template = replace(template, variables={**unset, **template.variables})
        self._dialect, self._as_harness = Dialect(template or PLAIN_TEXT), as_harness
        self._count_tokens, self._date_line = count_tokens, date_line
        self._splices: dict[tuple[object, ...], dict[int, bool]] = {}
        systems = {SYSTEM if wording or line else None for wording in wordings or [""] for line in metadata or [""]}
        self._own_date = all(self._states_whole_date(Conversation(system)) for system in systems)

    def frame(
        self,
        day: date,
        *,
        date_via: str = "auto",
        date_format: str = "auto",
        wording: str = "",
        metadata: str = "",
        placebo: bool = False,
        gap: str = "\n",
    ) -> Frame:
        """`gap` stands before the wording, if anything else does."""
        if date_via not in ("auto", *CHANNELS):
            raise InputError(f'date_via "{date_via}" is not a channel. {suggest(date_via, ("auto", *CHANNELS))}')
        channel = date_via
        if date_via in ("auto", "template"):
            channel = "template" if self._own_date else "system"
        now = datetime(day.year, day.month, day.day)
        line = "" if channel in ("template", "none") else self._line(now, date_format, placebo)
        chat = Conversation(
            self._system(line if channel == "system" else "", metadata, wording, gap),
            offers_tool=channel == "tool",
            result_before=line if channel == "tool_result" else None,
        )
        own = (date_format, placebo) if channel == "template" else None
        return TemplateFrame(
            channel,
            self._dialect,
            now,
            self._layout(chat, now, own),
            self._layout(replace(chat, result_after=line), now, own) if channel == "tool" else None,
            f"\n\n{line}" if channel == "user" else "",
            self._splices.setdefault((channel, wording, metadata), {}),
            self._as_harness,
        )

    def _find(self, chat: Conversation, now: datetime) -> tuple[str, list[Statement]]:
        return find_statements(lambda moment: self._dialect.render(chat, (), QUESTION, moment), now)

    def _states_whole_date(self, chat: Conversation) -> bool:
        """A year or a weekday alone would give many days the same prompt."""
        text, statements = self._find(chat, CLOCKS[0])
        if not statements:
            return False
        value = main_value(text, statements)
        if not value.clock:
            pattern = constant_pattern(text[value.start : value.end])
            return pattern is not None and "d" in pattern
        # All on the same weekday.
        others = (CLOCKS[0].replace(day=14), CLOCKS[0].replace(month=11), CLOCKS[0].replace(year=2036))
        return all(self._dialect.render(chat, (), QUESTION, other) != text for other in others)

    @cached_property
    def _placebo(self) -> Placebo:
        return Placebo(self._count_tokens)

    def _line(self, now: datetime, date_format: str, placebo: bool) -> str:
        head, tail = self._date_line.split("{date}")
        value = format_date(now, "iso" if date_format == "auto" else date_format)
        line = head + value + tail
        return self._placebo.line(line, [(len(head), len(head + value))]) if placebo else line

    def _system(self, line: str, metadata: str, wording: str, gap: str) -> str | None:
        if self._own_date and not (line or metadata or wording):
            return None
        # A template that dates its own prompts keeps its default instructions until a wording replaces them.
        return system_text(line, metadata, wording or (self._default_system if self._own_date else ""), gap)

    @cached_property
    def _default_system(self) -> str:
        """What the template prints in the place of a missing system message, less its date."""
        bare, given = (without(*self._find(Conversation(system), CLOCKS[0])) for system in (None, SYSTEM))
        head, _, tail = given.partition(SYSTEM)
        return bare[len(head) : len(bare) - len(tail)] if bare.startswith(head) and bare.endswith(tail) else ""

    def _layout(self, chat: Conversation, now: datetime, own: tuple[str, bool] | None) -> Layout:
        """`own` is the format and the placebo switch of the template's own date, or None to take that date out."""
        # The template's text is read with stand-ins, so that no date of ours is taken for one of its own.
        blank = Conversation(
            None if chat.system is None else SYSTEM,
            chat.offers_tool,
            chat.result_before and RESULT,
            chat.result_after and RESULT,
        )
        text, statements = self._find(blank, now)
        if own is None:
            edits = [(start, end, "") for start, end in cuts(text, statements)]
        else:
            edits = [self._restate(text, statement, statements, now, *own) for statement in statements]
        if chat.system == "":
            # Given an empty system message, many templates would print their default one.
            start, gap = text.index(SYSTEM), self._dialect.system_gap
            edits.append((start, start + len(SYSTEM + gap if SYSTEM + gap in text else SYSTEM), ""))
            chat = replace(chat, system=SYSTEM)
        changes = tuple((text[start:end], new) for start, end, new in sorted(edits))
        return Layout(chat, changes, *self._dialect.answer_opening(blank))

    def _restate(
        self, text: str, statement: Statement, statements: list[Statement], now: datetime, pattern: str, placebo: bool
    ) -> Edit:
        """One of the template's statements, as it must read on this day."""
        main = main_value(text, statements)
        start, end = statement.words
        words, spans, position = "", [], start
        for value in statement.values:
            spelled = text[value.start : value.end]
            if value == main and pattern != "auto":
                spelled = format_date(now, pattern)
            elif not value.clock and (own_pattern := constant_pattern(spelled)):
                spelled = respell(now, own_pattern)
            words += text[position : value.start]
            spans.append((len(words), len(words + spelled)))
            words, position = words + spelled, value.end
        words += text[position:end]
        if placebo:
            words = self._placebo.line(words, spans, text[max(start - 1, 0) : start], text[end : end + 1])
        return start, end, words
