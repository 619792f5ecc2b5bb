"""`datedrift run STUDY`"""

import argparse

from datedrift_core.bundle import bundled
from datedrift_core.cli import sweep
from datedrift_core.cli.report import publish_and_print
from datedrift_core.cli.study_flags import read_study
from datedrift_core.report.execute import execute
from datedrift_core.store.manifest import SWEEP_NOTEBOOK
from datedrift_core.store.writer import lock_run
from datedrift_core.sweep.runner import run_folder

configure = sweep.add_sweep_flags


def run(args: argparse.Namespace) -> int:
    if args.dry_run:
        return sweep.run(args)
    study = read_study(args)
    folder = run_folder(study, args.out)
    with lock_run(folder):
        pass  # Papermill writes into the folder before the sweep can refuse it
    execute(
        bundled("notebooks") / "02_sweep.ipynb",
        folder / SWEEP_NOTEBOOK,
        {"study": study.as_written(), "out": str(folder)},
    )
    return publish_and_print([folder])
