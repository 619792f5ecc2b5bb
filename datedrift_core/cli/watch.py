"""`datedrift watch STUDY`"""

import argparse
from pathlib import Path

from datedrift_core.bundle import bundled
from datedrift_core.cli import status
from datedrift_core.cli.study_flags import add_study_flags, read_study
from datedrift_core.errors import InputError, log
from datedrift_core.store import load_run
from datedrift_core.store.writer import LockedError
from datedrift_core.study import load_study
from datedrift_core.sweep.runner import sweep


def configure(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run (default: outputs/<name> beside the study)")
    parser.add_argument("--unsafe-code", action="store_true", help="run generated code even if there is no sandbox")


def run(args: argparse.Namespace) -> int:
    study = read_study(args)
    if not study.watch:
        study = load_study(study, ["watch=true"])
        log.info("The study's `dates` are not used: `watch` adds today.")
    folder = args.out.expanduser() if args.out else _home(args.study) / "outputs" / study.name
    try:
        sweep(study, folder)
    except LockedError:
        log.info(f"Another process is writing to {folder}, so this call asks nothing.")
        return 0
    log.info(f"The run is in {folder}.")
    status.print_status(load_run(folder))
    return 0


def _home(study: str) -> Path:
    """Not the working directory, which cron chooses: each choice would start a run of its own."""
    path, params = Path(study).expanduser().resolve(), bundled("params").resolve()
    if path.is_file() and not path.is_relative_to(params):
        return path.parent
    if not (params.parent / "pyproject.toml").is_file():
        raise InputError(f"{study} is part of the installed package. Give --out a folder for its run.")
    return params.parent
