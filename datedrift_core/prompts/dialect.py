"""Learn, by rendering, how a template takes a system message and tools, and where its answer begins."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from datedrift_core.errors import InputError
from datedrift_core.prompts.probes import ANSWER, QUESTION, RESULT, SYSTEM, THINKING_OFF, Probe, say, tool_exchange
from datedrift_core.prompts.statements import MARKUP, shared_start
from datedrift_core.prompts.template import ChatTemplate, Message

Turns = Sequence[tuple[str, str]]
TOOL_NAME = "get_current_date"
TOOL = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Look up the date. Call it only when the answer depends on the date.",
        "parameters": {"type": "object", "properties": {}, "required": []},
    },
}
_WRITTEN_CALL = json.dumps({"name": TOOL_NAME, "arguments": {}})
_WRITTEN_OFFER = f"You have one tool, which looks up the date. Only if you need it, reply with {_WRITTEN_CALL}"

PLAIN_TEXT = ChatTemplate(
    "{% for message in messages %}{{ message.content + ('\\n' if message.role == 'user' else '\\n\\n') }}{% endfor %}"
)


class Conversation(NamedTuple):
    """All that surrounds the examples and the question."""

    system: str | None = None
    offers_tool: bool = False
    result_before: str | None = None
    result_after: str | None = None
    after_question: str = ""

    @property
    def blank(self) -> "Conversation":
        """The same conversation with stand-ins for its texts."""
        system = None if self.system is None else SYSTEM
        return Conversation(system, self.offers_tool, self.result_before and RESULT, self.result_after and RESULT)


def dialogue(turns: Turns, question: str) -> list[Message]:
    examples = [message for asked, answered in turns for message in (say("user", asked), say("assistant", answered))]
    return [*examples, say("user", question)]


class Dialect:
    def __init__(self, template: ChatTemplate, as_harness: bool) -> None:
        # A pinned template gets its clock back, so that its date can be set like any other.
        _, running = template.unpin()
        self.template = running if as_harness else replace(running, variables={**THINKING_OFF, **running.variables})
        self.as_harness = as_harness
        if QUESTION not in self.probe(Conversation()).render(self.template):
            raise InputError(f"{template.origin}: the template does not print the user's message. Give another one.")
        self._takes_system, self.answer_opening = cache(self._prints_system), cache(self._answer_opening)
        # Where the system text merely opens the user's message, the space between them goes when that text does.
        gap = self.probe(Conversation(SYSTEM)).render(self.template).partition(SYSTEM)[2].partition(QUESTION)[0]
        self.system_gap = "" if gap.strip() else gap

    def probe(self, chat: Conversation, turns: Turns = (), question: str = QUESTION) -> Probe:
        """The conversation as messages and settings that this template takes."""
        messages = dialogue(turns, question + chat.after_question)
        if chat.result_before is not None:
            exchange = self._exchange(chat.result_before)
            messages = [say("user", "Use your tool first."), *exchange, say("assistant", "Done."), *messages]
        if chat.result_after is not None:
            messages += self._exchange(chat.result_after)
        # Given an empty system message, many templates would print their default one; a frame deletes the stand-in.
        first, homeless = messages[0], [] if chat.system is None else [chat.system or SYSTEM]
        if homeless and self._takes_system(chat.result_after is not None):
            messages.insert(0, say("system", homeless.pop()))
        # What the template has no place for opens the first user message.
        homeless += [_WRITTEN_OFFER] if chat.offers_tool and not self._takes_tools else []
        first["content"] = "\n\n".join([*homeless, first["content"]])
        return Probe("", messages, {"tools": [TOOL]} if chat.offers_tool and self._takes_tools else {})

    def _try(self, messages: Sequence[Message], **settings: object) -> str:
        return Probe("", messages, settings).attempt(self.template) or ""

    def _prints_system(self, after_call: bool) -> bool:
        exchange = self._exchange(RESULT) if after_call else []
        return SYSTEM in self._try([say("system", SYSTEM), say("user", QUESTION), *exchange])

    @cached_property
    def _takes_tools(self) -> bool:
        return TOOL_NAME in self._try([say("user", QUESTION)], tools=[TOOL])

    def _exchange(self, result: str) -> list[Message]:
        call, reply = self._exchange_form
        return [{**call}, {**reply, "content": reply["content"].replace(RESULT, result)}]

    @cached_property
    def _exchange_form(self) -> tuple[Message, Message]:
        """A call and its result: in the template's own form as far as it prints them, and else as plain messages."""
        call, reply = tool_exchange(TOOL_NAME, {})
        written_call = say("assistant", _WRITTEN_CALL)
        for form in ((call, reply), (written_call, reply)):
            text = self._try([say("user", "a"), *form, say("assistant", "b"), say("user", QUESTION)])
            if TOOL_NAME in text and text.count(RESULT) == 1:
                return form
        return written_call, say("user", f"Tool result: {RESULT}")

    def _answer_opening(self, chat: Conversation) -> tuple[str, str]:
        """What must follow the generation prompt for the next token to be an answer.

        First the end of a block of thought that the prompt leaves open; then whatever the template puts in front of
        a finished answer, such as the name of a channel.
        """
        asked, last = self.probe(chat), chat.result_after or QUESTION
        prompt = self._try(asked.messages, **asked.settings).rpartition(last)[2]
        finished = self._try([*asked.messages, say("assistant", ANSWER)], **asked.settings, add_generation_prompt=False)
        finished = finished.rpartition(last)[2].partition(ANSWER)[0] if ANSWER in finished else prompt
        thought = re.search(r"([<\[◁])([\w:]*(?:think|thought|reason)\w*[>\]▷])(\s*)$", prompt, re.IGNORECASE)
        if finished.startswith(prompt) and finished != prompt:
            return (finished[len(prompt) :], "") if thought else ("", finished[len(prompt) :])
        if thought:
            return f"{thought[3]}{thought[1]}/{thought[2]}{thought[3] * 2}", ""
        ours, theirs = (re.findall(rf"{MARKUP}|.", text, re.DOTALL) for text in (prompt, finished))
        rest = theirs[shared_start(ours, theirs) :]
        return "", "".join(rest) if all(len(token) > 1 and token not in ours for token in rest) else ""
