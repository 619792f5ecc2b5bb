import pandas as pd
from simulate import simulate_cells

from datedrift_core.analysis.leaderboard.ranks import leaderboards
from datedrift_core.analysis.variance.components import run_components
from datedrift_core.analysis.variance.controls import control_ratios
from datedrift_core.analysis.variance.effects import factor_effects
from datedrift_core.analysis.variance.levels import level_means

FULL = simulate_cells(models=["alpha", "beta", "brief"], items=30, days=20, wording=["none", "expert", "helper"])
FEW_DAYS = FULL["date"].cat.codes < 4
IN_BLOCK = FEW_DAYS & (FULL["item"].cat.codes < 12)
BLOCK, YEAR, JOINED = FULL[IN_BLOCK], FULL[FULL["wording"] == "none"], FULL[IN_BLOCK | (FULL["wording"] == "none")]


def alpha(cells):
    return cells[cells["model"] == "alpha"]


def test_a_year_and_a_crossed_block_get_the_fits_that_each_has_alone():
    apart = pd.concat([run_components(alpha(BLOCK)), run_components(alpha(YEAR))], ignore_index=True)
    pd.testing.assert_frame_equal(run_components(alpha(JOINED)), apart)


def test_factors_are_compared_on_the_items_and_dates_that_have_them_all():
    joined, alone = (factor_effects(alpha(cells)) for cells in (JOINED, BLOCK))
    pd.testing.assert_frame_equal(joined, alone)
    pd.testing.assert_frame_equal(level_means(JOINED), level_means(BLOCK))


def test_shots_are_compared_with_the_block_and_not_with_the_year():
    shots = simulate_cells(["alpha"], items=30, days=20, wording=["none", "expert"], shots=[0, 5])
    block = (shots["date"].cat.codes < 4) & (shots["item"].cat.codes < 12)
    year = (shots["wording"] == "none") & (shots["shots"] == 0)
    pd.testing.assert_frame_equal(control_ratios(shots[block | year]), control_ratios(shots[block]))


def test_a_model_with_few_dates_does_not_hide_the_year_of_the_others():
    everyone, year = leaderboards(JOINED[FEW_DAYS[JOINED.index] | (JOINED["model"] != "brief")])
    assert (everyone.name, year.name) == ("quiz", "quiz over 20 days")
    pd.testing.assert_frame_equal(everyone.pairs, leaderboards(BLOCK)[0].pairs)
    pd.testing.assert_frame_equal(year.pairs, leaderboards(YEAR[YEAR["model"] != "brief"])[0].pairs)


def test_one_study_gives_one_leaderboard():
    assert len(leaderboards(FULL)) == 1
