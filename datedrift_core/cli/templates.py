"""The commands that read a chat template. They load no numerical library."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from datedrift_core.auditing import audit_all, fails_gate
from datedrift_core.cli.flags import command, flag, key_values, repeated, switch
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, log
from datedrift_core.prompts.fix import Pin

_TARGET = "a model id, a model's folder, a .jinja file, a tokenizer_config.json or a GGUF file"
_VARIABLE = "a template variable: text, true or false; write NAME:=JSON for a number, a list or a mapping"
_TEMPLATE_FLAGS = (
    flag("--revision", help="a branch, tag or commit on the Hub"),
    repeated("--var", metavar="NAME=VALUE", help=_VARIABLE),
)


@command(
    flag("targets", nargs="+", metavar="TARGET", help=f"an API's URL, a harness's logs, a Modelfile, or {_TARGET}"),
    flag("--model", metavar="NAME", help="for a URL: the model, as the server calls it"),
    flag("--api-key-env", metavar="NAME", help="for a URL: the environment variable that holds the key"),
    switch("--json", help="one JSON object a line"),
    switch("--check", help="exit 1 if any target reads the clock"),
    switch("--strict", help="as --check, and a verdict of unknown fails too"),
    flag("--expect", metavar="DATE", help='exit 1 unless the prompts state this date, or, with "none", no date'),
    *_TEMPLATE_FLAGS,
)
def audit(args: Namespace) -> int:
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


def _date_or_remove(parser: ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--date", help="the day that the template will always state, such as 2024-03-05")
    action.add_argument("--remove", action="store_true", help="take the date out")


@command(
    flag("target", metavar="TARGET", help=_TARGET),
    _date_or_remove,
    flag("--out", metavar="FOLDER", help="write a tokenizer folder, in place of printing the template"),
    flag("--model", metavar="ID", help="for a template's file: the model whose tokenizer goes with it"),
    flag("--name", help='which of several named templates (default: "default")'),
    *_TEMPLATE_FLAGS,
)
def pin(args: Namespace) -> None:
    request = Pin(args.target, args.name, args.revision, read_variables(args.var), args.model)
    fix = request.fix(request.load(), args.date, args.out)
    if not args.out:
        # As bytes: a changed encoding or line ending, or one more line break, could change the prompt.
        sys.stdout.buffer.write(str(fix.template).encode())
        sys.stdout.buffer.flush()
        print("\n" * sys.stdout.isatty(), end="", file=sys.stderr)
    if fix.recipes:
        print("Proved by rendering: the template gives the same prompt under every clock tried.", file=sys.stderr)
    print(fix.text, file=sys.stdout if args.out else sys.stderr)


def read_variables(pairs: list[str]) -> dict[str, Any]:
    variables = {}
    for key, value in key_values("--var", pairs, "NAME=VALUE").items():
        if not (name := key.removesuffix(":")).isidentifier():
            raise InputError(f'--var "{key}={value}": write it as NAME=VALUE.')
        text = {"true": True, "false": False}.get(value.lower(), value)
        try:
            variables[name] = json.loads(value) if key.endswith(":") else text
        except ValueError as error:
            raise InputError(f'--var "{key}={value}": not valid JSON ({error}). For text, write NAME=VALUE.') from None
    return variables
