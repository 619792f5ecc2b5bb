"""Write a file whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from datedrift_core.errors import InputError

UNFINISHED = ".tmp"


class WriteError(InputError):
    """Nothing more can be saved, so there is no use in going on with other work."""


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, flush to the disk, then rename into place."""
    draft = path.with_name(f".{path.name}{UNFINISHED}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "The disk is full: free some space" if full else "Check the folder and its permissions"
        raise WriteError(
            f"{path}: cannot write ({error.strerror or error}). {remedy}, then run the same command again. "
            "What was saved before is intact."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()
