"""Small results that are slow to compute and belong to no one run."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.store.files import whole_file

T = TypeVar("T")


def cached(name: object, compute: Callable[[], T]) -> T:
    """`name` must cover everything that the result depends on. A cache that cannot be used only costs time."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "datedrift" / f"{digest(name)}.json"
    with suppress(OSError, ValueError):
        return cast(T, json.loads(path.read_bytes()))
    value = compute()
    with suppress(InputError), whole_file(path) as file:
        file.write(json.dumps(value).encode())
    return value
