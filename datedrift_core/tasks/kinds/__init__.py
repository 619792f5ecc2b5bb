"""How each kind of task is asked and graded: one file a kind."""

from datedrift_core.errors import InputError, suggest
from datedrift_core.tasks.item import KindName
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.choice import DirectChoice, ReasonedChoice
from datedrift_core.tasks.kinds.code import Code
from datedrift_core.tasks.kinds.number import Number
from datedrift_core.tasks.kinds.short_text import ShortText
from datedrift_core.tasks.kinds.translation import Translation

__all__ = ["Grade", "Kind", "get_kind"]

_KINDS: dict[str, Kind] = {
    "choice": DirectChoice(),
    "number": Number(),
    "code": Code(),
    "translation": Translation(),
    "text": ShortText(),
}


def get_kind(name: KindName, reasoning: str = "direct") -> Kind:
    """`reasoning`, "direct" or "cot", matters only for multiple choice."""
    if name not in _KINDS:
        raise InputError(f'"{name}" is not a kind of task. {suggest(name, _KINDS)}')
    return ReasonedChoice() if name == "choice" and reasoning == "cot" else _KINDS[name]
