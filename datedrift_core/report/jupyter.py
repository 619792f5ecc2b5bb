"""What a notebook needs beyond the analyses: a run with the charts set up, and the study in its parameters."""

import ast
import difflib
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import pandas as pd

from datedrift_core import store
from datedrift_core.bundle import locate
from datedrift_core.report.privacy import without_gated_text
from datedrift_core.report.snapshot import in_report, read_snapshot
from datedrift_core.study import Study, load_study

Location = str | PathLike[str]


def load_run(path: Location | Iterable[Location], *more: Location) -> store.Run:
    """Open a run. Several folders, such as the same study on two devices, are read as one; so is a folder of runs.

    "outputs/example" is found from any folder. In Jupyter, every Altair chart from now on displays without a network,
    with one colour for each model. While a report is built, the text of gated benchmarks is withheld.
    """
    paths = [locate(one) for one in (*([path] if isinstance(path, str | PathLike) else path), *more)]
    run = (read_snapshot(paths) or without_gated_text(store.load_run(paths))) if in_report() else store.load_run(paths)
    if "IPython" in sys.modules:
        from datedrift_core.analysis.charts import theme

        theme.enable(run.cells["model"].drop_duplicates().sort_values())
        pd.set_option("display.html.use_mathjax", False)  # two dollar signs in a question are no formula
    return run


def assigned_names(source: str) -> list[str]:
    """The variables that a cell sets at its top level."""
    with suppress(SyntaxError):
        lines = [line for line in ast.parse(source).body if isinstance(line, ast.Assign | ast.AnnAssign)]
        targets = [one for line in lines for one in (line.targets if isinstance(line, ast.Assign) else [line.target])]
        return [target.id for target in targets if isinstance(target, ast.Name)]
    return []


def study_in_parameters(variables: Mapping[str, Any]) -> Study:
    """A notebook's `study`, with any study keys that its parameters cell, as last run, or Papermill sets.

    `variables` is the notebook's `globals()`. No other cell counts, nor does a line that has since been deleted.
    """
    cells = variables["In"]
    cells = cells[max((n for n, cell in enumerate(cells) if "study" in assigned_names(cell)), default=0) :]
    # Papermill only warns of a parameter that it does not know, so the study must check all of them.
    names = [name for cell in cells[:2] if cell.startswith("# Parameters\n") for name in assigned_names(cell)]
    names += [name for name in assigned_names(cells[0]) if difflib.get_close_matches(name, Study.model_fields, 1, 0.8)]
    names = [name for name in names if name not in ("study", "out") and not name.startswith("PAPERMILL_")]
    keys = {name: variables[name] for name in names if variables[name] is not None}
    base = variables.get("study") or (None if keys.keys() - {"data_dir"} else "quickstart")
    if base and not keys:
        return load_study(base)
    return load_study(
        {**(base if isinstance(base, Mapping) else load_study(base).as_written() if base else {}), **keys}
    )
