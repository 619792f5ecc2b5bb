"""`datedrift report RUN…`"""

import argparse
from pathlib import Path

from datedrift_core.errors import InputError, log
from datedrift_core.report.publishing import Published, publish
from datedrift_core.study.yaml_text import parse_yaml


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="several are read as one")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the site (default: report in the first RUN)")
    parser.add_argument("--notebooks", type=Path, metavar="FOLDER", help="your own; each replaces its bundled namesake")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a notebook's parameter")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="questions that the run lacks (default: the Hub)")


def run(args: argparse.Namespace) -> int:
    for setting in args.set:
        if "=" not in setting:
            raise InputError(f"--set {setting}: write NAME=VALUE, as in --set gap=2.")
    parameters = {name: parse_yaml(value, f"--set {name}") for name, value in (one.split("=", 1) for one in args.set)}
    options = {"notebooks": args.notebooks, "parameters": parameters, "data_dir": args.data_dir}
    return print_report(publish(args.runs, args.out, **options))


def print_report(published: Published) -> int:
    """The exit code is 1 if a notebook stopped early."""
    for note in published.notes:
        log.warning(f"Warning: {note}")
    print(published)
    return 1 if published.failures else 0
