import numpy as np
import pandas as pd
import pytest
import sacrebleu
from rank_cases import one_at_a_time, translations
from scipy import stats
from simulate import simulate_cells

from datedrift_core.analysis.leaderboard.ranks import leaderboards, table
from datedrift_core.analysis.leaderboard.text import headline


def cells_from(counts):
    """Cells of ten items in which each model gets the first so many right on each day."""
    cells = simulate_cells(models=list(counts), items=10, days=len(next(iter(counts.values()))))
    model, day, item = (cells[name].cat.codes for name in ("model", "date", "item"))
    return cells.assign(score=(item < np.array(list(counts.values()))[model, day]) * 1.0)


def scores_of(board):
    return board.models.set_index("model")["score"].to_dict()


def means(cells):
    return (100 * cells.groupby("model", observed=True)["score"].mean()).to_dict()


def test_ties_share_a_midrank_and_are_no_swap():
    [board] = leaderboards(cells_from({"b": [5, 6, 7, 3], "a": [7, 6, 5, 9], "c": [1, 1, 5, 1]}))
    ranks = board.days.pivot(index="model", columns="date", values="rank")
    assert ranks.to_numpy().tolist() == [[1, 1.5, 2.5, 1], [2, 1.5, 1, 2], [3, 3, 2.5, 3]]
    assert board.swaps.to_numpy().tolist() == [
        ["a", "b", 2, 1, 1, 0.25],
        ["a", "c", 3, 1, 0, 0],
        ["b", "c", 4, 0, 0, 0],
    ]


def test_one_day_gives_the_paired_t_interval_with_bonferroni():
    cells = simulate_cells(models=["a", "b", "c"], days=1).assign(score=lambda frame: frame["confidence"])
    [board] = leaderboards(cells)
    scores = 100 * cells.pivot(index="item", columns="model", values="score")
    assert len(board.pairs) == 3
    for pair in board.pairs.itertuples():
        expected = stats.ttest_rel(scores[pair.model], scores[pair.rival]).confidence_interval(1 - 0.05 / 3)
        assert (pair.low, pair.high) == pytest.approx(tuple(expected))


def test_each_factor_adds_the_standard_error_of_its_level_means():
    cells = simulate_cells(days=5, wording=["none", "a", "b"], seed=3, shot_set=[0, 1, 2])
    [board] = leaderboards(cells)
    pair = board.pairs.iloc[0]
    for factor in ("date", "wording", "shot_set"):
        levels = 100 * cells.pivot_table(index=factor, columns="model", values="score")
        assert pair[f"se_{factor}"] == pytest.approx((levels["alpha"] - levels["beta"]).sem())
    assert pair["low"] < pair["low_as_run"] < pair["difference"]


def test_rank_intervals_do_not_chain():
    cells = simulate_cells(models=["a", "b", "c"], items=200, days=1)
    right = cells["item"].cat.codes < cells["model"].map({"a": 110, "b": 105, "c": 100}).astype(int)
    [board] = leaderboards(cells.assign(score=right * 1.0))
    assert board.pairs["settled"].tolist() == [False, True, False]
    assert board.models[["rank_low", "rank_high"]].to_numpy().tolist() == [[1, 2], [1, 3], [2, 3]]


def test_only_shared_cells_count():
    cells = simulate_cells(days=4)
    hard = cells["item"].cat.codes >= 40
    [board] = leaderboards(cells[~(hard & (cells["model"] == "beta"))].sample(frac=1, random_state=0))
    assert scores_of(board) == pytest.approx(means(cells[~hard]))
    assert board.levels == {"item": 40, "date": 4}
    assert "320 of 400 cells" in board.notes[0]


def test_shots_stand_apart_and_controls_stay_out():
    factors = {"shots": [0, 5], "placebo": [False, True], "date_via": ["none", "system"]}
    cells = simulate_cells(tasks=["quiz", "calendar"], days=3, **factors)
    boards = leaderboards(cells)
    assert list(table(boards, "models")["board"].unique()) == ["quiz with 0 shots", "quiz with 5 shots"]
    dated = cells[(cells["task"] == "quiz") & ~cells["placebo"].astype(bool) & (cells["date_via"] == "system")]
    assert scores_of(boards[1]) == pytest.approx(means(dated[dated["shots"] == 5]))


def test_a_setting_is_held_at_a_level_that_all_models_have():
    cells = simulate_cells(days=3, dtype=["float32", "bfloat16"])
    half = cells["dtype"] == "bfloat16"
    [board] = leaderboards(cells[half | (cells["model"] == "alpha")])
    assert scores_of(board) == pytest.approx(means(cells[half]))
    [board] = leaderboards(cells[half != (cells["model"] == "alpha")])
    assert "share no level of dtype" in board.notes[0]


def test_one_at_a_time_recovers_the_full_grid_when_effects_add():
    cells = simulate_cells(days=6, wording=["none", "a", "b"], order=[0, 1, 2, 3])
    rng, model = np.random.default_rng(0), cells["model"].cat.codes
    effects = (rng.random((2, 60))[model, cells[name].cat.codes] for name in ("item", "date", "wording", "order"))
    cells["score"] = sum(effects) / 4
    [full], [partial] = leaderboards(cells), leaderboards(one_at_a_time(cells))
    pd.testing.assert_frame_equal(partial.pairs, full.pairs)
    assert scores_of(partial) == pytest.approx(means(cells))


def test_models_on_different_dates_are_ranked_with_a_warning():
    cells = simulate_cells(days=4)
    cells = cells[cells["model"].cat.codes == cells["date"].cat.codes % 2]
    [board] = leaderboards(cells)
    assert scores_of(board) == pytest.approx(means(cells))
    assert "share no date" in board.notes[0]
    assert board.days.empty


def test_a_model_that_shares_no_item_is_left_out():
    cells = simulate_cells(models=["a", "b", "c"], days=2)
    [board] = leaderboards(cells[(cells["model"] == "c") == (cells["item"].cat.codes < 5)])
    assert set(board.models["model"]) == {"a", "b"}
    assert board.notes[0].startswith("c is left out")


@pytest.mark.parametrize(("position", "metric"), [(0, sacrebleu.corpus_bleu), (1, sacrebleu.corpus_chrf)])
def test_corpus_metrics_match_sacrebleu_on_the_texts(position, metric):
    cells = translations(days=1)

    def gap(cells):
        first, second = (metric(list(b["output"]), [list(b["answer"])]).score for _, b in cells.groupby("model"))
        return first - second

    pair = leaderboards(cells)[position].pairs.iloc[0]
    without = [gap(cells[cells["item"] != item]) for item in cells["item"].unique()]
    assert pair["difference"] == pytest.approx(gap(cells))
    assert pair["se_item"] == pytest.approx(np.sqrt(11 * np.var(without)))


def test_one_pair_on_three_leaderboards_is_three_comparisons():
    assert headline(3 * leaderboards(cells_from({"a": [6, 6, 4], "b": [5, 5, 5]}))) == [
        "On 3 leaderboards, 0 of 3 comparisons tell two models apart; the order changes between days in 3 comparisons."
    ]
