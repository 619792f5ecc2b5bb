from simulate import simulate_cells

from datedrift_core.analysis.selection import at_reference, clusters, date_series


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


def test_a_small_sample_at_another_precision_is_not_the_reference():
    cells = simulate_cells(models=["m"], items=20, days=3, dtype=["float32", "bfloat16"])
    assert set(at_reference(cells)["dtype"]) == {"float32"}
    assert set(at_reference(cells.query("dtype == 'bfloat16' or item < 'q4'"))["dtype"]) == {"bfloat16"}


def test_items_cluster_by_subject_only_where_there_are_enough():
    cells = simulate_cells(models=["m"], items=24, days=2)
    assert clusters(cells).nunique() == 24
    number = cells["item"].cat.codes
    assert clusters(cells.assign(subject=(number // 3).astype(str).where(number < 18, ""))).nunique() == 6 + 6
