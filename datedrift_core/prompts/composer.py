"""Put exactly one date into a prompt, by the chosen channel, and hold everything else still."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

from jinja2 import Undefined

from datedrift_core.dates import format_date
from datedrift_core.errors import InputError, suggest
from datedrift_core.prompts.dialect import PLAIN_TEXT, Conversation, Dialect
from datedrift_core.prompts.frame import Frame, TemplateFrame, system_text
from datedrift_core.prompts.placebo import Placebo
from datedrift_core.prompts.probes import SYSTEM, THINKING_OFF
from datedrift_core.prompts.spelling import constant_pattern, respell
from datedrift_core.prompts.statements import CLOCKS, Edit, Statement, cuts, main_value, without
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
            template = replace(template, variables={**dict.fromkeys(THINKING_OFF, Undefined()), **template.variables})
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
        day = date(day.year, day.month, day.day)  # A time of day must not reach the prompt.
        line = "" if channel in ("template", "none") else self._line(day, date_format, placebo)
        chat = Conversation(
            self._system(line if channel == "system" else "", metadata, wording, gap),
            offers_tool=channel == "tool",
            result_before=line if channel == "tool_result" else None,
            after_question=f"\n\n{line}" if channel == "user" else "",
        )
        own = (date_format, placebo) if channel == "template" else None

        def build(chat: Conversation, after_call: Frame | None = None) -> Frame:
            edits = self._edits(chat, day, own)
            splices = self._splices.setdefault((channel, wording, metadata, chat.blank), {})
            return TemplateFrame(channel, self._dialect, day, chat, edits, splices, self._as_harness, after_call)

        return build(chat, build(chat._replace(result_after=line)) if channel == "tool" else None)

    def _find(self, chat: Conversation, now: date = CLOCKS[0]) -> tuple[str, list[Statement]]:
        return self._dialect.probe(chat).find(self._dialect.template, now)

    def _states_whole_date(self, chat: Conversation) -> bool:
        """A year or a weekday alone would give many days the same prompt."""
        text, statements = self._find(chat)
        if not statements:
            return False
        if not (value := main_value(statements)).clock:
            return "d" in (constant_pattern(value.text) or "")
        # All on the same weekday.
        others = (CLOCKS[0].replace(day=14), CLOCKS[0].replace(month=11), CLOCKS[0].replace(year=2036))
        return all(self._dialect.probe(chat).render(self._dialect.template, other) != text for other in others)

    @cached_property
    def _placebo(self) -> Placebo:
        return Placebo(self._count_tokens)

    def _line(self, day: date, date_format: str, placebo: bool) -> str:
        head, tail = self._date_line.split("{date}")
        value = format_date(day, "iso" if date_format == "auto" else date_format)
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
        bare, given = (without(*self._find(Conversation(system))) for system in (None, SYSTEM))
        head, _, tail = given.partition(SYSTEM)
        return bare[len(head) : len(bare) - len(tail)] if bare.startswith(head) and bare.endswith(tail) else ""

    def _edits(self, chat: Conversation, day: date, own: tuple[str, bool] | None) -> list[tuple[str, str]]:
        """`own` is the format and the placebo switch of the template's own date, or None to take that date out."""
        # The template's text is read with stand-ins, so that no date of ours is taken for one of its own.
        text, statements = self._find(chat.blank, day)
        if own:
            edits = list(self._restated(text, statements, day, *own))
        else:
            edits = [(start, end, "") for start, end in cuts(text, statements)]
        if chat.system == "":
            start, opening = text.index(SYSTEM), SYSTEM + self._dialect.system_gap
            edits.append((start, start + len(opening if opening in text else SYSTEM), ""))
        return [(text[start:end], new) for start, end, new in sorted(edits)]

    def _restated(self, text: str, statements: list[Statement], day: date, style: str, placebo: bool) -> Iterator[Edit]:
        """The template's statements, as they must read on this day. Only today's date takes the `style`."""
        for values, (start, end), _ in statements:
            words, spans, position = "", [], start
            for value in values:
                spelled = value.text
                if style != "auto" and value == main_value(statements):
                    spelled = format_date(day, style)
                elif not value.clock and (own_pattern := constant_pattern(spelled)):
                    spelled = respell(day, own_pattern)
                words += text[position : value.start]
                spans.append((len(words), len(words + spelled)))
                words, position = words + spelled, value.end
            words += text[position:end]
            if placebo:
                words = self._placebo.line(words, spans, text[:start][-1:], text[end : end + 1])
            yield start, end, words
