"""Programs written against a release keep working. The files beside this one come from it: never edit them."""

import inspect
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parent
#: Each line: a name that the release's notebooks, manual or packages offered, then its arguments.
NAMES = [line.split() for line in (HERE / "names.txt").read_text().splitlines()]


@pytest.mark.parametrize("line", NAMES, ids=[line[0] for line in NAMES])
def test_a_released_name_imports_and_takes_its_arguments(line):
    path, *arguments = line
    module, _, name = f"datedrift_core.{path}".rpartition(".")
    found = getattr(import_module(module), name)
    if arguments:
        assert [name for name in inspect.signature(found).parameters if name in arguments] == arguments
