"""The first page's answers and the methods paragraph's scope, on figures whose right answer is plain."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from report_runs import uneven_cells
from simulate import simulate_cells

from datedrift_core.analysis import summary
from datedrift_core.analysis.audit_text import Audited
from datedrift_core.analysis.date_effect.daily import daily_scores, dated_cells
from datedrift_core.analysis.date_effect.spread import date_spread
from datedrift_core.analysis.date_effect.text import compared
from datedrift_core.analysis.leaderboard.ranks import leaderboards
from datedrift_core.analysis.scope import scope
from datedrift_core.analysis.variance.charts import effects_chart


@pytest.mark.parametrize(
    ("dates", "verdict", "detail"),
    [
        (["clock"], "Yes, in the chat template", "prompts of m0."),
        (["none", "clock", "fixed"], "Yes, in 1 of 3 chat templates", "For m0, the study itself added a date"),
        (["fixed", "none"], "Only a fixed one, in 1 of 2 chat templates", 'A constant "today"'),
        (["none", None], "Not in the chat template that was audited", "no template to audit for m1"),
        ([None], "Not known", "no template to audit"),
    ],
)
def test_hidden_date(dates, verdict, detail):
    audited = [Audited(f"lab/m{n}", audit=date and SimpleNamespace(date=date)) for n, date in enumerate(dates)]
    found = summary.hidden_date(audited, SimpleNamespace(cells=pd.DataFrame({"channel": ["system"]})))
    assert found.verdict == verdict
    assert detail in found.detail


def effect_of(series, sampled=(), screened=()):
    """`series` maps a model and task to its daily scores."""
    rows = [
        (model, task, "accuracy", f"2024-01-{day + 1:02}", score, 50)
        for (model, task), scores in series.items()
        for day, score in enumerate(scores)
    ]
    spread = date_spread(pd.DataFrame(rows, columns=["model", "task", "metric", "date", "score", "items"]))
    signatures = [
        (*key, "task:t|answer:sampled()" if key[1] in sampled else "task:t|answer:greedy()") for key in series
    ]
    return summary.date_effect(
        spread,
        pd.DataFrame(signatures, columns=["model", "task", "signature"]),
        pd.DataFrame(list(screened), columns=["model", "task"]),
    )


def test_sampling_noise_does_not_pass_for_the_dates_effect():
    series = {("x/a", "arc"): [50, 52, 51], ("x/b", "arc"): [60, 61], ("x/a", "sums"): [10, 40]}
    found = effect_of(series, sampled=["sums"], screened=[("x/b", "arc")])
    assert found.verdict.startswith("Up to 2.00 points")
    assert "2.00 for a (50 items, 3 days) and 1.00 for b (50 items, 2 days, screened)" in found.detail
    assert "Sampled answers move by up to 30.00" in found.detail
    assert effect_of({("a", "sums"): [10, 40]}, sampled=["sums"]).verdict.endswith("sampling noise included")


def test_72_scores_get_a_short_answer():
    found = effect_of({(f"m{m}", f"t{t}"): [50, 50 + m * (t == 3)] for m in range(9) for t in range(8)})
    assert found.verdict.startswith("Up to 8.00 points")
    assert "m8 on t3" in found.detail
    assert "Of 72 scores, 8 moved" in found.detail
    assert len(found.detail) < 150


def test_scores_that_stay_and_models_with_one_name():
    assert effect_of({("a", "t"): [5]}).verdict == "Not measured"
    found = effect_of({("x/m", "t"): [5, 5], ("y/m", "t"): [6, 6]})
    assert found.verdict == "Not at all on the days measured"
    assert "x/m" in found.detail
    found = effect_of({("a", "t"): [5, 5]}, screened=[("a", "t")])
    assert (found.verdict, len(found.cautions)) == ("No change was found", 1)


def test_a_command_keeps_the_models_whole_name():
    short = summary.short_names(["lab/m", "lab/m2", "other/m2"])
    assert summary.shorten_names("lab/m, lab/m2: `pin lab/m`", short) == "m, lab/m2: `pin lab/m`"


def effects(margin=0.1, **tasks):
    rows = [
        {"model": "m", "task": task, "factor": factor, "sd": sd, "low": sd - margin, "high": sd + margin}
        for task, sizes in tasks.items()
        for factor, sd in sizes.items()
    ]
    return pd.DataFrame(rows).assign(reasoning="direct", shots=0, response="score", item_error=1.0)


def test_factors_are_compared_only_on_one_score():
    table = effects(arc={"date": 1.0, "wording": 2.0, "order": 3.0}, sums={"date": 20.0, "seed": 15.0})
    found = summary.largest_factor(table)
    assert found.verdict == "The option order"
    assert "option order 3.0, wording 2.0, date 1.0. Not varied for all of these: seed." in found.detail
    assert " ".join(effects_chart(table).title.text).endswith("less than wording or option order")


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (effects(margin=1, arc={"date": 2.0, "order": 1.5}), "The date, by the estimates"),
        (effects(margin=np.nan, arc={"date": 0.0, "order": 0.0}), "None was seen to move a score"),
        (effects(arc={"date": 1.0, "repeat": 2.0}, other={"date": 9.0}), "The repeat"),
        (effects(arc={"date": 1.0}, other={"order": 9.0}), "Not compared"),
    ],
)
def test_no_factor_is_named_with_more_certainty_than_there_is(table, verdict):
    assert summary.largest_factor(table).verdict == verdict


def test_rankings():
    cells = simulate_cells(["x/good", "x/poor", "x/twin"], items=40, days=3)
    cells["score"] = np.where(cells["model"] == "x/good", cells["item"] != "q0", cells["item"] == "q1") * 1.0
    found = summary.rankings(leaderboards(cells))
    assert found.verdict == "2 of 3 pairs of models can be told apart"
    assert found.detail.startswith("good beats poor on quiz; good beats twin on quiz.")
    assert found.detail.endswith("Over 3 shared days, the order is never reversed.")
    assert summary.rankings(leaderboards(cells.query("model != 'x/twin'"))).verdict == "good is clearly ahead of poor"
    assert summary.rankings(leaderboards(cells.query("model == 'x/twin'"))).verdict == "Nothing to rank"


def test_remedy():
    choices = pd.DataFrame(
        {
            "model": ["a", "b"],
            "action": ["remove", "pin"],
            "hurt": [False, True],
            "loss": [0.5, 3],
            "date": "2024-05-02",
        }
    )
    assert summary.remedy(choices[:1]).verdict == "Evaluate with no date in the prompt"
    both = summary.remedy(choices).detail
    assert "no score of a was measurably lower, though a loss of up to 0.50 points" in both
    assert "lowered a score of b" in both
    assert "--date 2024-05-02" in both


def scope_of(cells):
    series = dated_cells(cells)
    return scope(compared(date_spread(daily_scores(series))), series)


def test_the_methods_give_each_model_its_own_dates():
    even = scope_of(simulate_cells(tasks=["x", "y"], items=5, days=2))
    assert even == ("alpha and beta on x (5 items) and y (5 items)", "2 dates from 2024-01-01 to 2024-12-31", "")
    parts = scope_of(uneven_cells(days=12).query("wording == 'none'"))[2].split("; ")
    assert len(parts) == 3
    assert "lab/large and lab/small on arc, 30 items and 12 dates from 2024-01-01 to 2024-12-31" in parts[0]
    assert parts[1].startswith("other/dated on arc, 30 items and 6 dates")
    assert parts[2].startswith("lab/large on sums, 6 items and 4 dates")
