"""A quick version of benchmarks/coverage.py. The bounds allow for the smaller number of data sets."""

import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


@pytest.mark.parametrize(("scenario", "items", "sets"), [("date_alone", 1172, 20), ("crossed", 300, 10)])
def test_intervals_cover_and_are_informative(scenario, items, sets):
    table, rejects = BENCHMARK["simulate"](items, sets, scenarios=[BENCHMARK[scenario]])
    assert table["coverage"].mean() >= 0.92
    assert table["coverage"].min() >= 0.8
    assert table["high"].median() < 5
    assert rejects.get("no shift", 0) <= 0.15


@pytest.mark.slow
def test_every_interval_and_the_test_meet_their_bar():
    table, rejects = BENCHMARK["simulate"](1172, 500)
    assert table["coverage"].min() >= BENCHMARK["COVERAGE"]
    assert rejects["no shift"] <= BENCHMARK["SIZE"]
