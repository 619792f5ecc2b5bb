"""`datedrift regrade RUN`"""

import argparse
from pathlib import Path

from datedrift_core.sweep.regrade import regrade


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="read benchmarks from here, not from the Hub")
    parser.add_argument("--unsafe-code", action="store_true", help="run generated code even if there is no sandbox")


def run(args: argparse.Namespace) -> int:
    graded, changed = regrade(args.folder, args.data_dir, args.unsafe_code)
    print(f"Graded {graded:,} stored answers again; {changed:,} scores changed.")
    return 0
