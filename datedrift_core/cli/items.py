"""`datedrift items`: show how a source of questions was read."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, log
from datedrift_core.tasks.benchmarks.calendar import REFERENCE_DAY
from datedrift_core.tasks.item import ItemSet
from datedrift_core.tasks.kinds import KINDS
from datedrift_core.tasks.sources import load_items


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    """The positional SOURCE, and the flags that say how to read it."""
    parser.add_argument("source", metavar="SOURCE", help="a benchmark's name, a file or a folder")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="read benchmarks from here, not from the Hub")
    parser.add_argument("--kind", choices=list(KINDS), help="the kind of task, where the columns do not tell")
    parser.add_argument(
        "--columns", action="append", default=[], metavar="PART=COLUMN",
        help="such as question=Frage or options=W,X,Y,Z; repeat it for each part",
    )  # fmt: skip
    parser.add_argument("--answer-base", type=int, choices=(0, 1), help="the index of the first option")
    parser.add_argument("--languages", metavar="PAIR", help="the direction of a translation, such as en-de")
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns; without one they are the question, any options, and the answer",
    )  # fmt: skip
    parser.add_argument("--date", help=f"the day on which `calendar` is answered (default: {REFERENCE_DAY})")


configure = add_source_flags


def read_source(args: argparse.Namespace) -> ItemSet:
    settings = {name: getattr(args, name) for name in ("data_dir", "kind", "answer_base", "languages", "header")}
    found = load_items(args.source, columns=dict(map(_column, args.columns)), **settings)
    day = parse_date(args.date) if args.date else REFERENCE_DAY
    if found.answer_on is None:
        return found
    if not args.date:
        log.warning("These are the answers on %s; --date chooses another day.", day)
    return replace(found, items=tuple(replace(item, answer=found.answer_on(item, day)) for item in found.items))


def _column(flag: str) -> tuple[str, list[str]]:
    part, equals, names = flag.partition("=")
    if not equals:
        raise InputError(f'--columns "{flag}" has no "=". Write it as PART=COLUMN, such as question=Frage.')
    return part.strip(), [name.strip() for name in names.split(",")]


def run(args: argparse.Namespace) -> int:
    found = read_source(args)
    for item in found.items:
        shown = {"id": item.id, "question": item.question, "options": item.options, "answer": item.answer}
        print(json.dumps(shown | ({"subject": item.subject} if item.subject else {})))
    log.info(f"{found.name}: {len(found.items)} items of the kind {found.kind}, and {len(found.examples)} examples.")
    return 0
