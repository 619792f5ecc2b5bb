"""A user's formula, against statsmodels and against sums by hand."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from simulate import simulate_cells

from datedrift_core import InputError, decompose, variance

CELLS = simulate_cells(["a"], items=12, days=4, date_sd=0.3, shots=[0, 5], wording=["none", "a", "b"])


@pytest.mark.filterwarnings("ignore:The MLE may be on the boundary")
@pytest.mark.parametrize(("kept", "method"), [(1, "REML in closed form"), (0.7, "sparse REML")])
def test_fixed_and_random_terms_equal_mixedlms(kept, method):
    cells = CELLS.sample(frac=kept, random_state=0)
    model = variance(cells, "log_odds ~ C(shots) + wording + (1|item) + (1 | date) + (1|item:shots)")
    random = {"a": "0 + C(item)", "b": "0 + C(date)", "c": "0 + C(item):C(shots)"}
    theirs = smf.mixedlm("log_odds ~ C(shots) + wording", cells, groups=np.ones(len(cells)), vc_formula=random)
    theirs = theirs.fit(method="powell", ftol=1e-9)
    assert list(model.table["term"]) == ["item", "date", "item:shots", "residual"]
    assert list(model.table["variance"]) == pytest.approx([*theirs.vcomp, theirs.scale], rel=5e-3, abs=1e-6)
    assert list(model.fixed["estimate"]) == pytest.approx(list(theirs.fe_params), abs=1e-4)
    assert list(model.fixed["standard_error"]) == pytest.approx(list(theirs.bse_fe), rel=1e-2)
    assert f"{len(cells)} cells by {method}" in model.text


def test_it_is_decompose_on_the_whole_run_without_the_controls():
    cells = simulate_cells(["a"], items=20, days=6, placebo=[False, True], date_via=["auto", "none"])
    model = variance(cells, "score ~ 1 + (1|item) + (1|date)")
    plain = decompose(cells.query("placebo == False and date_via == 'auto'"), "score", ["item", "date"])
    assert dict(model.table[["term", "variance"]].to_numpy()) == pytest.approx(plain.components)
    assert "Left out: 360 cells" in " ".join(model.warnings)


@pytest.mark.parametrize(
    ("term", "name", "reason"),
    [
        ("(1|seed)", "seed", "one level"),
        ("C(seed)", "C(seed)", "one level"),
        ("(1|item:date:shots:wording)", "item:date:shots:wording", "part of the residual"),
        ("C(date) + (1|date)", "date", "fixed terms already fit"),
        ("(1|subject) + (1|item:subject)", "item:subject", "nested"),
        ("n_options", "n_options", "is constant"),
        ("(1|order)", "order", "its own option orders"),
    ],
)
def test_a_term_is_refused_by_name(term, name, reason):
    model = variance(CELLS.assign(order_per_item=True, n_options=4.0), f"log_odds ~ (1|item) + {term}")
    assert list(model.refused) == [name]
    assert reason in model.refused[name]
    assert model.refused[name] in model.warnings
    assert f"Not fitted: {name}." in model.text


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("score ~ (1|itme)", 'Did you mean "item"'),
        ("score ~ C(shot) + (1|item)", 'Did you mean "shots"'),
        ("scor ~ (1|item)", 'Did you mean "score"'),
        ("score + (1|item)", "Cannot read"),
        ("score ~ C(shots)", "a random term"),
        ("score ~ (date|item)", "only random intercepts"),
        ("score ~ C(shots + (1|item)", "Cannot read"),
        ("prediction ~ (1|item)", "not a finite number"),
    ],
)
def test_a_bad_formula_says_what_is_wrong(formula, message):
    with pytest.raises(InputError, match=message):
        print(variance(CELLS, formula))


def test_nested_terms_and_items_of_two_tasks():
    cells = simulate_cells(["a"], ["quiz", "exam"], items=8, days=3)
    model = variance(cells, "log_odds ~ (1|task/item)")
    assert model.table.set_index("term")["levels"].to_dict() == {"task": 2, "task:item": 16, "residual": 48}
    assert "does not name date" in " ".join(model.warnings)


def test_the_cross_check_keeps_the_terms_of_a_small_block_beside_a_year():
    cells = simulate_cells(["a"], items=10, days=20, wording=["none", "a", "b"])
    cells = cells[(cells["wording"] == "none") | (cells["date"].cat.codes > 15)]
    check = variance(cells, "log_odds ~ (1|item) + (1|date) + (1|wording) + (1|item:wording)").cross_check
    assert len(check) == 5
    np.testing.assert_allclose(check["mixedlm"], check["datedrift"], rtol=0.02, atol=2e-4)
