"""Every row of the table of moved names leads somewhere."""

from importlib import import_module

import datedrift_core as dd
from datedrift_core.moved import MOVED


def test_every_old_module_and_name_imports():
    for old, new in MOVED.items():
        module, _, name = old.partition(":")
        found = import_module(f"datedrift_core.{module}")
        if name:
            assert getattr(found, name) is not None
        else:
            for home in new.split():
                import_module(f"datedrift_core.{home}")


def test_a_function_that_left_its_module_is_the_same_function():
    from datedrift_core.prompts.pinning import pin
    from datedrift_core.stats.variance.table import decompose

    assert (pin, decompose) == (dd.pin, dd.decompose)
