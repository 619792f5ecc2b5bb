"""Hand the run that is being published to its notebooks.

All pages then show the same cells, also of a filtered run or while a sweep is adding more, and it is read only once.
"""

import json
import os
import pickle
from collections.abc import Sequence
from pathlib import Path

from datedrift_core.store import Run

_VARIABLE = "DATEDRIFT_REPORT_SNAPSHOT"


def write_snapshot(run: Run, folder: Path) -> dict[str, str]:
    """Gives the environment in which a kernel finds it. `folder` must be private: a pickle is a program."""
    with (folder / "run.pickle").open("wb") as file:
        pickle.dump(run, file, pickle.HIGHEST_PROTOCOL)
    (folder / "paths.json").write_text(json.dumps([str(path.resolve()) for path in run.paths]))
    return {_VARIABLE: str(folder)}


def in_report() -> bool:
    """Is this the kernel of a report?"""
    return _VARIABLE in os.environ


def read_snapshot(paths: Sequence[Path]) -> Run | None:
    """The report's run, if these are its folders or the folders that hold them."""
    folder, asked = Path(os.environ[_VARIABLE]), {path.resolve() for path in paths}
    homes = [asked & {path, path.parent} for path in map(Path, json.loads((folder / "paths.json").read_text()))]
    if not all(homes) or asked.difference(*homes):
        return None
    with (folder / "run.pickle").open("rb") as file:
        run: Run = pickle.load(file)
    return run
