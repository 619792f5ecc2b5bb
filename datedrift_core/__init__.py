"""Find the date hidden in a language model's prompt, measure its effect, and remove it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datedrift_core.commands.audit import audit
    from datedrift_core.errors import InputError
    from datedrift_core.prompts import pin
    from datedrift_core.stats.variance import decompose
    from datedrift_core.store import load_run
    from datedrift_core.study import load_study
    from datedrift_core.sweep import run_sweep

__all__ = ["InputError", "audit", "decompose", "load_run", "load_study", "pin", "run_sweep"]

# Imported on first use, so that the command starts at once and an audit loads no numerical library.
_HOMES = {
    "InputError": "errors",
    "audit": "commands.audit",
    "pin": "prompts",
    "decompose": "stats.variance",
    "load_run": "store",
    "load_study": "study",
    "run_sweep": "sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
