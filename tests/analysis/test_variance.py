"""Each factor's effect on a run's scores, against sums taken the slow way."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import sacrebleu
from rank_cases import one_at_a_time, translations
from simulate import simulate_cells

from datedrift_core import decompose, variance
from datedrift_core.analysis.scores import response_values
from datedrift_core.analysis.spread import spread, spread_ratio
from datedrift_core.analysis.variance.components import binomial_check, run_components, score_variance
from datedrift_core.analysis.variance.controls import control_ratios, expected_change, precision_ratios, shots_effect
from datedrift_core.analysis.variance.factors import factor_headline, factor_table, level_means
from datedrift_core.analysis.variance.result import control_finding
from datedrift_core.analysis.variance.shift import margin_test, score_test

FACTORS = ["date", "wording", "order"]
NAMES = ["date", "wording", "option order"]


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
    found = factor_table(full).set_index("factor")
    everything = [term for size in (2, 3) for term in combinations(["item", *FACTORS], size)]
    components = decompose(full, "score", ["item", *FACTORS], everything).table
    assert (components["unclipped"] < 0).any()
    for factor in FACTORS:
        shift, churn, *_ = score_variance(components, factor, 30)
        assert (found.loc[factor, "sd"] / 100) ** 2 == pytest.approx(between(full, factor))
        assert shift + churn / 30 == pytest.approx(between(full, factor))
    total = sum(between(full, factor) for factor in FACTORS)
    assert list(found["share"][:3]) == pytest.approx([between(full, factor) / total for factor in FACTORS])
    assert (found["churn"][:3] <= found["sd"][:3]).all()
    assert list(found.loc["shot_set", ["method", "levels"]]) == ["not varied", 1]
    assert found.loc["date", "cv"] == pytest.approx(found.loc["date", "sd"] / full["score"].mean())
    assert found.loc["date", "item_error"] == pytest.approx(
        100 * np.sqrt(full.groupby(FACTORS)["score"].var().mean() / 30)
    )


def test_the_model_does_not_charge_the_date_for_other_interactions(full):
    noise = np.random.default_rng(0).normal(size=270)[full.groupby(["item", "wording", "order"]).ngroup()]
    cells = full.assign(log_odds=full["log_odds"] + noise)
    shift, churn, *_ = score_variance(run_components(cells).query("response == 'log_odds'"), "date", 30)
    assert shift + churn / 30 == pytest.approx(between(cells, "date", "log_odds"), rel=0.1)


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
        for level, left_out in parts.items():
            assert left_out == pytest.approx(np.dot(oracle(cells[cells[name] != level]), [1, 1 / 7]))


def test_one_at_a_time_uses_each_factors_own_cells(full):
    cells = one_at_a_time(full)
    found = factor_table(cells).set_index("factor")["sd"]
    wordings = cells.query("date == '2024-01-01' and order == 0").groupby("wording")["score"].mean()
    assert found["wording"] == pytest.approx(100 * wordings.std())
    assert list(level_means(cells)["score"]) == pytest.approx(list(100 * wordings))
    assert set(run_components(cells)["fit"]) == {"item × date", "item × wording", "item × order"}


def test_a_sampled_design_recovers_known_wording_effects():
    cells = simulate(items=90, days=2, wording=["none", "a", "b"], order=[0, 1, 2])
    cells = cells.assign(score=cells["log_odds"] + cells["wording"].cat.codes)
    hands = cells[["item", "wording", "order"]].drop_duplicates().sample(frac=1, random_state=0).groupby("item").head(3)
    found = factor_headline(cells.merge(hands), "wording")
    assert found.method == "REML"
    assert found.sd**2 == pytest.approx(between(cells, "wording"), rel=0.15)
    means, truth = level_means(cells.merge(hands)), cells.groupby("wording")["score"].mean().to_numpy()
    assert (abs(means["score"] - means["score"].mean() - truth + truth.mean()) < 3 * means["standard_error"]).all()
    assert means["standard_error"].max() < 0.08


def test_what_cannot_be_separated_gets_no_number(full):
    item, day, wording, order = (full[name].cat.codes for name in ("item", *FACTORS))
    latin = variance(full[(item + wording - order) % 3 == 0])
    assert list(latin.table.dropna(subset="sd")["factor"]) == ["date"]
    assert "No figure for the wording" in " ".join(latin.warnings)
    moved = factor_table(full.assign(device=np.where(day < 2, "cpu", "gpu"))).set_index("factor")
    assert moved.loc["device", "method"] == "not separable"


def test_a_second_device_does_not_make_the_reference_setting_count_twice(full):
    twice = pd.concat([full, full.query("wording == 'none' and order == 0").assign(device="z")], ignore_index=True)
    pd.testing.assert_frame_equal(factor_table(twice)[:4], factor_table(full))


def test_controls_are_no_part_of_the_dates_effect():
    cells = simulate(date_via=["none", "auto"], placebo=[False, True], shots=[0, 5])
    dated = cells.query("date_via == 'auto' and placebo == False").groupby("shots")
    expected = [100 * between(part, "date") ** 0.5 for _, part in dated]
    assert list(factor_table(cells).query("factor == 'date'")["sd"]) == pytest.approx(expected)


def test_a_year_beside_a_small_block_does_not_outweigh_it():
    cells = simulate(days=20, wording=["none", "expert"], shots=[0, 5])
    block = (cells["date"].cat.codes < 4) & (cells["item"].cat.codes < 12)
    joined = cells[block | ((cells["wording"] == "none") & (cells["shots"] == 0))]
    for table in (factor_table, level_means, control_ratios, shots_effect):
        pd.testing.assert_frame_equal(table(joined), table(cells[block]))
    assert set(run_components(joined)["fit"]) == {"item × date × wording", "item × date"}


def test_a_factor_of_ones_own_on_a_judges_scale(full):
    cells = full.assign(zone=full["order"], order=0, score=1 + 4 * full["score"])
    cells.attrs["own_factors"] = ["zone"]
    found = variance(cells).table.set_index("factor")["sd"]
    assert list(found[["date", "zone"]]) == pytest.approx([4 * between(full, name) ** 0.5 for name in FACTORS[::2]])


def test_copies_of_an_item_in_one_subject_are_no_further_evidence():
    cells = simulate(items=12, days=8, date_sd=0.5, margins=True, shots=[0, 5], placebo=[False, True])
    cells["subject"] = cells["item"]
    copies = pd.concat([cells.assign(item=cells["item"].astype(str) + tag) for tag in "abcd"], ignore_index=True)
    one, four = variance(cells), variance(copies)
    assert four.details["item_error"][0] == pytest.approx(one.details["item_error"][0])
    # A lead's variance also holds that of two more differing items, whatever their subjects.
    errors = [found.shots.eval("standard_error**2 - 2 * (100 / items)**2")[0] for found in (four, one)]
    assert errors[0] == pytest.approx(errors[1])
    margins = [result.controls.query("response == 'margin'")["high"].to_numpy() for result in (one, four)]
    assert margins[1] == pytest.approx(margins[0])
    first = "shots == 0 and placebo == False"
    assert score_test(copies.query(first)) == score_test(cells.query(first))


def test_orders_drawn_for_each_item_have_no_main_effect(full):
    terms = set(run_components(full.assign(order_per_item=True))["term"])
    assert "item:order" in terms
    assert not terms & {"order", "date:order", "wording:order"}


@pytest.mark.parametrize(("response", "metric"), [("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf)])
@pytest.mark.parametrize("segments", [2, 9])
def test_translation_goes_by_corpus_scores(response, metric, segments):
    cells = translations(segments).query("model == 'beta'").reset_index(drop=True)

    def score(rows):
        return metric(list(rows["output"]), [list(rows["answer"])]).score

    daily = [score(rows) for _, rows in cells.groupby("date")]
    assert factor_table(cells, [response])["sd"][0] == pytest.approx(np.std(daily, ddof=1))
    left_out = np.array([score(cells[:segments].drop(row)) for row in range(segments)])
    pseudo = daily[0] + (segments - 1) * (left_out.mean() - left_out)
    assert 100 * response_values(cells, response)[:segments] == pytest.approx(pseudo)


def test_the_sign_flip_test_equals_full_enumeration():
    values = np.random.default_rng(3).random((9, 5)) < [0.2, 0.3, 0.5, 0.6, 0.7]
    centred = values - values.mean(axis=1, keepdims=True)
    statistics = (np.array(list(product([1, -1], repeat=9))) @ centred).var(axis=1)
    assert score_test(grid(values)) == pytest.approx(np.mean(statistics >= statistics[0] - 1e-12), abs=0.03)
    assert score_test(grid(np.ones((9, 5)))) == 1
    assert np.isnan(score_test(grid(values[:, :1])))


def test_a_letter_bias_is_no_shift_but_a_common_movement_is():
    days = np.arange(12) % 2
    assert score_test(grid([days] * 20 + [1 - days] * 19)) > 0.5
    assert score_test(grid([days] * 20)) < 0.002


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


def test_the_margin_test_finds_a_shift_and_not_a_letter_bias_or_sharpening():
    cells, rng = simulate(items=300, days=8, date_sd=0.02, margins=True), np.random.default_rng(0)
    names, day = [f"logprob_{letter}" for letter in "ABCD"], cells["date"].cat.codes
    right = np.eye(4)[cells["answer"].map("ABCD".index)]

    def p(logits):
        chosen = np.array(list("ABCD"))[logits.argmax(axis=1)]
        changed = cells.assign(**dict(zip(names, logits.T, strict=True)), prediction=chosen)
        return margin_test(changed.assign(score=(chosen == cells["answer"]) * 1.0))

    logits = cells[names].to_numpy()
    assert p(logits * rng.normal(1, 0.05, (8, 1))[day] + rng.normal(0, 0.1, (8, 4))[day]) > 0.05
    assert p(logits + right * rng.normal(0, 0.02, (8, 1))[day]) < 0.002


def test_each_control_is_compared_with_the_right_cells():
    cells = simulate(days=8, date_sd=0.4, placebo=[False, True], shots=[5, 0], repeat=[0, 1])
    result = variance(cells)
    found = result.controls.set_index(["response", "shots", "control"])["ratio"]
    arms = dict(iter(cells.query("repeat == 0").groupby(["shots", "placebo"])))
    sd = {key: between(part, "date") ** 0.5 for key, part in arms.items()}
    assert found["score", 0, "placebo"] == pytest.approx(sd[0, False] / sd[0, True])
    assert found["score", 5, "shots"] == pytest.approx(sd[5, False] / sd[0, False])
    plain = cells.query("shots == 0 and placebo == False")
    over = [plain.groupby(["item", held])["log_odds"].var().mean() for held in ("repeat", "date")]
    assert found["log_odds", 0, "repeat"] == pytest.approx(np.sqrt(over[0] / over[1]), rel=1e-4)
    tests = pd.concat([result.shift, result.controls]).dropna(subset="p").sort_values("p")
    holm = np.maximum.accumulate(tests["p"] * np.arange(len(tests), 0, -1)).clip(upper=1)
    assert (result.tests, list(tests["p_adjusted"])) == (len(tests), pytest.approx(list(holm)))


def test_the_finding_lists_the_factors_from_the_largest(full):
    sizes = {name: 100 * np.sqrt(between(full, factor)) for factor, name in zip(FACTORS, NAMES, strict=True)}
    first, second, third = sorted(sizes, key=sizes.get, reverse=True)
    assert (
        f"{first} moves the score most, by {sizes[first]:.2f} points (standard deviation; 30 items), "
        f"then {second} ({sizes[second]:.2f}) and {third} ({sizes[third]:.2f})."
    ) in variance(full).text


def test_rounding_is_told_from_the_date_on_a_small_sample_in_float32():
    rough = simulate(items=120, days=12, date_sd=0.3, margins=True, dtype=["bfloat16"])
    fine = simulate(items=120, days=12, date_sd=0.1, margins=True, dtype=["float32"]).query("item < 'q40'")
    row = precision_ratios(pd.concat([fine, rough], ignore_index=True)).set_index("response").loc["margin"]
    assert list(row[["dtype", "against", "items"]]) == ["bfloat16", "float32", 40]
    assert 2 < row["low"] < 3 < row["high"] < 4


def test_the_expected_change_is_the_covariance_between_seeds():
    cells = simulate(days=8, repeat=[0, 1, 2], order=[0]).assign(seed=lambda f: f["repeat"], repeat=0)
    cells["score"] += np.random.default_rng(0).normal(0, 0.2, len(cells))
    daily = cells.pivot_table("score", "date", "seed").cov().to_numpy()
    estimate, low, high = expected_change(cells)
    assert estimate == pytest.approx(daily[np.triu_indices(3, 1)].mean())
    assert low <= max(estimate, 0) < high


def test_the_effect_of_shots_is_the_paired_difference():
    cells = simulate(items=60, days=3, date_sd=0, shots=[0, 5], shot_set=[0, 1]).query("shots > 0 or shot_set == 0")
    differences = 100 * cells.pivot_table("score", "item", "shots").diff(axis=1)[5]
    assert shots_effect(cells)["change"].item() == pytest.approx(differences.mean())
    assert shots_effect(cells)["standard_error"].item() >= differences.sem()


def test_the_binomial_fit_recovers_a_logistic_model():
    rng, cells = np.random.default_rng(0), simulate(items=150, days=20)
    days = rng.normal(0, 0.6, 20)
    logits = rng.normal(size=150)[cells["item"].cat.codes] + days[cells["date"].cat.codes]
    row = binomial_check(cells.assign(score=(rng.logistic(size=len(cells)) < logits) * 1.0)).iloc[0]
    assert row["logit_sd"] == pytest.approx(days.std(), rel=0.2)
    assert row["binomial"] == pytest.approx(row["linear"], rel=0.1)


def test_an_effect_from_a_fit_is_said_to_be_one():
    cells = simulate_cells(["a"], items=20, days=1, wording=["none", "a", "b"], order=[0, 1, 2]).assign(log_odds=np.nan)
    sampled = cells.groupby("item").sample(4, random_state=0)
    assert ["come from a model fit" in " ".join(variance(part).warnings) for part in (cells, sampled)] == [False, True]


@pytest.mark.parametrize(
    ("ratios", "adjusted", "verdict"),
    [
        ([0.4], [0.2], "not clearly different"),
        ([0.4], [0.01], "clearly smaller"),
        ([3.0], [0.01], "clearly larger"),
        ([3.0, 0.4], [0.01, 0.2], "clearly larger in 1 of 2 such comparisons"),
    ],
)
def test_a_control_is_called_different_only_after_correction(ratios, adjusted, verdict):
    where = {"model": "m", "task": "t", "reasoning": "direct", "shots": 0, "control": "seed", "response": "score"}
    figures = {"ratio": ratios, "low": 0.1, "high": 9.0, "items": 20, "p": 0.001, "p_adjusted": adjusted}
    assert control_finding(pd.DataFrame(where | figures), "seed").endswith(f"it is {verdict}.")


def test_shots_that_got_the_date_in_another_way_bring_a_caution():
    cells = simulate(days=3, shots=[0, 5]).assign(channel="template")
    joined = cells.assign(channel=np.where(cells["shots"] > 0, "system", "template"))
    assert [any("different ways" in line for line in variance(one).warnings) for one in (cells, joined)] == [
        False,
        True,
    ]
