"""`datedrift audit`: say whether chat templates, servers or logs have a date in the prompt."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from datedrift_core.auditing import audit as audit
from datedrift_core.auditing import audit_all, fails_gate
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, log

TARGET_HELP = "a model id, a model's folder, a .jinja file, a tokenizer_config.json or a GGUF file"


def add_template_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--revision", help="a branch, tag or commit on the Hub")
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a template variable: text, true or false; write NAME:=JSON for a number, a list or a mapping",
    )


def read_variables(pairs: list[str]) -> dict[str, Any]:
    variables = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name.removesuffix(":").isidentifier():
            raise InputError(f'--var "{pair}": write it as NAME=VALUE.')
        try:
            text = {"true": True, "false": False}.get(value.lower(), value)
            variables[name.removesuffix(":")] = json.loads(value) if name.endswith(":") else text
        except ValueError as error:
            raise InputError(f'--var "{pair}": not valid JSON ({error}). For text, write NAME=VALUE.') from None
    return variables


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="+", metavar="TARGET", help=f"an API's URL, a harness's logs, a Modelfile, or {TARGET_HELP}")
    add("--model", metavar="NAME", help="for a URL: the model, as the server calls it")
    add("--api-key-env", metavar="NAME", help="for a URL: the environment variable that holds the key")
    add("--json", action="store_true", help="one JSON object a line")
    add("--check", action="store_true", help="exit 1 if any target reads the clock")
    add("--strict", action="store_true", help="as --check, and a verdict of unknown fails too")
    add("--expect", metavar="DATE", help='exit 1 unless the prompts state this date, or, with "none", no date')
    add_template_flags(parser)


def run(args: argparse.Namespace) -> int:
    variables, code = read_variables(args.var), 0
    expect = args.expect if args.expect in (None, "none") else parse_date(args.expect).isoformat()
    for target in args.targets:
        try:
            results = audit_all(target, args.revision, variables, args.model, args.api_key_env)
        except (InputError, OSError) as error:
            log.error(f"datedrift: {error}")
            results, code = [], 2
        for result in results:
            print(json.dumps(asdict(result)) if args.json else result, flush=True)
            if reason := fails_gate(result, check=args.check, strict=args.strict, expect=expect):
                log.error(f"{result.target} fails the check: {reason}.")
                code = max(code, 1)
    return code
