"""`datedrift prompts STUDY`"""

import argparse
import json

from datedrift_core.cli.study_flags import add_study_flags, read_study
from datedrift_core.sweep.plan import Plan

configure = add_study_flags


def run(args: argparse.Namespace) -> int:
    for row in Plan(read_study(args)).prompts():
        print(json.dumps(row))
    return 0
