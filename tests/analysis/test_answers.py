import numpy as np
from report_runs import generated
from simulate import simulate_cells

from datedrift_core.analysis.date_effect.answers import answer_outcomes, bias_warnings, letter_bias


def test_a_model_that_always_says_a_is_flagged_and_a_sound_one_is_not():
    cells = simulate_cells(models=["sound", "stuck"], items=100, days=4)
    cells.loc[cells["model"] == "stuck", "prediction"] = "A"
    cells["score"] = (cells["prediction"] == cells["answer"]) * 1.0
    habits = letter_bias(cells)
    assert habits[["at_chance", "one_letter"]].to_numpy().tolist() == [[False, False], [True, True]]
    [warning] = bias_warnings(habits)
    assert "the same letter for stuck on quiz." in warning
    assert "sound" not in warning


def test_a_task_scored_by_its_options_text_has_no_letter_bias():
    cells = simulate_cells(models=["a"], tasks=["cloze", "quiz"], days=2).assign(prediction="A", score=0.0)
    table = letter_bias(cells.assign(kind=np.where(cells["task"] == "cloze", "text_choice", "choice")))
    assert list(table["top_letter"].notna()) == [False, True]
    lettered, by_text = bias_warnings(table)
    assert ("letter bias" in lettered, "cloze" in lettered) == (True, False)
    assert by_text.startswith("Accuracy is not clearly above chance for a on cloze.")
    assert "letter" not in by_text


def test_repeating_the_items_on_more_days_is_no_evidence_against_chance():
    cells = simulate_cells(models=["a"], items=100, days=50)
    assert letter_bias(cells.assign(score=(cells["item"].cat.codes < 30) * 1.0))["at_chance"].item()
    assert not letter_bias(cells.assign(score=(cells["item"].cat.codes < 35) * 1.0))["at_chance"].item()


def test_one_letter_is_no_habit_where_it_is_always_right():
    cells = simulate_cells(models=["a"], days=2).assign(prediction="A", answer="A", score=1.0)
    assert not letter_bias(cells)["one_letter"].item()


def test_cut_off_and_unparsed_answers_are_not_counted_as_wrong():
    cells = generated("number", "sums", models=["a"], items=7, days=1).assign(
        status=["ok", "ok", "ok", "cut_off", "cut_off", "cut_off", "unparsed"], score=np.array([1.0, 1, 0, 1, 0, 0, 0])
    )
    counts = answer_outcomes(cells).iloc[0].to_dict()
    expected = {"answers": 7, "right": 2, "wrong": 1, "cut_off": 3, "cut_off_right": 1, "unparsed": 1}
    assert {name: counts[name] for name in expected} == expected
    assert answer_outcomes(simulate_cells(days=2)).empty
