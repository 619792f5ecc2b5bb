"""Hand the run that a report has loaded to its notebooks.

That saves reading it again for each, and all pages show the same cells, also while a sweep is still adding more.
"""

import os
import pickle
from collections.abc import Sequence
from pathlib import Path

from datedrift_core.keys import digest
from datedrift_core.store import Run

_VARIABLE = "DATEDRIFT_REPORT_SNAPSHOT"


def write(run: Run, paths: Sequence[Path], folder: Path) -> dict[str, str]:
    """Gives the environment variables with which `read` finds it. `folder` must be private: a pickle is a program."""
    with _file(folder, paths).open("wb") as file:
        pickle.dump(run, file, pickle.HIGHEST_PROTOCOL)
    return {_VARIABLE: str(folder)}


def read(paths: Sequence[Path]) -> Run | None:
    """None outside a report, and for other runs than the report's."""
    if _VARIABLE not in os.environ or not (path := _file(Path(os.environ[_VARIABLE]), paths)).is_file():
        return None
    with path.open("rb") as file:
        run: Run = pickle.load(file)
    return run


def _file(folder: Path, paths: Sequence[Path]) -> Path:
    return folder / f"{digest([str(path.absolute()) for path in paths])}.pickle"
