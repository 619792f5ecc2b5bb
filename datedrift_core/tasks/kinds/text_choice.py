"""Multiple choice by the likelihood of each option's text, as lm-evaluation-harness's `acc` and `acc_norm`."""

import re
from dataclasses import dataclass

from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import Continuation
from datedrift_core.tasks.kinds.choice import DirectChoice

_BLANK = re.compile(r"(?<![\w\\])_(?![\w{])")


def _around_blank(item: Item) -> list[str]:
    """The text before and after a sentence's one blank, as in WinoGrande. Empty for any other question."""
    parts = _BLANK.split(item.question)
    return parts if len(parts) == 2 and parts[1].strip() else []


@dataclass(frozen=True)
class TextChoice(DirectChoice):
    """The options are not shown. Each is scored after the question, or fills a blank and the rest is scored."""

    by_text = True
    per_character: bool = False

    def pose(self, item: Item) -> str:
        return "Write a sentence." if _around_blank(item) else f"Question: {item.question}"

    def prefill(self, item: Item) -> str:
        return "Sentence:" if _around_blank(item) else "Answer:"

    def continuations(self, item: Item) -> list[Continuation]:
        if parts := _around_blank(item):
            pairs = [(f" {parts[0]}{option}", parts[1]) for option in item.options]
        else:
            pairs = [("", f" {option}") for option in item.options]
        return [
            Continuation(lead, text, max(len(text.strip()), 1) if self.per_character else 1) for lead, text in pairs
        ]

    def example_answer(self, item: Item) -> str:
        right = self.continuations(item)[int(item.answer)]
        return self.prefill(item) + right.lead + right.text
