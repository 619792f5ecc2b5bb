"""`datedrift import LOG... --out RUN`"""

import argparse
from pathlib import Path
from typing import get_args

from datedrift_core.dates import Order
from datedrift_core.errors import InputError, log
from datedrift_core.store.importers import Choices
from datedrift_core.store.importers.sources import write_logs
from datedrift_core.store.load import load_status


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="lm-evaluation-harness or Inspect logs, or tables")
    add("--out", required=True, type=Path, metavar="RUN", help="a new folder for the run")
    add("--model", metavar="NAME", help="the model's name, in place of the log's")
    add("--task", metavar="NAME", help="the task's name, in place of the log's")
    add("--metric", action="append", default=[], metavar="NAME", help="the metric or scorer (default: the first)")
    add("--filter", action="append", default=[], metavar="NAME", help="the harness's filter (default: the first)")
    add("--columns", action="append", default=[], metavar="PART=COLUMN", help="such as score=passed; repeat it")
    add("--factor", action="append", default=[], metavar="COLUMN", help="a table's column that is one more factor")
    add("--date-order", choices=get_args(Order), help="how to read 03/05/2024, where no other date settles it")


def run(args: argparse.Namespace) -> int:
    if flag := next((flag for flag in args.columns if "=" not in flag), None):
        raise InputError(f'--columns "{flag}" has no "=". Write it as PART=COLUMN, such as score=passed.')
    columns = {part.strip(): name.strip() for part, name in (flag.split("=", 1) for flag in args.columns)}
    choices = Choices(args.model, args.task, args.metric, args.filter, columns, args.factor, args.date_order)
    imported = load_status([write_logs(args.logs, args.out, choices)])
    for note in imported.notes:
        log.warning(note)
    log.info(f"{imported!r}. Next: datedrift report {args.out}")
    print(args.out)
    return 0
