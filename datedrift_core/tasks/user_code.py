"""Call a user's function, and tell one function from another."""

import dis
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from numbers import Real
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from datedrift_core.errors import InputError
from datedrift_core.keys import digest


class UserCodeError(InputError):
    """A function or a template of the user's failed."""


@contextmanager
def user_code(place: str) -> Iterator[None]:
    """`place` names the function and the item."""
    try:
        yield
    except InputError as error:
        raise UserCodeError(f"{place}: {error}") from error
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(last.filename).name}, line {last.lineno}"
        raise UserCodeError(f"{place} raised {type(error).__name__}: {error!s:.300} ({where})") from error


def as_score(value: Any) -> float:
    number = value.item() if hasattr(value, "item") else value
    if not isinstance(number, Real) or not math.isfinite(number):
        raise InputError(f"it gave {value!r:.80}, and an item's score must be a finite number")
    return float(number)


def fingerprint(function: Callable[..., Any], identify: Callable[[Any], object] = lambda _: None) -> str:
    """A hash of its code, and of the texts, numbers and functions of its own module that it refers to.

    Lists, dicts and other objects count by their type and by what `identify` gives: a cache or a log of calls in them
    would change the hash every time.
    """
    seen: set[object] = set()

    def of(value: Any, module: str | None) -> object:
        if isinstance(value, str | bytes | int | float | Path | None):
            return repr(value)
        if isinstance(value, tuple | frozenset):
            parts = [str(of(each, module)) for each in value]
            return parts if isinstance(value, tuple) else sorted(parts)
        if isinstance(value, CodeType):
            return value.co_code.hex(), value.co_names, of(value.co_consts, module)
        if isinstance(value, partial):
            return of((value.func, value.args, *value.keywords.items()), module)
        if isinstance(value, MethodType) and id(owner := value.__self__) not in seen:
            seen.add(id(owner))
            return identify(owner) or of((value.__func__, *getattr(owner, "__dict__", {}).items()), module)
        if isinstance(value, FunctionType) and module in (None, value.__module__) and value not in seen:
            seen.add(value)
            defaults = (value.__defaults__, *(value.__kwdefaults__ or {}).items())
            return of((value.__code__, defaults, *_read_by(value)), value.__module__)
        if module is None and isinstance(getattr(value, "__call__", None), MethodType):  # noqa: B004
            return of(value.__call__, None)
        return getattr(value, "__qualname__", type(value).__qualname__), identify(value)

    return digest(of(function, None))


def _read_by(function: FunctionType) -> list[tuple[str, Any]]:
    """The outer variables that it reads and never sets."""
    values, codes, steps = dict(function.__globals__), [function.__code__], list[dis.Instruction]()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        steps += [step for step in dis.get_instructions(code) if step.opname.endswith(("_GLOBAL", "_DEREF"))]
    names = {step.argval for step in steps} - {step.argval for step in steps if step.opname.startswith("STORE")}
    return [(name, values[name]) for name in sorted(names & values.keys())]
