"""`datedrift doctor`"""

import argparse
import json
from pathlib import Path

from datedrift_core.doctor import examine
from datedrift_core.engines import DTYPES, ENGINES
from datedrift_core.errors import InputError
from datedrift_core.study.factors import full_dtype_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a Hub id or folder to check with; by default a small random model")
    parser.add_argument("--engine", choices=list(ENGINES), help="the engine to check; by default each that is usable")
    parser.add_argument("--dtype", default="auto", type=full_dtype_name, choices=["auto", *DTYPES])
    parser.add_argument("--device", default="auto", help="cpu, mps, cuda or cuda:N")
    parser.add_argument("--tensor-parallel", type=int, default=1, metavar="N", help="check vLLM on this many GPUs")
    parser.add_argument("--trust-remote-code", action="store_true", help="let the model run code of its own")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="say which benchmarks this folder holds")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(args: argparse.Namespace) -> int:
    if args.tensor_parallel < 1:
        raise InputError("--tensor-parallel is a number of GPUs: 1 or more.")
    settings = {name: getattr(args, name) for name in ("dtype", "device", "tensor_parallel", "trust_remote_code")}
    failed = False
    for found in examine(args.model, args.engine, settings, args.data_dir):
        row = {"name": found.name, "status": found.status, "detail": found.detail, **found.figures}
        print(json.dumps(row) if args.json else f"{found.status:<8} {found.name:<20} {found.detail}", flush=True)
        failed |= found.status == "failed"
    return int(failed)
