"""Errors and warnings that are addressed to the user, in a terminal or a notebook."""

import difflib
import logging
import sys
import warnings
from collections.abc import Iterable
from traceback import walk_tb
from typing import Any

log = logging.getLogger("datedrift")


class InputError(ValueError):
    """Something the user can put right. The message names the place and the remedy; the command exits 2."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback. `%debug` still reaches the frames."""
        return [f"InputError: {self}"]


class NotebookError(RuntimeError):
    """A notebook's cell raised something other than bad input, or its kernel died. The command exits 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them when none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names)}."


def _show_interrupt(shell: Any, kind: type, error: BaseException, frames: Any, tb_offset: int | None = None) -> None:
    """An interrupt of this package shows its message alone; one of the user's own code keeps its traceback."""
    ours = any(frame.f_globals.get("__name__", "").startswith("datedrift_core") for frame, _ in walk_tb(frames))
    shell.showtraceback((kind, error, frames), exception_only=ours)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    # Without ipywidgets, the Hub's progress bars fall back to text, which is no cause for a warning.
    warnings.filterwarnings("ignore", "IProgress not found")
    if not _shell.custom_exceptions:
        _shell.set_custom_exc((KeyboardInterrupt,), _show_interrupt)
