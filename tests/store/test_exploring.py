import pytest
from simulate import simulate_cells

from datedrift_core import InputError, load_run
from datedrift_core.store import write_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cells = simulate_cells(models=["<b>", "plain"], items=5, days=4, wording=["none", "expert"])
    cells = cells[(cells["model"] == "<b>") | (cells["wording"] == "none")]
    return load_run(write_run(tmp_path_factory.mktemp("run"), cells, name="simulated"))


def test_the_overview_counts_each_model_apart(run):
    rows = run.overview[["model", "items", "days", "cells", "first", "last", "also varies"]].to_numpy().tolist()
    assert rows == [
        ["<b>", 5, 4, 40, "2024-01-01", "2024-12-31", "wording"],
        ["plain", 5, 4, 20, "2024-01-01", "2024-12-31", ""],
    ]


def test_it_shows_itself_with_names_escaped(run):
    assert "<td>&lt;b&gt;</td>" in run._repr_html_()
    assert "<td>plain</td>" in run.filter(model="plain")._repr_html_()


def test_a_range_of_dates_includes_its_ends(run):
    days = list(run.cells["date"].cat.categories)
    assert list(run.filter(since=days[1], until=days[2]).cells["date"].cat.categories) == days[1:3]
    assert len(run.filter(model="plain", since="1 December 2024").cells) == 5
    assert len(run.filter(until="2024-01-01").cells) == 15
    with pytest.raises(InputError, match="from 2024-01-01 to 2024-12-31"):
        run.filter(since="2025-01-01")
