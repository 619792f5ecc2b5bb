"""`datedrift check`, on runs with a planted bug."""

import json

import numpy as np
import pandas as pd
import pytest

from datedrift_core.store import write_run

DAYS = pd.date_range("2024-03-04", periods=14).strftime("%Y-%m-%d")
SATURDAYS = ["2024-03-09", "2024-03-16"]


def shop(bug=True, days=DAYS):
    """Ten items. With the bug, three of them fail on Saturdays."""
    cells = pd.MultiIndex.from_product([[f"q{n}" for n in range(10)], days], names=["item", "date"]).to_frame(False)
    fails = bug & cells["date"].isin(SATURDAYS) & cells["item"].isin(["q1", "q4", "q7"])
    return cells.assign(model="bot", task="support", score=1.0 - fails)


@pytest.fixture
def check(cli, tmp_path):
    def run(cells, *flags, **keywords):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        write_run(folder, cells, name="shop", **{"deterministic": True, **keywords})
        code, printed, _ = cli("check", folder, *flags, "--json")
        verdict = json.loads(printed)
        assert verdict["passed"] == (code == 0)
        return code, verdict

    return run


@pytest.mark.parametrize(
    ("flags", "exceeded"),
    [
        (["--max-sd", 1], ["max_sd"]),
        (["--min-worst-day", 80], ["min_worst_day"]),
        (["--max-sd", 10, "--min-worst-day", 71], ["max_sd", "min_worst_day"]),
    ],
)
def test_a_passed_limit_names_the_days_and_items(check, flags, exceeded):
    code, verdict = check(shop(), *flags)
    [score] = verdict["scores"]
    assert (code, score["exceeded"]) == (1, exceeded)
    assert score["sd"] == pytest.approx(np.std([70] * 2 + [100] * 12, ddof=1))
    assert score["days"] == pytest.approx(dict.fromkeys(SATURDAYS, 70))
    assert score["items"] == ["q1", "q4", "q7"]


def test_a_run_within_its_limits_passes(check):
    assert check(shop(), "--max-sd", 11, "--min-worst-day", 70)[0] == 0
    assert check(shop(bug=False), "--max-sd", 0, "--min-worst-day", 100)[0] == 0


def test_the_words_name_them_too(cli, tmp_path):
    write_run(tmp_path / "run", shop(), name="shop", deterministic=True)
    code, printed, _ = cli("check", tmp_path / "run", "--min-worst-day", 80)
    assert code == 1
    assert [word for word in [*DAYS, *shop()["item"].unique()] if word in printed] == [*SATURDAYS, "q1", "q4", "q7"]


@pytest.mark.parametrize("factor", [{"wording": "expert"}, {"reasoning": "cot"}, {"shots": 5}, {"date_via": "user"}])
def test_a_bug_at_any_level_of_a_factor_is_caught(check, factor):
    reference = {"wording": "none", "reasoning": "direct", "shots": 0, "date_via": "auto"}
    cells = pd.concat([shop(bug=False).assign(**reference), shop().assign(**reference | factor)])
    assert check(cells, "--min-worst-day", 80)[0] == 1


def test_a_run_that_cannot_answer_never_passes(check):
    sound = shop(bug=False)
    cases = {
        "one date": shop(False, DAYS[:1]),
        "no date in the prompt": sound.assign(date_via="none"),
        "a second task on one date": pd.concat([sound, shop(False, DAYS[:1]).assign(task="other")]),
        "a failed cell": sound.assign(status=["failed"] + ["ok"] * 139, score=[np.nan] + [1.0] * 139),
        "inferred cells": sound.assign(measured=sound["date"] < DAYS[3]),
    }
    codes = {name: check(cells, "--max-sd", 50, "--min-worst-day", 0)[0] for name, cells in cases.items()}
    assert codes == dict.fromkeys(cases, 2)


def noisy_codes(check, truth, chance, max_sd):
    """The exit codes of ten runs in which a right answer is given only with this chance."""
    codes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cells = truth.assign(score=truth["score"] * (rng.random(140) < chance))
        repeats = truth.assign(score=truth["score"] * (rng.random(140) < chance), replicate=1)
        codes.append(check(cells, "--max-sd", max_sd, repeats=repeats, deterministic=False)[0])
    return codes


def test_noise_alone_is_not_blamed_on_the_date(check):
    assert noisy_codes(check, shop(bug=False), 0.85, max_sd=1).count(1) <= 1


def test_noise_does_not_hide_a_bug(check):
    """The bug's standard deviation is 6.5 points, and that of noise 15."""
    assert 0 not in noisy_codes(check, shop(), 0.6, max_sd=3)


def test_two_noisy_days_that_tie_show_nothing(check):
    cells = shop(False, DAYS[:2]).assign(score=[1, 0] * 4 + [0, 1] * 4 + [1, 1] * 2)
    repeats = cells.assign(score=[1, 1, 0, 0] * 5, replicate=1)
    assert check(cells, "--max-sd", 1, repeats=repeats, deterministic=False)[0] == 2


def test_a_noisy_run_passes_a_limit_that_it_can_show(check):
    assert set(noisy_codes(check, shop(bug=False), 0.95, max_sd=12)) == {0}


@pytest.mark.parametrize("flags", [[], ["--max-sd", "nan"]])
def test_it_needs_a_limit(cli, flags):
    code, _, error = cli("check", "outputs/example/starter", *flags)
    assert (code, "--max-sd" in error) == (2, True)
