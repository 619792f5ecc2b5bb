"""How each kind of task is read, asked and graded. A new one is one file here, with a mapping `KINDS` of its own."""

import pkgutil
from importlib import import_module

from datedrift_core.errors import InputError, suggest
from datedrift_core.tasks.item import Grade, Kind

__all__ = ["KINDS", "Grade", "Kind", "get_kind"]


def find_kinds() -> dict[str, Kind]:
    files = (import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__))
    return {name: kind for file in files for name, kind in getattr(file, "KINDS", {}).items()}


KINDS = find_kinds()


def get_kind(name: str, reasoning: str = "direct") -> Kind:
    if name not in KINDS:
        raise InputError(f'"{name}" is not a kind of task. {suggest(name, KINDS)}')
    return (KINDS[name].reasoned or KINDS[name]) if reasoning == "cot" else KINDS[name]
