"""`datedrift run STUDY`"""

import argparse

from datedrift_core.bundle import bundled
from datedrift_core.cli import sweep
from datedrift_core.cli.report import print_report
from datedrift_core.cli.study_flags import read_study
from datedrift_core.report.execute import Job, execute
from datedrift_core.report.notebooks import choose_notebooks
from datedrift_core.report.publishing import publish
from datedrift_core.store.manifest import SWEEP_NOTEBOOK
from datedrift_core.store.writer import lock_run
from datedrift_core.sweep.runner import run_folder

configure = sweep.add_sweep_flags


def run(args: argparse.Namespace) -> int:
    if args.dry_run:
        return sweep.run(args)
    study = read_study(args)
    folder, notebooks = run_folder(study, args.out), [*choose_notebooks(), *study.notebooks]
    with lock_run(folder):
        pass  # Papermill writes into the folder before the sweep can refuse it
    parameters = {"study": study.as_written(), "out": str(folder)}
    execute(Job(bundled("notebooks") / "02_sweep.ipynb", folder / SWEEP_NOTEBOOK, parameters))
    return print_report(publish(folder, notebooks=notebooks, data_dir=study.data_dir))
