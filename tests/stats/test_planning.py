from itertools import combinations

import numpy as np
import pytest
import sacrebleu
from rank_cases import translations
from simulate import simulate_cells

from datedrift_core.analysis.leaderboard.planning import (
    expected_range,
    expected_ranges,
    item_points,
    items_needed,
    settle,
)
from datedrift_core.analysis.paired import shared_panels
from datedrift_core.errors import InputError


def test_fewer_days_give_the_mean_range_of_all_subsets():
    grid = np.random.default_rng(0).normal(size=(5, 8))
    exact = [np.mean([np.ptp(days) for days in combinations(grid.mean(axis=0), size)]) for size in (1, 2, 5, 8)]
    assert expected_range(grid, [1, 2, 5, 8], 5) == pytest.approx(exact)


def test_fewer_items_give_the_mean_range_of_their_subsets():
    grid = np.random.default_rng(0).normal(size=(8, 6))
    exact = np.mean([np.ptp(np.mean(items, axis=0)) for items in combinations(grid, 3)])
    assert expected_range(grid, [6], 3, draws=4000)[0] == pytest.approx(exact, rel=0.02)


def test_more_days_grow_as_the_control_chart_constant_d2():
    five, ten = expected_range(np.random.default_rng(0).normal(size=(4, 5)), [5, 10], 4)
    assert ten / five == pytest.approx(3.078 / 2.326, rel=1e-3)


def test_more_items_leave_a_shared_shift_as_it_is():
    assert expected_range(np.arange(4)[:, None] + np.array([0, 1, 3.0]), [3], 4000)[0] == pytest.approx(3)


def test_extrapolations_are_labelled_and_need_evidence():
    sizes = {"days": [4, 366], "items": [20, 5000]}
    found = expected_ranges(simulate_cells(items=300), **sizes)
    assert len(found) == 2 * 3 * 3
    assert (found["extrapolated"] == ((found["days"] == 366) | (found["items"] == 5000))).all()
    assert expected_ranges(simulate_cells(items=25), **sizes)["items"].max() == 25
    assert not expected_ranges(simulate_cells(items=300, days=3), **sizes)["extrapolated"].any()


def test_without_a_date_effect_the_textbook_sample_size_holds():
    differences = np.repeat(np.random.default_rng(0).choice([-100.0, 0, 0, 100], (500, 1)), 6, axis=1)
    textbook = ((1.95996 + 0.84162) * differences[:, 0].std(ddof=1) / 2) ** 2
    assert items_needed(differences, gap=2, days=1) == pytest.approx(textbook, abs=1)


def test_no_number_of_items_beats_a_daily_shift_but_days_do():
    differences = np.random.default_rng(0).normal(0, 30, (200, 1)) + np.tile([-1.0, 1.0], 10)
    assert items_needed(differences, gap=1, days=1) == np.inf
    assert items_needed(differences, gap=1, days=100) < items_needed(differences, gap=1, days=10) < np.inf


def test_segments_points_predict_the_bleu_of_a_subset():
    cells = translations(segments=60, days=2)
    points = item_points(shared_panels(cells)[0])[0, :, 0]
    for size in (60, 40):
        texts = cells.head(size)
        bleu = sacrebleu.corpus_bleu(list(texts["output"]), [list(texts["answer"])]).score
        assert points[:size].mean() == pytest.approx(bleu, abs=0.1)


def test_a_gap_must_be_positive():
    with pytest.raises(InputError, match="gap must be above 0"):
        settle(simulate_cells(), gap=0)
