"""`datedrift notebooks`: copy the bundled notebooks to where JupyterLab can open and change them."""

import argparse
import shutil
from pathlib import Path

from datedrift_core.bundle import bundled
from datedrift_core.errors import log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("notebooks"), help="default: notebooks")


def run(args: argparse.Namespace) -> int:
    args.folder.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
        if (copy := args.folder / notebook.name).exists():
            log.info(f"{copy} exists, and is left as it is.")
        else:
            print(shutil.copyfile(notebook, copy))
    return 0
