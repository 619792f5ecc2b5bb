"""`datedrift notebooks [FOLDER]`"""

import argparse
from pathlib import Path

from datedrift_core.report.notebooks import copy_notebooks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("notebooks"), help="default: notebooks")


def run(args: argparse.Namespace) -> int:
    for copy in copy_notebooks(args.folder):
        print(copy)
    return 0
