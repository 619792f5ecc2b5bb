"""Put exactly one date into a prompt, by the chosen channel, and hold everything else still."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import product

from datedrift_core.dates import format_date
from datedrift_core.errors import InputError, suggest
from datedrift_core.prompts.dialect import PLAIN_TEXT, TOOL_NAME, Conversation, Dialect, Turns, dialogue
from datedrift_core.prompts.placebo import Placebo
from datedrift_core.prompts.probes import QUESTION, SYSTEM, say
from datedrift_core.prompts.statements import CLOCKS, Edit, Reading, constant_pattern, respell
from datedrift_core.prompts.template import ChatTemplate

CHANNELS = ("template", "system", "user", "tool_result", "tool", "none")
#: The channel of a watched model: datedrift sends no date, and the provider adds the real one or does not.
PROVIDER = "provider"
#: A chat API does not let the caller start the answer, so the question asks for what the prefill would force.
IN_PLACE_OF_PREFILL = {"Answer:": "\n\nReply with the letter of your choice and nothing else."}
# Templates spell a call in many ways, but in all of them syntax follows the name, where prose would go on with a word.
_CALL = re.compile(rf"{TOOL_NAME}(?:\s*(?:[\"'(\[{{<>]|$)|\n|\s*commentary|call\d)")


@dataclass(frozen=True)
class Frame(ABC):
    """The prompts of one day at one level of every factor."""

    #: The way the date really goes in: template, system, user, tool_result, tool, provider or none.
    channel: str

    @abstractmethod
    def render(self, turns: Turns, question: str, prefill: str = "", *, tool_called: bool = False) -> str:
        """The whole prompt: the examples in `turns`, the question, and the start of the answer."""

    def calls_tool(self, generated_text: str) -> bool:
        return self.channel == "tool" and bool(_CALL.search(generated_text))


@dataclass(frozen=True)
class TemplateFrame(Frame):
    dialect: Dialect
    day: date
    chat: Conversation
    #: The changes to the template's own text, as (old, new) in order.
    edits: list[tuple[str, str]]
    #: Whether splicing gave what a real rendering gives, by question. The frames of all days share it.
    splices: dict[int, bool]
    #: The frame that follows a call of the tool, while that is on offer.
    after_call: Frame | None
    _halves: dict[Turns, list[str]] = field(default_factory=dict)

    def render(self, turns: Turns, question: str, prefill: str = "", *, tool_called: bool = False) -> str:
        if tool_called:
            if not self.after_call:
                raise ValueError(f"no tool is offered on the channel {self.channel}")
            return self.after_call.render(turns, question, prefill)
        text = self._splice(tuple((asked, answered) for asked, answered in turns), question)
        thought_end, answer_start = self.dialect.answer_opening(self.chat.blank)
        if prefill:
            return text + thought_end + answer_start + prefill
        if self.dialect.as_harness:
            return text
        # A model that is made to start its answer can no longer call the tool.
        return text + thought_end + ("" if self.after_call else answer_start.rstrip(" "))

    def _splice(self, turns: Turns, question: str) -> str:
        if turns not in self._halves:
            if len(self._halves) >= 64:
                self._halves.clear()
            self._halves[turns] = self._render(turns, QUESTION).split(QUESTION)
        spliced = question.join(self._halves[turns])
        # A template may trim a question or react to its words, so each one is really rendered once.
        key = hash((turns, question))
        if self.splices.get(key):
            return spliced
        text = self._render(turns, question)
        self.splices[key] = text == spliced
        return text

    def _render(self, turns: Turns, question: str) -> str:
        # A question, or our own date line, may repeat the very words that are edited; they hide meanwhile.
        hidden = {f"\ue002{i}\ue003": old.strip() for i, (old, _) in enumerate(self.edits) if SYSTEM not in old}
        probe = self.dialect.probe(self.chat, turns, question)
        for message, (mask, old) in product(probe.messages, hidden.items()):
            message["content"] = message["content"].replace(old, mask)
        text, rest = "", probe.render(self.dialect.template, self.day)
        for old, new in self.edits:
            head, found, rest = rest.partition(old)
            if not found:
                raise self._unsteady(f'leaves out "{old.strip()}"')
            text += head + new
        if any(old in rest for old in hidden.values()):
            raise self._unsteady("repeats its date or its system message")
        text += rest
        for mask, old in hidden.items():
            text = text.replace(mask, old)
        return text

    def _unsteady(self, what: str) -> InputError:
        return InputError(
            f"{self.dialect.template.origin}: the template {what} in some conversations, so the date cannot be "
            "controlled. Give the study a chat_template from `datedrift pin --remove`."
        )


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
        self._dialect = Dialect(template or PLAIN_TEXT, as_harness)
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
            return TemplateFrame(channel, self._dialect, day, chat, edits, splices, after_call)

        return build(chat, build(chat._replace(result_after=line)) if channel == "tool" else None)

    def _find(self, chat: Conversation, now: date = CLOCKS[0]) -> Reading:
        return self._dialect.probe(chat).find(self._dialect.template, now)

    def _states_whole_date(self, chat: Conversation) -> bool:
        """A year or a weekday alone would give many days the same prompt."""
        found = self._find(chat)
        if not found.statements:
            return False
        if not (value := found.main_value()).clock:
            return "d" in (constant_pattern(value.text) or "")
        # All on the same weekday.
        others = (CLOCKS[0].replace(day=14), CLOCKS[0].replace(month=11), CLOCKS[0].replace(year=2036))
        return all(self._dialect.probe(chat).render(self._dialect.template, other) != found.text for other in others)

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
        return _system_text(line, metadata, wording or (self._default_system if self._own_date else ""), gap)

    @cached_property
    def _default_system(self) -> str:
        """What the template prints in the place of a missing system message, less its date."""
        bare, given = (self._find(Conversation(system)).undated() for system in (None, SYSTEM))
        head, _, tail = given.partition(SYSTEM)
        return bare[len(head) : len(bare) - len(tail)] if bare.startswith(head) and bare.endswith(tail) else ""

    def _edits(self, chat: Conversation, day: date, own: tuple[str, bool] | None) -> list[tuple[str, str]]:
        """`own` is the format and the placebo switch of the template's own date, or None to take that date out."""
        # The template's text is read with stand-ins, so that no date of ours is taken for one of its own.
        found = self._find(chat.blank, day)
        text, edits = found.text, list(self._restated(found, day, *own)) if own else found.cuts()
        if chat.system == "":
            start, opening = text.index(SYSTEM), SYSTEM + self._dialect.system_gap
            edits.append((start, start + len(opening if opening in text else SYSTEM), ""))
        return [(text[start:end], new) for start, end, new in sorted(edits)]

    def _restated(self, found: Reading, day: date, style: str, placebo: bool) -> Iterator[Edit]:
        """The template's statements, as they must read on this day. Only today's date takes the `style`."""
        text, statements = found
        for values, (start, end) in statements:
            words, spans, position = "", [], start
            for value in values:
                if style != "auto" and value == found.main_value():
                    spelled = format_date(day, style)
                else:
                    spelled = value.text if value.clock else respell(value.text, day) or value.text
                words += text[position : value.start]
                spans.append((len(words), len(words + spelled)))
                words, position = words + spelled, value.end
            words += text[position:end]
            if placebo:
                words = self._placebo.line(words, spans, text[:start][-1:], text[end : end + 1])
            yield start, end, words


