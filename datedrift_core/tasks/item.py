"""What every source of questions is read into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

KindName = Literal["choice", "number", "code", "translation", "text"]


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


@dataclass(frozen=True)
class ItemSet:
    name: str
    kind: KindName
    items: tuple[Item, ...]
    examples: tuple[Item, ...] = ()  # the dev split, where the source has one
    gated: bool = False  # its authors ask that the text is not shown, so it is never stored or published
    #: For questions about today's date: the right option on a given day. Their text is the same on every day.
    answer_on: Callable[[Item, date], int] | None = None
