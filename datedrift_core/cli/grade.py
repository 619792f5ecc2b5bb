"""`datedrift grade SOURCE OUTPUTS.jsonl`"""

import argparse
import json
from pathlib import Path

from datedrift_core.cli.items import add_source_flags, read_source
from datedrift_core.errors import log
from datedrift_core.tasks.kinds import get_kind
from datedrift_core.tasks.kinds.outputs import read_outputs, totals


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_flags(parser)
    parser.add_argument("outputs", type=Path, metavar="OUTPUTS", help="a table of `item` and `output`")
    parser.add_argument("--unsafe-code", action="store_true", help="run generated code without a sandbox")


def run(args: argparse.Namespace) -> int:
    source = read_source(args)
    items, outputs = read_outputs(args.outputs, source)
    grades = get_kind(source.kind, "cot").grade(items, outputs, unsafe_code=args.unsafe_code)
    for item, grade in zip(items, grades, strict=True):
        found = {} if grade.answer is None else {"prediction": grade.prediction, "answer": grade.answer}
        print(json.dumps({"item": item.id, "score": grade.score, "parsed": grade.parsed, **found}))
    for line in totals(source.kind, grades):
        log.info(line)
    return 0
