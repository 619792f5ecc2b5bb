"""The commands that read results. Each imports its own analysis, so that `status` waits for none."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from datedrift_core.bundle import locate
from datedrift_core.cli.flags import command, flag, key_values, repeated, switch
from datedrift_core.dates import Order
from datedrift_core.errors import InputError, log
from datedrift_core.store import Run, load_run
from datedrift_core.store.export import export_cells, write_csv
from datedrift_core.store.importers import Choices, write_logs
from datedrift_core.store.load import load_status
from datedrift_core.study.yaml_text import parse_yaml

_RUNS = flag("runs", nargs="+", type=Path, metavar="RUN", help="several are read as one")


@command(_RUNS)
def status(args: Namespace) -> None:
    print_status(load_status(args.runs))


@command(_RUNS, flag("--out", type=Path, metavar="FILE", help="a .csv or .parquet file (default: CSV on stdout)"))
def export(args: Namespace) -> None:
    run = load_run(args.runs)
    _warn(run.notes)
    cells = run.cells.drop(columns="day")  # `date` says the same
    if args.out:
        export_cells(cells, args.out)
    else:
        write_csv(cells, sys.stdout)


@command(
    flag("logs", nargs="+", type=Path, metavar="LOG", help="lm-evaluation-harness or Inspect logs, or tables"),
    flag("--out", required=True, type=Path, metavar="RUN", help="a new folder for the run"),
    flag("--model", metavar="NAME", help="the model's name, in place of the log's"),
    flag("--task", metavar="NAME", help="the task's name, in place of the log's"),
    repeated("--metric", metavar="NAME", help="the metric or scorer (default: the first)"),
    repeated("--filter", metavar="NAME", help="the harness's filter (default: the first)"),
    repeated("--columns", metavar="PART=COLUMN", help="such as score=passed; repeat it"),
    repeated("--factor", metavar="COLUMN", help="a table's column that is one more factor"),
    flag("--date-order", choices=get_args(Order), help="how to read 03/05/2024, where no other date settles it"),
)
def import_logs(args: Namespace) -> None:
    given = key_values("--columns", args.columns, "PART=COLUMN, such as score=passed")
    columns = {part.strip(): name.strip() for part, name in given.items()}
    choices = Choices(args.model, args.task, args.metric, args.filter, columns, args.factor, args.date_order)
    imported = load_status([write_logs(args.logs, args.out, choices)])
    _warn(imported.notes, label="")
    log.info(f"{imported!r}. Next: datedrift report {args.out}")
    print(args.out)


@command(
    _RUNS,
    flag("--out", type=Path, metavar="FOLDER", help="for the site (default: report in the first RUN)"),
    flag("--notebooks", type=Path, metavar="FOLDER", help="your own; each replaces its bundled namesake"),
    repeated("--set", metavar="NAME=VALUE", help="a notebook's parameter"),
    flag("--data-dir", type=Path, metavar="DIR", help="questions that the run lacks (default: the Hub)"),
)
def report(args: Namespace) -> int:
    given = key_values("--set", args.set, "NAME=VALUE, such as gap=2")
    parameters = {name: parse_yaml(value, f"--set {name}") for name, value in given.items()}
    return publish_report(args.runs, args.out, notebooks=args.notebooks, parameters=parameters, data_dir=args.data_dir)


@command(flag("folder", nargs="?", type=Path, default=Path("notebooks"), help="default: notebooks"))
def notebooks(args: Namespace) -> None:
    from datedrift_core.report.jupyter import copy_notebooks

    for copy in copy_notebooks(args.folder):
        print(copy)


@command(
    flag("run", type=Path, metavar="RUN", help="a run, or a folder of runs"),
    flag("a", metavar="A", help="a model of the run; its owner may be left out"),
    flag("b", metavar="B", help="the model that A is compared with"),
    switch("--json", help="print the figures, with one object for each task"),
)
def compare(args: Namespace) -> None:
    from datedrift_core.analysis import leaderboard

    run = load_run(locate(args.run))
    result = leaderboard.compare(run, args.a, args.b)
    if result.table.empty:
        raise InputError(f"{args.run}: {result.text}")
    print(result.pairs.to_json(orient="records") if args.json else "\n\n".join(result.leads))
    _warn([*run.notes, *result.warnings], label="Caution: ")


@command(
    flag("table", type=Path, metavar="TABLE", help="CSV, TSV, JSON Lines, Parquet or xlsx"),
    flag("--response", required=True, metavar="COL", help="the column of numbers to explain"),
    flag("--random", required=True, action="extend", nargs="+", metavar="COL", help="a factor; repeat for each one"),
    switch("--json", help="print one JSON object"),
)
def variance(args: Namespace) -> None:
    from datedrift_core.analysis.mixed_models import decompose
    from datedrift_core.analysis.mixed_models.source import read_columns

    table = read_columns(args.table, args.response, args.random)
    try:
        result = decompose(table, args.response, args.random)
    except InputError as error:
        raise InputError(f"{args.table}: {error}") from None
    if args.json:
        rows = list(result.table.itertuples())
        terms = {
            "components": result.components,
            "intervals": {row.term: None if math.isnan(row.low) else [row.low, row.high] for row in rows},
            "unclipped": {row.term: row.unclipped for row in rows},
            "levels": {row.term: row.levels for row in rows},
        }
        fit = {name: getattr(result, name) for name in ("confounded", "rows", "method", "converged", "notes")}
        print(json.dumps(terms | fit))
    else:
        print(f"{args.response}: {result.rows:,} rows, {result.method}; low to high is the variance's 95% interval")
        shown, share = result.table.drop(columns="unclipped"), {"share": "{:.1%}".format}
        print(shown.to_string(index=False, float_format="{:.6g}".format, formatters=share, na_rep="-"))
    _warn(result.notes, label="")


def print_status(run: Run) -> None:
    _warn(run.notes)
    done, failed, left = run.progress[["done", "failed", "left"]].sum()
    print(run.progress.to_string(index=False))
    print(f"{run.name}: {done} cells done, {failed} failed, {left} left.")
    if run.superseded:
        print(f"{run.superseded} cells of earlier settings are kept; run that study again to see them.")


def publish_report(runs: list[Path], out: Path | None = None, **options: Any) -> int:
    """The exit code is 1 if a notebook stopped early."""
    from datedrift_core.report.publishing import publish

    published = publish(runs, out, **options)
    _warn(published.notes)
    print(published)
    return 1 if published.failures else 0


def _warn(notes: Iterable[str], label: str = "Warning: ") -> None:
    for note in notes:
        log.warning(f"{label}{note}")
