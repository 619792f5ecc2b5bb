"""`datedrift variance TABLE --response COL --random COL…`"""

import argparse
import json
import math
from pathlib import Path

from datedrift_core.analysis.mixed_models import Decomposition, decompose
from datedrift_core.analysis.mixed_models.source import read_columns
from datedrift_core.errors import InputError, log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="CSV, TSV, JSON Lines, Parquet or xlsx")
    parser.add_argument("--response", required=True, metavar="COL", help="the column of numbers to explain")
    parser.add_argument(
        "--random", required=True, action="extend", nargs="+", metavar="COL", help="a factor; repeat for each one"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    table = read_columns(args.table, args.response, args.random)
    try:
        result = decompose(table, args.response, args.random)
    except InputError as error:
        raise InputError(f"{args.table}: {error}") from None
    if args.json:
        print(json.dumps(_as_json(result)))
    else:
        print(f"{args.response}: {result.rows:,} rows, {result.method}; low to high is the variance's 95% interval")
        shown = result.table.drop(columns="unclipped")
        share = {"share": "{:.1%}".format}
        print(shown.to_string(index=False, float_format="{:.6g}".format, formatters=share, na_rep="-"))
    for note in result.notes:
        log.warning(note)
    return 0


def _as_json(result: Decomposition) -> dict[str, object]:
    rows = list(result.table.itertuples())
    return {
        "components": result.components,
        "intervals": {row.term: None if math.isnan(row.low) else [row.low, row.high] for row in rows},
        "unclipped": {row.term: row.unclipped for row in rows},
        "levels": {row.term: row.levels for row in rows},
        "confounded": result.confounded,
        "rows": result.rows,
        "method": result.method,
        "converged": result.converged,
        "notes": result.notes,
    }
