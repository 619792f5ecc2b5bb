"""Errors and warnings that are addressed to the user."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("datedrift")


class InputError(ValueError):
    """Something the user can put right. The message names the place and the remedy; the command exits 2."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback. `%debug` still reaches the frames."""
        return [f"{type(self).__name__}: {self}"]


class NotebookError(RuntimeError):
    """A notebook's cell raised something other than bad input, or its kernel died. The command exits 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them when none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names)}."
