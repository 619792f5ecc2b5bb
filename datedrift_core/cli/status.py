"""`datedrift status RUN`"""

import argparse
from pathlib import Path

from datedrift_core.errors import log
from datedrift_core.store import Run
from datedrift_core.store.load import load_status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")


def run(args: argparse.Namespace) -> int:
    print_status(load_status(args.runs))
    return 0


def print_status(opened: Run) -> None:
    for note in opened.notes:
        log.warning(f"Warning: {note}")
    done, failed, left = opened.progress[["done", "failed", "left"]].sum()
    print(opened.progress.to_string(index=False))
    print(f"{opened.name}: {done} cells done, {failed} failed, {left} left.")
    if opened.superseded:
        print(f"{opened.superseded} cells of earlier settings are kept; run that study again to see them.")
