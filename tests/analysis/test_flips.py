import pandas as pd
import pytest
from report_runs import generated
from simulate import simulate_cells

from datedrift_core.analysis.date_effect.flips import common_start, diverging_answers, flipping_items, item_flips


def listed(gated=False):
    return pd.DataFrame({"task": "sums", "item": ["q0", "q1"], "question": ["One?", "Two?"], "gated": gated})


def test_a_flip_is_an_answer_other_than_the_commonest():
    cells = simulate_cells(models=["a"], items=4, days=3).sort_values(["item", "date"])
    cells["prediction"] = pd.Series([*"AAA", *"BCB", *"ABC", "B", None, "B"], index=cells.index, dtype="str")
    cells["score"] = (cells["prediction"] == "A") * 1.0
    flips = item_flips(cells).set_index("item")
    assert flips["other_days"].to_dict() == {"q0": 0, "q1": 1, "q2": 2, "q3": 1}
    assert list(flips.index[flips["changes_score"]]) == ["q2"]
    assert flips.loc["q1", "confidence"] == pytest.approx(cells.loc[cells["item"] == "q1", "confidence"].mean())


@pytest.fixture
def sums():
    cells = generated("number", "sums", models=["a"], items=2, days=2).sort_values(["item", "date"])
    outputs = ["Add 2. It is 125, so 125", "Add 2. It is 120 in all", "Seven: 7", "It is 7"]
    return cells.assign(output=outputs, prediction=["125", "120", "7", "7"], score=[0.0, 1, 1, 1])


def test_two_days_part_where_their_text_does(sums):
    [pair] = diverging_answers(sums, listed()).to_dict("records")
    assert (pair["question"], pair["shared"]) == ("One?", "Add 2. It is ")
    assert (pair["first_date"], pair["first_verdict"], pair["first"]) == ("2024-12-31", "right", "120 in all")
    assert (pair["second_date"], pair["second_verdict"], pair["second"]) == ("2024-01-01", "wrong", "125, so 125")


def test_a_gated_task_shows_neither_question_nor_answer(sums):
    assert diverging_answers(sums, listed(gated=True)).empty
    assert flipping_items(item_flips(sums), listed(gated=True))["question"].isna().all()


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ("a cat", "a car", "a "),
        ("so 12", "so 125", "so "),
        ("so 12.", "so 12!", "so 12"),
        ("x", "y", ""),
        ("", "y", ""),
    ],
)
def test_common_start(first, second, shared):
    assert common_start(first, second) == shared
