"""Each factor's effect on a run's scores, against sums taken the slow way."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import sacrebleu
from rank_cases import one_at_a_time, translations
from simulate import simulate_cells

from datedrift_core import InputError, decompose
from datedrift_core.analysis.date_effect.shift import shift_test
from datedrift_core.analysis.mixed_models.mixedlm import cross_check, shots_effect
from datedrift_core.analysis.variance import text as findings
from datedrift_core.analysis.variance.components import binomial_check, run_components, score_variance
from datedrift_core.analysis.variance.controls import control_ratios, expected_change, spread_ratio
from datedrift_core.analysis.variance.corpus import response_values
from datedrift_core.analysis.variance.effects import date_check, effect, factor_effects
from datedrift_core.analysis.variance.levels import level_means
from datedrift_core.analysis.variance.spread import spread

FACTORS = ["date", "wording", "order"]


def simulate(**settings):
    return simulate_cells(**{"models": ["alpha"], "items": 30, "days": 5, **settings})


@pytest.fixture(scope="module")
def full():
    return simulate(wording=["none", "a", "b"], order=[0, 1, 2])


def between(cells, factor, response="score"):
    """The variance of the benchmark's score between a factor's levels, averaged over the other factors' settings."""
    others = [name for name in (*FACTORS, "seed", "repeat") if name != factor]
    return cells.groupby([factor, *others])[response].mean().groupby(others).var().mean()


def grid(values):
    item, date = np.indices(np.shape(values)).reshape(2, -1)
    return pd.DataFrame({"item": item, "date": date, "score": np.ravel(values) * 1.0})


def test_effects_are_the_spread_of_scores_and_the_sum_of_unclipped_components(full):
    found = factor_effects(full).query("response == 'score'").set_index("factor")
    everything = [term for size in (2, 3) for term in combinations(["item", *FACTORS], size)]
    components = decompose(full, "score", ["item", *FACTORS], everything).table
    assert (components["unclipped"] < 0).any()
    for factor in FACTORS:
        shift, churn, *_ = score_variance(components, factor, 30)
        assert (found.loc[factor, "sd"] / 100) ** 2 == pytest.approx(between(full, factor))
        assert shift + churn / 30 == pytest.approx(between(full, factor))
    daily = full.query("wording == 'none' and order == 0").groupby("date")["score"]
    assert found.loc["date", "observed"] == pytest.approx(100 * daily.mean().std())
    assert found.loc["date", "cv"] == pytest.approx(found.loc["date", "sd"] / full["score"].mean())
    assert found.loc["date", "item_error"] == pytest.approx(
        100 * np.sqrt(full.groupby(FACTORS)["score"].var().mean() / 30)
    )


def test_the_model_does_not_charge_the_date_for_other_interactions(full):
    noise = np.random.default_rng(0).normal(size=270)[full.groupby(["item", "wording", "order"]).ngroup()]
    cells = full.assign(log_odds=full["log_odds"] + noise)
    row = date_check(factor_effects(cells), run_components(cells)).iloc[1]
    assert row["from_components"] == pytest.approx(np.sqrt(between(cells, "date", "log_odds")), rel=0.05)


def test_pairs_with_holes_equal_a_plain_loop():
    cells = simulate(items=7, days=4, wording=["none", "a"]).sample(frac=0.75, random_state=0)

    def oracle(cells):
        squares, products = [], []
        for _, part in cells.groupby("wording"):
            table = part.pivot(index="item", columns="date", values="log_odds")
            for first, second in combinations(table, 2):
                differences = (table[first] - table[second]).dropna()
                squares += list(differences**2 / 2)
                products += [a * b / 2 for a, b in combinations(differences, 2)]
        return [np.mean(products), np.mean(squares) - np.mean(products)]

    found = spread(cells, "date", "log_odds")
    assert [found.shift, found.churn] == pytest.approx(oracle(cells))
    for name, parts in (("item", found.without_item), ("date", found.without_level)):
        for level, row in parts.iterrows():
            assert list(row) == pytest.approx(oracle(cells[cells[name] != level]))


def test_one_at_a_time_uses_each_factors_own_cells(full):
    cells = one_at_a_time(full)
    found = factor_effects(cells).query("response == 'score'").set_index("factor")["sd"]
    wordings = cells.query("date == '2024-01-01' and order == 0").groupby("wording")["score"].mean()
    assert found["wording"] == pytest.approx(100 * wordings.std())
    assert list(level_means(cells)["score"]) == pytest.approx(list(100 * wordings))
    assert set(run_components(cells)["fit"]) == {"item × date", "item × wording", "item × order"}


