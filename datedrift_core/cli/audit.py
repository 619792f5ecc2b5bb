"""`datedrift audit`: say whether chat templates or servers put a date in the prompt."""

import argparse
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from datedrift_core import prompts
from datedrift_core.errors import InputError
from datedrift_core.prompts import Audit, audit_each

TARGET_HELP = "a model id, a model's folder, a .jinja file, a tokenizer_config.json or a GGUF file"
_MEANINGS = {
    "clock": "the prompt changes with the day on which it is rendered",
    "fixed": 'the prompt states a constant "today"',
    "none": "the prompt holds no current date",
    "unknown": "the server does not show its prompt, and its model did not state today's date",
}


def is_url(target: object) -> bool:
    return isinstance(target, str) and bool(re.match(r"[a-zA-Z][\w+.-]*://|(localhost|127\.0\.0\.1):\d", target))


def audit(
    target: str | Path,
    *,
    revision: str | None = None,
    variables: Mapping[str, Any] | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
) -> Audit:
    """Audit a model id, a folder or a file (of several named templates, the worst), or `model` at an API's URL."""
    if is_url(target):
        # Here, so that the audit of a template does not load the client.
        from datedrift_core.engines.http.auditing import audit_server

        return audit_server(str(target), model, api_key_env)
    return prompts.audit(target, revision=revision, variables=variables)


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
    parser.add_argument("targets", nargs="+", metavar="TARGET", help=f"an API's URL, or {TARGET_HELP}")
    parser.add_argument("--model", metavar="NAME", help="for a URL: the model, as the server calls it")
    parser.add_argument("--api-key-env", metavar="NAME", help="for a URL: the environment variable that holds the key")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    parser.add_argument("--check", action="store_true", help="exit 1 if any target reads the clock")
    add_template_flags(parser)


def run(args: argparse.Namespace) -> int:
    variables, code = read_variables(args.var), 0
    for target in args.targets:
        try:
            if is_url(target):
                results = [audit(target, model=args.model, api_key_env=args.api_key_env)]
            else:
                results = audit_each(target, revision=args.revision, variables=variables)
        except (InputError, OSError) as error:
            print(f"datedrift: {error}", file=sys.stderr)
            code = 2
            continue
        for result in results:
            print(json.dumps(asdict(result)) if args.json else _describe(result), flush=True)
            code = max(code, int(args.check and result.date == "clock"))
    return code


def _describe(result: Audit) -> str:
    part = getattr(result, "model", result.template)
    name = result.target if part in ("default", None) else f"{result.target} ({part})"
    fix = f"datedrift pin {result.target} --remove (or --date DATE)"
    if is_url(result.target):
        fix = "serve a template from `datedrift pin`; if the server is not yours, report the date with each score"
    dated = [case for case, verdict in result.cases.items() if verdict == result.date]
    others = [case for case, verdict in result.cases.items() if verdict not in (result.date, "refused")]
    rows = [
        ("line", result.line),
        ("format", result.format),
        ("variable", result.variable),
        ("only with", ", ".join(dated)) if len(dated) < len(others) else ("not with", ", ".join(others)),
        *(("evidence", each) for each in getattr(result, "evidence", ())),
        *(("note", note) for note in result.notes),
        ("fix", "clock" in (result.date, result.llama_cpp) and fix),
    ]
    # A template's own words could hold control codes for the terminal.
    details = [f"  {label:<10}{text if text.isprintable() else repr(text)}" for label, text in rows if text]
    return "\n".join([f"{name}: {result.date} ({_MEANINGS[result.date]})", *details])
