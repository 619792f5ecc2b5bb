"""Where a sweep runs."""

from typing import Literal

from datedrift_core.study.section import Section


class Executor(Section):
    shorthand = "kind"

    kind: Literal["local"] = "local"
