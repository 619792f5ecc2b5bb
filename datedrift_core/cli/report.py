"""`datedrift report RUN… [--out FOLDER]`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from datedrift_core.errors import log
from datedrift_core.report import publish

# Where JupyterLab is installed, importing Papermill spends seconds on this optional checker of URLs.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="several are read as one")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="where the site goes (default: report in the first RUN)"
    )


def run(args: argparse.Namespace) -> int:
    return publish_and_print(args.runs, args.out)


def publish_and_print(runs: Sequence[Path], out: Path | None = None) -> int:
    """The exit code is 1 if a notebook stopped early."""
    published = publish(runs, out=out)
    for warning in (*published.notes, *published.failures):
        log.warning(f"Warning: {warning}")
    print(*published.headlines, f"Report: {published.index}", sep="\n")
    return 1 if published.failures else 0
