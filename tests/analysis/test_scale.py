import pandas as pd
from simulate import simulate_cells

import datedrift_core as dd
from datedrift_core.store import write_run


def test_a_model_that_always_gets_a_judges_lowest_mark_is_not_read_as_always_right(tmp_path):
    rows = [
        (model, "essay", f"q{item}", f"2024-0{month}-01", 1 if model == "poor" else 2 + (item + month) % 4)
        for model in ("poor", "good")
        for item in range(6)
        for month in (1, 2, 3)
    ]
    cells = pd.DataFrame(rows, columns=["model", "task", "item", "date", "score"]).assign(kind="other")
    table = dd.date_effect(dd.load_run(write_run(tmp_path, cells, name="judged"))).table.set_index("model")
    assert (table.loc["poor", "metric"], table.loc["poor", "mean"]) == ("mean score", 1)


def test_a_control_that_always_gets_a_judges_lowest_mark_keeps_its_score(tmp_path):
    cells = simulate_cells(models=["m"], items=6, days=2, date_via=["auto", "none"]).assign(kind="other")
    cells["score"] = (2 + cells["score"]).mask(cells["date_via"] == "none", 1)
    assert dd.date_effect(dd.load_run(write_run(tmp_path, cells, name="judged"))).ranges["no_date"].item() == 1


def test_two_days_give_no_limit_beyond_what_an_accuracy_can_vary(tmp_path):
    cells = simulate_cells(models=["m"], items=4, days=2)
    cells["score"] = (cells["date"] == cells["date"].iloc[0]) * (cells["item"] == cells["item"].iloc[0]) * 1.0
    assert dd.date_effect(dd.load_run(write_run(tmp_path, cells, name="two"))).table["high"].item() == 50
