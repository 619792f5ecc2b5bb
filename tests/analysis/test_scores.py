import numpy as np
import pandas as pd
import pytest
import sacrebleu
from report_runs import WORDS, generated
from simulate import simulate_cells

from datedrift_core.analysis.date_effect.ranges import no_date_scores
from datedrift_core.analysis.scores import daily_ece, daily_scores, unit_scores
from datedrift_core.analysis.selection import dated_cells, paired_arms


def test_a_daily_score_uses_the_reference_level_and_no_control():
    factors = {"placebo": [False, True], "date_via": ["none", "system"], "wording": ["plain", "expert"]}
    cells = simulate_cells(models=["a"], tasks=["quiz", "calendar"], days=3, **factors)
    plain = cells[(cells["task"] == "quiz") & ~cells["placebo"].astype(bool) & (cells["wording"] == "plain")]
    expected = 100 * plain.groupby(["date_via", "date"])["score"].mean()
    series = dated_cells(cells)
    assert list(daily_scores(series)["score"]) == pytest.approx(list(expected["system"]))
    assert list(no_date_scores(cells, series)["no_date"]) == pytest.approx([expected["none"].iloc[0]])


def test_a_run_with_only_the_no_date_control_has_no_daily_scores():
    assert daily_scores(dated_cells(simulate_cells(days=3, date_via=["none"]))).empty


def test_an_unfinished_control_gives_no_score():
    cells = simulate_cells(models=["a"], days=3, date_via=["auto", "none"], shots=[0, 5])
    cells = cells[~((cells["date_via"] == "none") & (cells["item"] == "q7") & (cells["shots"] == 0))]
    assert no_date_scores(cells, dated_cells(cells)).empty


def test_holes_do_not_pass_for_a_date_effect():
    cells = simulate_cells(models=["a"], days=5, date_sd=0)
    wrong_on_one_day = cells[(cells["date"] == "2024-01-01") & (cells["score"] == 0)].index[:5]
    daily = daily_scores(dated_cells(cells.drop(wrong_on_one_day)))
    assert daily["score"].nunique() == 1
    assert set(daily["items"]) == {55}


def test_arms_are_compared_on_the_same_days_and_items():
    cells = simulate_cells(models=["a"], days=4, reasoning=["direct", "cot"])
    late = (cells["reasoning"] == "cot") & ((cells["date"] == "2024-12-31") | (cells["item"] == "q0"))
    daily = daily_scores(paired_arms(cells[~late], "reasoning"), ["reasoning"])
    assert daily.groupby("reasoning").size().to_dict() == {"direct": 3, "cot": 3}
    assert set(daily["items"]) == {59}


def test_translation_gets_sacrebleus_corpus_scores_beside_other_tasks():
    text = generated("translation", "en_de", models=["a"], items=9, days=2)
    scores = unit_scores(pd.concat([simulate_cells(models=["a"], days=2), text]), ["task", "date"])
    assert scores.groupby("task")["metric"].first().to_dict() == {"en_de": "BLEU", "quiz": "accuracy"}
    for row in scores[scores["task"] == "en_de"].itertuples():
        outputs, references = list(text.loc[text["date"] == row.date, "output"]), [[" ".join(WORDS)] * 9]
        assert row.score == pytest.approx(sacrebleu.corpus_bleu(outputs, references).score)
        assert row.chrf == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)


def test_ece_by_hand_with_confidences_on_the_edges():
    cells = simulate_cells(models=["a"], items=5, days=1)
    cells = cells.assign(confidence=[0.3, 0.25, 0.31, 1.0, 0.95], score=[1.0, 0, 0, 0, 1])
    # (0.2, 0.3] holds the first two, (0.3, 0.4] the third, (0.9, 1] the rest.
    assert daily_ece(cells)["score"].item() == pytest.approx(100 * (0.45 + 0.31 + 0.95) / 5)


def test_ece_equals_a_plain_loop():
    cells = simulate_cells(items=200, days=2)
    for row in daily_ece(cells).itertuples():
        day = cells[(cells["model"] == row.model) & (cells["date"] == row.date)]
        bins = [day[(day["confidence"] > low) & (day["confidence"] <= low + 0.1)] for low in np.arange(10) / 10]
        gaps = [len(b) / 200 * abs(b["score"].mean() - b["confidence"].mean()) for b in bins if len(b)]
        assert row.score == pytest.approx(100 * sum(gaps))
