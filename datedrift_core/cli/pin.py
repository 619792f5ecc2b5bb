"""`datedrift pin`: print a chat template with its date fixed or gone."""

import argparse
import sys

from datedrift_core.cli.audit import TARGET_HELP, add_template_flags, read_variables
from datedrift_core.prompts import pin

_USAGE = """\
Proved by rendering: the prompt is the same under every clock tried. Save standard output as pinned.jinja, then:
  transformers            tokenizer.chat_template = open("pinned.jinja", encoding="utf-8").read()
  vLLM                    vllm serve MODEL --chat-template pinned.jinja
  llama.cpp               llama-server -m MODEL.gguf --jinja --chat-template-file pinned.jinja
  lm-evaluation-harness   set it as for transformers, call tokenizer.save_pretrained("pinned"), and run
                          lm_eval --model_args pretrained=MODEL,tokenizer=pinned --apply_chat_template"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=TARGET_HELP)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--date", help="the day that the template will always state, such as 2024-03-05")
    action.add_argument("--remove", action="store_true", help="take the date out")
    parser.add_argument("--name", help='which of several named templates (default: "default")')
    add_template_flags(parser)


def run(args: argparse.Namespace) -> int:
    variables = read_variables(args.var)
    source = pin(
        args.target, args.date, remove=args.remove, name=args.name, revision=args.revision, variables=variables
    )
    # As bytes: a changed encoding or line ending, or one more line break, could change the prompt.
    sys.stdout.buffer.write(source.encode())
    sys.stdout.buffer.flush()
    print(("" if source.endswith("\n") or not sys.stdout.isatty() else "\n") + _USAGE, file=sys.stderr)
    return 0
