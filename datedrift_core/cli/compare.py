"""`datedrift compare RUN A B`"""

import argparse
from pathlib import Path

from datedrift_core.analysis.leaderboard import compare
from datedrift_core.bundle import locate
from datedrift_core.errors import InputError, log
from datedrift_core.store import load_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a folder of runs")
    parser.add_argument("a", metavar="A", help="a model of the run; its owner may be left out")
    parser.add_argument("b", metavar="B", help="the model that A is compared with")
    parser.add_argument("--json", action="store_true", help="print the figures, with one object for each task")


def run(args: argparse.Namespace) -> int:
    loaded = load_run(locate(args.run))
    result = compare(loaded, args.a, args.b)
    if result.table.empty:
        raise InputError(f"{args.run}: {result.text}")
    print(result.pairs.to_json(orient="records") if args.json else "\n\n".join(result.leads))
    for warning in (*loaded.notes, *result.warnings):
        log.warning(f"Caution: {warning}")
    return 0
