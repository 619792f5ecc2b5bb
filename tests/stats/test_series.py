from simulate import simulate_cells

from datedrift_core.analysis.selection import date_series


def test_the_series_is_the_dated_reference():
    cells = simulate_cells(items=6, days=3, wording=["z", "a"], date_via=["none", "user"], placebo=[False, True])
    series = date_series(cells)
    assert len(series) == 2 * 6 * 3
    assert series[["wording", "date_via", "placebo"]].drop_duplicates().to_numpy().tolist() == [["z", "user", False]]
    assert len(date_series(cells, ["date_via"])) == 2 * len(series)


def test_a_sampled_item_keeps_its_own_first_setting():
    cells = simulate_cells(models=["m"], items=2, days=3, wording=["a", "b", "c"])
    series = date_series(cells[(cells["item"] == "q0") | (cells["wording"] != "a")])
    assert series.groupby("item")["wording"].agg("".join).to_dict() == {"q0": "aaa", "q1": "bbb"}


def test_an_unfinished_day_never_meets_other_items():
    cells = simulate_cells(models=["m"], items=10, days=4)
    assert date_series(cells.iloc[:32]).groupby("date", observed=True).size().tolist() == [10] * 3
    assert date_series(cells.iloc[:39]).groupby("date", observed=True).size().tolist() == [9] * 4
    assert date_series(cells.iloc[:12]).groupby("date", observed=True).size().tolist() == [2] * 2
