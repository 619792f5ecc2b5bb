"""`datedrift pin`: fix or remove a chat template's date."""

import argparse
import sys

from datedrift_core.cli.audit import TARGET_HELP, add_template_flags, read_variables
from datedrift_core.prompts.fix import Pin


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=TARGET_HELP)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--date", help="the day that the template will always state, such as 2024-03-05")
    action.add_argument("--remove", action="store_true", help="take the date out")
    parser.add_argument("--out", metavar="FOLDER", help="write a tokenizer folder, in place of printing the template")
    parser.add_argument("--model", metavar="ID", help="for a template's file: the model whose tokenizer goes with it")
    parser.add_argument("--name", help='which of several named templates (default: "default")')
    add_template_flags(parser)


def run(args: argparse.Namespace) -> int:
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
    return 0
