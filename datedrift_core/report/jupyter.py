"""Set up a notebook's kernel: offline charts, short interrupts and, in a report, outputs that the site can use."""

import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from datedrift_core import store
from datedrift_core.bundle import locate
from datedrift_core.report import snapshot

Location = str | PathLike[str]


def load_run(path: Location | Iterable[Location], *more: Location) -> store.Run:
    """Open a run. Several folders, such as the same study on two devices, are read as one; so is a folder of runs.

    "outputs/example" is found from any folder. In Jupyter, every Altair chart from now on displays without a network,
    with one colour for each model. While a report is built, the text of gated benchmarks is withheld.
    """
    paths = [Path(one) for one in (*([path] if isinstance(path, str | PathLike) else path), *more)]
    run = snapshot.read(paths) or store.load_run([locate(one) for one in paths])
    if "IPython" in sys.modules:
        from datedrift_core.analysis.charts import theme

        theme.enable(run.cells["model"].drop_duplicates().sort_values())
        pd.set_option("display.html.use_mathjax", False)  # two dollar signs in a question are no formula
    return run
