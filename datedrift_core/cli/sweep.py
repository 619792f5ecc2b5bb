"""`datedrift sweep STUDY`"""

import argparse
from pathlib import Path

from datedrift_core.cli import status
from datedrift_core.cli.study_flags import add_study_flags, read_study
from datedrift_core.store.load import load_status
from datedrift_core.store.manifest import read_manifest, read_plan
from datedrift_core.store.shards import Shard
from datedrift_core.sweep.estimate import estimate, summary, table
from datedrift_core.sweep.runner import run_folder, sweep

_MOST_READ_BACK = 1_000_000  # cells; reading more would take more memory than sweeping them


def add_sweep_flags(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder (default: outputs/<name>)")
    parser.add_argument("--dry-run", action="store_true", help="count cells and tokens, and estimate the time")
    parser.add_argument("--unsafe-code", action="store_true", help="run generated code even if there is no sandbox")


def configure(parser: argparse.ArgumentParser) -> None:
    add_sweep_flags(parser)
    parser.add_argument("--shard", metavar="I/N", help="sweep the I-th of N equal shares, into RUN/shard-I-of-N")


def run(args: argparse.Namespace) -> int:
    shard = Shard.parse(args.shard) if getattr(args, "shard", None) is not None else None
    study = read_study(args)
    if args.dry_run:
        sizes = estimate(study, run_folder(study, args.out))
        print(table(sizes), summary(sizes), sep="\n")
    elif shard:
        folder = sweep(study, run_folder(study, args.out), shard)
        print(f"{shard.folder(folder)} is finished. `datedrift status {folder}` counts all {shard.of} shards.")
    else:
        folder = sweep(study, run_folder(study, args.out))
        if (cells := read_plan(folder, read_manifest(folder)).cells) <= _MOST_READ_BACK:
            status.print_status(load_status([folder]))
        else:
            print(
                f"{study.name}: {cells} cells done, 0 failed, 0 left. `datedrift status {folder}` gives any warnings."
            )
    return 0
