from itertools import combinations

import numpy as np
import pytest
from simulate import simulate_cells

from datedrift_core.analysis.leaderboard import Leaderboard
from datedrift_core.analysis.leaderboard.planning import expected_range, expected_ranges
from datedrift_core.errors import InputError


def test_fewer_days_give_the_mean_range_of_all_subsets():
    grid = np.random.default_rng(0).normal(size=(5, 8))
    exact = [np.mean([np.ptp(days) for days in combinations(grid.mean(axis=0), size)]) for size in (1, 2, 5, 8)]
    assert expected_range(grid, [1, 2, 5, 8], 5) == pytest.approx(exact)


def test_fewer_items_give_the_mean_range_of_their_subsets():
    grid = np.random.default_rng(0).normal(size=(8, 6))
    exact = np.mean([np.ptp(np.mean(items, axis=0)) for items in combinations(grid, 3)])
    assert expected_range(grid, [6], 3)[0] == pytest.approx(exact, rel=0.02)


def test_more_days_grow_as_the_control_chart_constant_d2():
    five, ten = expected_range(np.random.default_rng(0).normal(size=(4, 5)), [5, 10], 4)
    assert ten / five == pytest.approx(3.078 / 2.326, rel=1e-3)


def with_scores(grid):
    """Alpha's scores, from an item × day grid of points, against a model that always scores 50."""
    cells = simulate_cells(items=len(grid), days=grid.shape[1])
    points = 50 + grid[cells["item"].cat.codes, cells["date"].cat.codes] * (cells["model"] == "alpha")
    return cells.assign(score=points / 100)


def test_more_items_leave_a_shared_shift_as_it_is():
    found = expected_ranges(with_scores(np.arange(40)[:, None] + np.array([0, 1, 3.0, 2, 2, 1])), items=[4000])
    assert found.loc[1, ["range", "if_churn", "if_shift"]].tolist() == pytest.approx([3, 0.3, 3])


def test_extrapolations_are_labelled_and_need_evidence():
    sizes = {"days": [4, 366], "items": [20, 5000]}
    found = expected_ranges(simulate_cells(items=300), **sizes).dropna(subset="range")
    assert len(found) == 2 * 3 * 3
    assert (found["extrapolated"] == ((found["days"] == 366) | (found["items"] == 5000))).all()
    for small in (simulate_cells(items=25), simulate_cells(items=300, days=3)):
        assert not expected_ranges(small, **sizes).dropna(subset="range")["extrapolated"].any()


def test_without_a_date_effect_the_textbook_sample_size_holds():
    differences = np.repeat(np.random.default_rng(0).choice([-50.0, 0, 0, 50], (500, 1)), 6, axis=1)
    textbook = ((1.95996 + 0.84162) * differences[:, 0].std(ddof=1) / 2) ** 2
    sizes = Leaderboard(with_scores(differences)).study_sizes(gap=2).table
    assert sizes["items_needed"].tolist() == pytest.approx([textbook] * 3, abs=1)


def test_no_number_of_items_beats_a_daily_shift_but_days_do():
    differences = np.random.default_rng(0).uniform(-40, 40, (200, 1)) + np.tile([-1.0, 1.0], 10)
    sizes = Leaderboard(with_scores(differences)).study_sizes(gap=1, days=[1, 20, 100])
    one, some, many = sizes.table["items_needed"]
    assert many < some < one == np.inf
    assert "too large for any number of items" in sizes.text
    assert sizes.table["settings_needed"][0] == np.ceil(differences.mean(axis=0).var(ddof=1) * 2.8016**2)


def test_two_items_that_flip_together_do_not_rule_out_any_number_of_items():
    differences = np.zeros((40, 120))
    differences[:2, ::2] = 50
    sizes = Leaderboard(with_scores(differences)).study_sizes(gap=1, days=[1])
    assert np.isnan(sizes.table["items_needed"][0])
    assert "at least" in sizes.text


def test_a_gap_must_be_positive():
    with pytest.raises(InputError, match="gap must be above 0"):
        Leaderboard(simulate_cells()).study_sizes(gap=0)