def test_a_sampled_design_recovers_known_wording_effects():
    cells = simulate(items=90, days=2, wording=["none", "a", "b"], order=[0, 1, 2])
    cells = cells.assign(score=cells["log_odds"] + cells["wording"].cat.codes)
    hands = cells[["item", "wording", "order"]].drop_duplicates().sample(frac=1, random_state=0).groupby("item").head(3)
    found = effect(cells.merge(hands), "wording")
    assert found.method == "REML"
    assert found.shift + found.churn == pytest.approx(between(cells, "wording"), rel=0.15)
    means, truth = level_means(cells.merge(hands)), 100 * cells.groupby("wording")["score"].mean().to_numpy()
    assert (abs(means["score"] - means["score"].mean() - truth + truth.mean()) < 3 * means["standard_error"]).all()
    assert means["standard_error"].max() < 8


def test_what_cannot_be_separated_gets_no_number(full):
    item, day, wording, order = (full[name].cat.codes for name in ("item", *FACTORS))
    latin = factor_effects(full[(item + wording - order) % 3 == 0])
    assert list(latin.loc[latin["sd"].notna(), "factor"]) == ["date", "date"]
    moved = full.assign(device=np.where(day < 2, "cpu", "gpu"), log_odds=full["log_odds"] + 5 * (day < 2))
    found = factor_effects(moved).query("response == 'log_odds'").set_index("factor")["sd"]
    assert np.isnan(found["device"])
    assert found["date"] < 0.1


def test_controls_are_no_part_of_the_dates_effect():
    cells = simulate(date_via=["none", "auto"], placebo=[False, True], shots=[0, 5])
    found = factor_effects(cells).query("response == 'score'")
    dated = cells.query("date_via == 'auto' and placebo == False")
    assert list(found["sd"]) == pytest.approx(
        [100 * between(part, "date") ** 0.5 for _, part in dated.groupby("shots")]
    )


def test_orders_drawn_for_each_item_have_no_main_effect(full):
    terms = set(run_components(full, order_per_item=True)["term"])
    assert "item:order" in terms
    assert not terms & {"order", "date:order", "wording:order"}


