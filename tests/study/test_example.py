"""The example's study files ask for the cells that its run folders hold."""

import json

import pandas as pd
import pytest

from datedrift_core import load_study
from datedrift_core.bundle import bundled
from datedrift_core.sweep.plan import Plan

FILES = sorted(bundled("outputs/example").glob("*.yaml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_file_is_the_study_that_was_run(path):
    stored = json.loads((path.with_suffix("") / "manifest.json").read_text())["study"]
    if path.stem in ("crossed", "one-at-a-time"):  # their files spell out the date line that their wordings implied
        stored["system"] = "Current date: {date}."
    assert load_study(path) == load_study(stored)


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_file_asks_for_the_stored_cells(path, data_dir):
    """A cell's key covers its rendered prompt, so this needs the models' templates from the Hub."""
    stored = pd.read_parquet(path.with_suffix("") / "parts", columns=["setting_key", "item_key"])
    plan = Plan(load_study(path, data_dir=data_dir))
    settings = [setting for model in plan.models for setting in plan.settings(model)]
    asked = {(setting.key, key) for setting in settings for key in setting.asked.keys}
    assert asked <= set(zip(stored["setting_key"], stored["item_key"], strict=True))
    assert len(asked) == plan.cells
