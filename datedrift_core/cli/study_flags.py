"""The flags of the commands that take a study."""

import argparse
from pathlib import Path

from datedrift_core.study import Study, load_study


def add_study_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="a study file, or the name of a bundled one such as quickstart")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="read benchmarks from here, not from the Hub")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change a key, as in tasks.0.limit=50"
    )


def read_study(args: argparse.Namespace) -> Study:
    unsafe = ["unsafe_code=true"] if getattr(args, "unsafe_code", False) else []
    return load_study(args.study, [*args.set, *unsafe], data_dir=args.data_dir)
