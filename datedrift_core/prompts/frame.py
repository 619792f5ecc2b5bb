"""The prompts of one day at one level of every factor."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import product

from datedrift_core.errors import InputError
from datedrift_core.prompts.dialect import TOOL_NAME, Conversation, Dialect
from datedrift_core.prompts.probes import QUESTION, SYSTEM

Turns = Sequence[tuple[str, str]]

# Templates spell a call in many ways, but in all of them syntax follows the name, where prose would go on with a word.
_CALL = re.compile(rf"{TOOL_NAME}(?:\s*(?:[\"'(\[{{<>]|$)|\n|\s*commentary|call\d)")


def system_text(date_line: str, metadata: str, instructions: str, gap: str) -> str:
    return gap.join(filter(None, ("\n".join(filter(None, (date_line, metadata))), instructions)))


@dataclass(frozen=True)
class Frame(ABC):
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
    as_harness: bool
    #: The frame that follows a call of the tool, while that is on offer.
    after_call: Frame | None
    _halves: dict[Turns, list[str]] = field(default_factory=dict)

    def render(self, turns: Turns, question: str, prefill: str = "", *, tool_called: bool = False) -> str:
        if tool_called:
            if not self.after_call:
                raise ValueError(f"no tool is offered on the channel {self.channel}")
            return self.after_call.render(turns, question, prefill)
        text = self._splice(tuple((asked, answered) for asked, answered in turns), question)
        thought_end, answer_start = self._opening
        if prefill:
            return text + thought_end + answer_start + prefill
        if self.as_harness:
            return text
        # A model that is made to start its answer can no longer call the tool.
        return text + thought_end + ("" if self.after_call else answer_start.rstrip(" "))

    @cached_property
    def _opening(self) -> tuple[str, str]:
        return self.dialect.answer_opening(self.chat.blank)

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
