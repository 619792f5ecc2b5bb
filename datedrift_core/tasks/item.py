"""What every source of questions is read into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from datedrift_core.errors import InputError
from datedrift_core.keys import digest

KindName = str  # a key of `kinds.KINDS`


@dataclass(frozen=True)
class Item:
    id: str
    question: str  # for code, the function's stub; for translation, the source segment
    answer: int | str  # an option's 0-based index, a number as text, a reference solution or a reference translation
    options: tuple[str, ...] = ()
    subject: str = ""
    #: number: `solution` (the worked steps, if any); code: `test`, `entry_point`; translation: `source_language`,
    #: `target_language` (ISO 639-1 codes, or names).
    extra: Mapping[str, str] = field(default_factory=dict)
    #: What it was read from, where a prompt or a scorer of the user's needs that.
    row: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class ItemSet:
    name: str
    kind: KindName
    items: tuple[Item, ...]
    examples: tuple[Item, ...] = ()  # the dev split, where the source has one
    gated: bool = False  # its authors ask that the text is not shown, so it is never stored or published
    #: For questions about today's date: the right option on a given day. Their text is the same on every day.
    answer_on: Callable[[Item, date], int] | None = None


def item_digest(item: Item) -> str:
    return digest(item.question, item.options, item.answer, dict(item.extra))


class Chat(NamedTuple):
    """An item as messages, before the date goes in."""

    system: str
    turns: tuple[tuple[str, str], ...]  # worked examples
    question: str
    prefill: str = ""  # how the answer starts
    gap: str = "\n"  # between `system` and a line that is put before it

    def messages(self) -> list[dict[str, str]]:
        texts = [*(text for turn in self.turns for text in turn), self.question]
        said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        return [{"role": "system", "content": self.system}, *said] if self.system else said

    def with_messages(self, messages: Sequence[Mapping[str, str]]) -> "Chat":
        roles, texts = [each["role"] for each in messages], [str(each["content"]) for each in messages]
        start = roles.count("system")
        if roles[start:] != ["user", "assistant"] * ((len(roles) - start) // 2) + ["user"]:
            raise InputError(f"system messages come first, then user and assistant in turn up to a user's, not {roles}")
        turns = tuple(zip(texts[start:-1:2], texts[start + 1 :: 2], strict=True))
        return self._replace(system="\n".join(texts[:start]), turns=turns, question=texts[-1])
