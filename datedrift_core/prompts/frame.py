"""The prompts of one day at one level of every factor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from datedrift_core.errors import InputError
from datedrift_core.prompts.dialect import QUESTION, SYSTEM, TOOL_NAME, Conversation, Dialect

Turns = tuple[tuple[str, str], ...]

# Templates spell a call in many ways, but in all of them syntax follows the name, where prose would go on with a word.
_CALL = re.compile(rf"{TOOL_NAME}(?:\s*(?:[\"'(\[{{<>]|$)|\n|\s*commentary|call\d)")


def system_text(date_line: str, metadata: str, instructions: str, gap: str) -> str:
    return gap.join(filter(None, ("\n".join(filter(None, (date_line, metadata))), instructions)))


@dataclass(frozen=True)
class Layout:
    """A conversation, and the changes to the template's own text that it needs, as (old, new) in order."""

    chat: Conversation
    edits: tuple[tuple[str, str], ...]
    thought_end: str
    answer_start: str


class Frame(Protocol):
    @property
    def channel(self) -> str:
        """The way the date really goes in: template, system, user, tool_result, tool, provider or none."""

    def render(
        self, turns: Sequence[tuple[str, str]], question: str, prefill: str = "", *, tool_called: bool = False
    ) -> str:
        """The whole prompt: the examples in `turns`, the question, and the start of the answer."""

    def calls_tool(self, generated_text: str) -> bool: ...


@dataclass(frozen=True)
class TemplateFrame:
    channel: str
    _dialect: Dialect
    _now: datetime
    _layout: Layout
    _layout_after_call: Layout | None
    _after_question: str
    #: Whether splicing gave what a real rendering gives, by question. The frames of all days share it.
    _splices: dict[int, bool]
    _as_harness: bool = False
    _halves: dict[tuple[Turns, bool], list[str]] = field(default_factory=dict)

    def render(
        self, turns: Sequence[tuple[str, str]], question: str, prefill: str = "", *, tool_called: bool = False
    ) -> str:
        layout = self._layout_after_call if tool_called else self._layout
        if layout is None:
            raise ValueError(f"no tool is offered on the channel {self.channel}")
        shots = tuple((asked, answered) for asked, answered in turns)
        text = self._splice(layout, shots, question, tool_called)
        if self._as_harness and not prefill:
            return text
        text += layout.thought_end
        if prefill:
            return text + layout.answer_start + prefill
        # A model that is made to start its answer can no longer call the tool.
        return text if self.channel == "tool" and not tool_called else text + layout.answer_start.rstrip(" ")

    def calls_tool(self, generated_text: str) -> bool:
        return self.channel == "tool" and bool(_CALL.search(generated_text))

    def _splice(self, layout: Layout, turns: Turns, question: str, tool_called: bool) -> str:
        if (turns, tool_called) not in self._halves:
            if len(self._halves) >= 64:
                self._halves.clear()
            self._halves[turns, tool_called] = self._render(layout, turns, QUESTION).split(QUESTION)
        spliced = question.join(self._halves[turns, tool_called])
        # A template may trim a question or react to its words, so each one is really rendered once.
        key = hash((turns, question, tool_called))
        if self._splices.get(key):
            return spliced
        text = self._render(layout, turns, question)
        self._splices[key] = text == spliced
        return text

    def _render(self, layout: Layout, turns: Turns, question: str) -> str:
        # A question, or our own date line, may repeat the very words that are edited; they hide meanwhile.
        hidden = {f"\ue002{i}\ue003": old.strip() for i, (old, _) in enumerate(layout.edits) if SYSTEM not in old}

        def hide(text: str) -> str:
            for mask, old in hidden.items():
                text = text.replace(old, mask)
            return text

        shots = [(hide(asked), hide(answered)) for asked, answered in turns]
        rest = self._dialect.render(layout.chat.map(hide), shots, hide(question + self._after_question), self._now)
        text = ""
        for old, new in layout.edits:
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
            f"{self._dialect.template.origin}: the template {what} in some conversations, so the date cannot be "
            "controlled. Give the study a chat_template from `datedrift pin --remove`."
        )