@dataclass(frozen=True)
class ChatFrame(Frame):
    system: str
    after_question: str
    wants_letter: bool

    def render(self, turns: Turns, question: str, prefill: str = "", *, tool_called: bool = False) -> str:
        """The messages, as JSON."""
        system = [say("system", self.system)] if self.system else []
        request = IN_PLACE_OF_PREFILL.get(prefill, "") if self.wants_letter else ""
        return json.dumps(system + dialogue(turns, question + request + self.after_question), ensure_ascii=False)


@dataclass(frozen=True)
class ChatComposer:
    """The prompts for a server or a function that takes chat messages."""

    model: str
    date_line: str | None  # None for a watched model
    wants_letter: bool

    def frame(
        self, day: date, *, date_via: str, date_format: str, wording: str, metadata: str, placebo: bool, gap: str
    ) -> ChatFrame:
        if placebo or date_via in ("tool", "tool_result"):
            raise InputError(
                f"{self.model}: {'the placebo' if placebo else f'`date_via: {date_via}`'} needs raw prompts. Give the "
                "model a `tokenizer` if its server takes them, or remove that from the factors."
            )
        channel = PROVIDER if self.date_line is None else "system" if date_via in ("auto", "template") else date_via
        spelled = format_date(day, "iso" if date_format == "auto" else date_format)
        line = (self.date_line or "").replace("{date}", spelled)
        system = _system_text(line if channel == "system" else "", metadata, wording, gap)
        return ChatFrame(channel, system, f"\n\n{line}" if channel == "user" else "", self.wants_letter)


def _system_text(date_line: str, metadata: str, instructions: str, gap: str) -> str:
    return gap.join(filter(None, ("\n".join(filter(None, (date_line, metadata))), instructions)))
