from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from rank_cases import with_calendar
from simulate import simulate_cells

from datedrift_core.analysis.remedies.charts import trade_offs
from datedrift_core.analysis.remedies.options import compare_options, recommend, usefulness
from datedrift_core.analysis.remedies.text import advice, stability


def choose(cells):
    return recommend(cells, compare_options(cells), usefulness(cells))


def test_options_match_plain_daily_means():
    cells = with_calendar({"auto": 0.9, "none": 0, "user": 0.9}, models=["alpha"], shots=[0, 5])
    options = compare_options(cells, average_over=4).set_index("option")
    daily = 100 * cells[cells["task"] == "quiz"].pivot_table("score", "date", ["date_via", "shots"])
    arms = {"date in the template": ("auto", 0), "date after the question": ("user", 0), "5 shots": ("auto", 5)}
    own = daily["auto", 0]
    assert set(options["task"]) == {"quiz"}
    for option, arm in {**arms, "no date": ("none", 0)}.items():
        expected = [daily[arm].mean(), daily[arm].mean() - own.mean(), daily[arm].std(), daily[arm].std() / own.std()]
        assert options.loc[option, ["score", "change", "sd", "ratio"]].tolist() == pytest.approx(expected, abs=1e-6)
    assert options.loc[["pinned date", "mean of 4 dates"], "sd"].tolist() == pytest.approx([0, own.std() / 2])


def test_a_pinned_date_is_graded_on_the_other_days():
    cells = with_calendar({"auto": 1.0, "none": 0}, models=["alpha"])
    useful = usefulness(cells).set_index("option")
    answers = cells.query("task == 'calendar' and date_via == 'auto'").pivot(
        index="date", columns="item", values="answer"
    )
    stale = np.mean([pinned == today for pinned, today in permutations(answers.to_numpy(), 2)])
    assert useful.loc["pinned date", "useful"] == pytest.approx(100 * stale)
    assert useful["helps"].to_dict() == {"date in the template": True, "pinned date": False, "no date": False}


def test_the_date_is_removed_unless_that_hurts():
    cells = simulate_cells(date_via=["auto", "none"], items=200)
    cells.loc[(cells["model"] == "beta") & (cells["date_via"] == "none"), "score"] = 0.0
    assert choose(cells)["action"].tolist() == ["remove", "pin"]


def test_all_models_are_pinned_to_one_typical_day():
    cells = simulate_cells(days=3)
    right = cells["item"].cat.codes < np.array([10, 50, 31])[cells["date"].cat.codes]
    assert (
        choose(cells.assign(score=right * 1.0))[["action", "date"]].to_numpy().tolist() == [["pin", "2024-12-31"]] * 2
    )


@pytest.mark.parametrize(
    ("knows", "channel"),
    [
        ({"auto": 0.9, "tool": 0.3}, "date in the template"),
        ({"auto": 0.9, "tool": 0.95}, "date tool on offer"),
        ({"auto": 0.0, "tool": 0.0}, ""),
    ],
)
def test_a_steady_tool_is_recommended_only_if_it_is_as_useful(knows, channel):
    cells = with_calendar(knows, models=["alpha"], items=200)
    quiz = cells["task"] == "quiz"
    first_day = cells[quiz & (cells["date_via"] == "auto")].groupby("item")["score"].first()
    uncalled = quiz & (cells["date_via"] == "tool")
    cells.loc[uncalled, "score"] = first_day[cells.loc[uncalled, "item"]].to_numpy()
    assert choose(cells)["channel"].tolist() == [channel]


def test_the_advice_to_remove_the_date_says_what_loss_is_not_ruled_out():
    cells = simulate_cells(["alpha"], items=20, days=3, date_via=["auto", "none"])
    low = compare_options(cells).set_index("option").loc["no date", "change_low"]
    assert f"cannot rule out a loss of up to {-low:.2f} points" in advice(choose(cells))[0]


def test_an_unfinished_option_is_set_beside_the_same_days_of_the_reference():
    cells = simulate_cells(["alpha"], items=10, days=3, date_via=["auto", "user"])
    last = cells["date"].cat.codes == 2
    cells = cells.assign(score=1.0 * (cells["item"].cat.codes < 4 + last))[~last | (cells["date_via"] == "auto")]
    assert stability(compare_options(cells))[1] == (
        "With the date after the question it is 0.00 points. "
        "That is on only 2 days and 10 items, where the date in the system prompt gives 0.00."
    )


@pytest.mark.parametrize(
    ("channel", "opening"), [("template", "The chat template of alpha adds"), ("system", "If the")]
)
def test_the_advice_is_definite_where_the_template_adds_the_date(channel, opening):
    assert advice(choose(simulate_cells(["alpha"], items=10, days=2).assign(channel=channel)))[0].startswith(opening)


def test_pinning_is_not_offered_for_a_providers_date():
    cells = with_calendar({"auto": 0.9}, models=["alpha"]).assign(channel="provider")
    options, useful = compare_options(cells), usefulness(cells)
    assert "pinned date" not in {*options["option"], *useful["option"]}
    assert "cannot be pinned" in stability(options)[0]
    assert trade_offs(options, useful).title.text == ["The options compared"]


def test_a_providers_days_do_not_choose_the_day_to_pin():
    local = simulate_cells(["alpha"], items=10, days=3)
    hosted = simulate_cells(["beta", "gamma"], items=10, days=3).assign(channel="provider")
    hosted["date"] = hosted["date"].astype(str).str.replace("2024", "2026")
    assert choose(pd.concat([local, hosted], ignore_index=True))["date"][0] == choose(local)["date"][0]
