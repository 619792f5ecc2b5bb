"""How each kind of task is asked and graded: one file a kind."""

from datedrift_core.errors import InputError, suggest
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.choice import DirectChoice, ReasonedChoice
from datedrift_core.tasks.kinds.code import Code
from datedrift_core.tasks.kinds.number import Number
from datedrift_core.tasks.kinds.short_text import ShortText
from datedrift_core.tasks.kinds.text_choice import TextChoice
from datedrift_core.tasks.kinds.translation import Translation

__all__ = ["KINDS", "REASONED", "Grade", "Kind", "get_kind"]

#: By the name that a run's cells have in `kind`.
KINDS: dict[str, Kind] = {
    "choice": DirectChoice(),
    "text_choice": TextChoice(),
    "number": Number(),
    "code": Code(),
    "translation": Translation(),
    "text": ShortText(),
}
#: The kinds that are asked in another way under `reasoning: cot`.
REASONED: dict[str, Kind] = {"choice": ReasonedChoice()}


def get_kind(name: str, reasoning: str = "direct") -> Kind:
    if name not in KINDS:
        raise InputError(f'"{name}" is not a kind of task. {suggest(name, KINDS)}')
    return REASONED.get(name, KINDS[name]) if reasoning == "cot" else KINDS[name]
