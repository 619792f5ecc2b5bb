"""`datedrift export RUN`"""

import argparse
import sys
from pathlib import Path

from datedrift_core.errors import log
from datedrift_core.store import load_run
from datedrift_core.store.export import export_cells, write_csv


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .csv or .parquet file (default: CSV on stdout)")


def run(args: argparse.Namespace) -> int:
    opened = load_run(args.runs)
    for note in opened.notes:
        log.warning(f"Warning: {note}")
    cells = opened.cells.drop(columns="day")  # `date` says the same
    if args.out:
        export_cells(cells, args.out)
    else:
        write_csv(cells, sys.stdout)
    return 0