@pytest.mark.parametrize(("response", "metric"), [("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf)])
@pytest.mark.parametrize("segments", [2, 9])
def test_translation_goes_by_corpus_scores(response, metric, segments):
    cells = translations(segments).query("model == 'beta'").reset_index(drop=True)

    def score(rows):
        return metric(list(rows["output"]), [list(rows["answer"])]).score

    daily = [score(rows) for _, rows in cells.groupby("date")]
    assert factor_effects(cells).set_index("response").loc[response, "sd"] == pytest.approx(np.std(daily, ddof=1))
    left_out = np.array([score(cells[:segments].drop(row)) for row in range(segments)])
    pseudo = daily[0] + (segments - 1) * (left_out.mean() - left_out)
    assert 100 * response_values(cells, response)[:segments] == pytest.approx(pseudo)


def test_the_sign_flip_test_equals_full_enumeration():
    values = np.random.default_rng(3).random((9, 5)) < [0.2, 0.3, 0.5, 0.6, 0.7]
    centred = values - values.mean(axis=1, keepdims=True)
    statistics = (np.array(list(product([1, -1], repeat=9))) @ centred).var(axis=1)
    assert shift_test(grid(values)) == pytest.approx(np.mean(statistics >= statistics[0] - 1e-12), abs=0.03)
    assert shift_test(grid(np.ones((9, 5)))) == 1
    assert np.isnan(shift_test(grid(values[:, :1])))


def test_a_letter_bias_is_no_shift_but_a_common_movement_is():
    days = np.arange(12) % 2
    assert shift_test(grid([days] * 20 + [1 - days] * 19)) > 0.5
    assert shift_test(grid([days] * 20)) < 0.002


def test_ratios():
    cells = simulate(days=12)
    tripled, still = cells.assign(score=3 * cells["score"]), cells.assign(score=1.0)
    found = spread_ratio(tripled, cells)
    assert found.ratio == pytest.approx(3)
    assert 1 < found.low < 3 < found.high
    assert spread_ratio(cells, tripled).high == pytest.approx(1 / found.low)
    assert np.isnan(spread_ratio(cells, still).ratio)
    assert spread_ratio(still, cells).ratio == 0
    assert spread_ratio(tripled, cells[cells["item"] > "q9"]).ratio == pytest.approx(3)


def test_each_control_is_compared_with_the_right_cells():
    cells = simulate(placebo=[False, True], shots=[5, 0], repeat=[0, 1], seed=0)
    found = control_ratios(cells).query("response == 'log_odds'").set_index(["shots", "control"])["ratio"]
    sd = {key: between(part, "date", "log_odds") ** 0.5 for key, part in cells.groupby(["shots", "placebo"])}
    floor = between(cells.query("shots == 0 and placebo == False"), "repeat", "log_odds") ** 0.5
    assert found[0, "placebo"] == pytest.approx(sd[0, False] / sd[0, True])
    assert found[5, "shots"] == pytest.approx(sd[5, False] / sd[0, False])
    assert found[0, "repeat"] == pytest.approx(sd[0, False] / floor)


def test_the_expected_change_is_the_covariance_between_seeds():
    cells = simulate(days=8, repeat=[0, 1, 2], order=[0]).assign(seed=lambda f: f["repeat"], repeat=0)
    cells["score"] += np.random.default_rng(0).normal(0, 0.2, len(cells))
    daily = cells.pivot_table("score", "date", "seed").cov().to_numpy()
    estimate, low, high = expected_change(cells)
    assert estimate == pytest.approx(daily[np.triu_indices(3, 1)].mean())
    assert low <= max(estimate, 0) < high


def test_the_fixed_effect_of_shots_is_the_paired_difference():
    cells = simulate(items=16, days=3, date_sd=0, shots=[0, 5])
    cells["score"] = cells["log_odds"] + np.random.default_rng(0).normal(0, 0.01, len(cells))
    differences = 100 * cells.pivot_table("score", "item", "shots").diff(axis=1)[5]
    row = shots_effect(cells).iloc[0]
    assert row["change"] == pytest.approx(differences.mean())
    assert row["standard_error"] == pytest.approx(differences.sem(), rel=0.02)
    cells = simulate(items=21, days=4, shots=[0, 5])
    assert shots_effect(cells)["change"][0] == pytest.approx(100 * cells.groupby("shots")["score"].mean().diff()[5])


def test_mixedlm_agrees(full):
    check = cross_check(full, "y ~ 1 + (1|item) + (1 | wording) + (1|item:wording) + (1|date) + (1|seed)")
    assert list(check.variances["term"]) == ["item", "wording", "item:wording", "date", "residual"]
    np.testing.assert_allclose(check.variances["mixedlm"], check.variances["datedrift"], rtol=0.02, atol=2e-4)
    assert len(cross_check(full, "y ~ C(wording) + (1|item)").fixed) == 3
    for formula in ("y + (1|item)", "y ~ (date|item)", "y ~ (1|itme)"):
        with pytest.raises(InputError, match="formula"):
            cross_check(full, formula)


def test_the_binomial_fit_recovers_a_logistic_model():
    rng, cells = np.random.default_rng(0), simulate(items=150, days=20)
    days = rng.normal(0, 0.6, 20)
    logits = rng.normal(size=150)[cells["item"].cat.codes] + days[cells["date"].cat.codes]
    row = binomial_check(cells.assign(score=(rng.logistic(size=len(cells)) < logits) * 1.0)).iloc[0]
    assert row["logit_sd"] == pytest.approx(days.std(), rel=0.2)
    assert row["binomial"] == pytest.approx(row["linear"], rel=0.1)


def test_the_headline_does_not_hide_one_large_effect_among_steady_scores():
    cells = simulate_cells(["a"], ["quiz", "hard", "harder"], items=20, days=4, date_sd=0.5)
    cells.loc[cells["task"] != "quiz", "score"] = 0.0
    sd = 100 * cells[cells["task"] == "quiz"].groupby("date")["score"].mean().std()
    assert f"moves by 0 to {sd:.1f} points with the date" in findings.headline(factor_effects(cells))
    assert "no item's score changed with the date" in findings.headline(factor_effects(cells.query("task != 'quiz'")))


def test_an_effect_from_a_fit_is_said_to_be_one():
    cells = simulate_cells(["a"], items=20, days=1, wording=["none", "a", "b"], order=[0, 1, 2]).assign(log_odds=np.nan)
    sampled = cells.groupby("item").sample(4, random_state=0)
    said = ["come from a model fit" in " ".join(findings.cautions(factor_effects(part))) for part in (cells, sampled)]
    assert said == [False, True]
