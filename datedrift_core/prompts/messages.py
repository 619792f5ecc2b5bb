"""Prompts for a server or a function that takes chat messages."""

import json
from dataclasses import dataclass
from datetime import date

from datedrift_core.dates import format_date
from datedrift_core.errors import InputError
from datedrift_core.prompts.dialect import dialogue
from datedrift_core.prompts.frame import Frame, Turns, system_text
from datedrift_core.prompts.probes import say

#: The channel of a watched model: datedrift sends no date, and the provider adds the real one or does not.
PROVIDER = "provider"
#: A chat API does not let the caller start the answer, so the question asks for what the prefill would force.
IN_PLACE_OF_PREFILL = {"Answer:": "\n\nReply with the letter of your choice and nothing else."}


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
        system = system_text(line if channel == "system" else "", metadata, wording, gap)
        return ChatFrame(channel, system, f"\n\n{line}" if channel == "user" else "", self.wants_letter)
