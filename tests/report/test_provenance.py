import pandas as pd
import pytest
from simulate import simulate_cells

from datedrift_core.analysis.date_effect.daily import daily_scores, dated_cells
from datedrift_core.analysis.date_effect.methods import cautions, methods
from datedrift_core.analysis.date_effect.spread import date_spread
from datedrift_core.analysis.date_effect.text import signed_scores
from datedrift_core.analysis.remedies.options import compare_options, recommend, usefulness
from datedrift_core.analysis.remedies.text import advice
from datedrift_core.analysis.summary import remedy


def said(cells, signature="model:a|answer:letter"):
    series = dated_cells(cells)
    signatures = pd.DataFrame([{"model": "a", "task": "quiz", "signature": signature}])
    return [" ".join(tell(date_spread(daily_scores(series)), series, signatures)) for tell in (cautions, methods)]


@pytest.fixture
def cells():
    return simulate_cells(["a"], items=20, days=4, date_sd=0.5, order=[0, 1])


def test_a_controlled_run_needs_no_caution(cells):
    caution, paragraph = said(cells)
    assert not caution
    assert "each of 4 dates from 2024-01-01 to 2024-12-31" in paragraph
    assert "all other settings stayed fixed. We report" in paragraph


def test_imported_logs_are_not_called_controlled(cells):
    caution, paragraph = said(cells, "source:imported|model:a")
    assert "were imported" in caution
    assert "stayed fixed" not in paragraph


@pytest.mark.parametrize(
    ("answer", "named"), [("sampled(max_tokens=9)", True), ("letter-probability,sampled()", False)]
)
def test_sampling_is_named(cells, answer, named):
    assert ["sampled with one" in text for text in said(cells, f"task:t|answer:{answer}|shots:0")] == [named, named]


def test_a_device_is_named_only_if_the_compared_days_mix_devices(cells):
    resumed = cells.assign(device=cells["date"].cat.codes.lt(2).map({True: "cpu", False: "gpu"}))
    assert all("more than one device" in text for text in said(resumed))
    assert said(pd.concat([cells.assign(device="cpu"), cells.assign(device="gpu")], ignore_index=True)) == said(cells)


def test_a_sampled_design_is_not_called_one_setting(cells):
    assert "different prompt settings" in said(cells[cells["order"].cat.codes == cells["item"].cat.codes % 2])[1]


def test_a_score_of_zero_is_no_sign_of_steadiness(cells):
    assert "is 0 on every day" in said(cells.assign(score=0.0))[0]


def test_real_days_at_a_provider_are_not_called_given_dates(cells):
    caution, paragraph = said(cells, "model:a|channel:provider")
    assert "real days at a provider" in caution
    assert "with no date in our prompt" in paragraph
    assert "giving the model" not in paragraph


def test_a_providers_date_is_reported_and_not_pinned(cells):
    cells = cells.assign(channel="provider")
    choices = recommend(cells, compare_options(cells), usefulness(cells))
    assert "cannot be pinned" in " ".join(advice(choices))
    assert remedy(choices).verdict == "Report the days on which you ran"


def test_a_score_carries_the_signature_of_the_study_that_made_it(cells):
    lines = [
        f"m|items:{items}@ab|dates:2024-01-01..2024-12-31({days}@cd)|x" for items, days in [(20, 4), (8, 4), (20, 40)]
    ]
    spread = date_spread(daily_scores(dated_cells(cells)))
    signatures = pd.DataFrame({"model": "a", "task": "quiz", "signature": lines})
    assert signed_scores(spread, signatures)["signature"].item() == lines[0]
    assert signed_scores(spread, signatures[1:])["signature"].item() == "\n".join(lines[1:])
