import statistics

import pandas as pd
import pytest
from simulate import simulate_cells

from datedrift_core.analysis.date_effect import text as date_effect
from datedrift_core.analysis.date_effect.spread import date_spread, sd_interval, subject_spread


def spread_of(scores, step):
    days = pd.date_range("2024-02-27", periods=len(scores), freq=f"{step}D").strftime("%Y-%m-%d")
    daily = {"model": "m", "task": "t", "metric": "accuracy", "date": days, "score": scores, "items": 1172}
    return date_spread(pd.DataFrame(daily))


def test_every_day_measured_is_exact():
    scores = [50.0, 54.0, 47.0, 49.0]
    spread = spread_of(scores, step=1)
    row = spread.iloc[0]
    assert list(row[["range", "worst_day", "best_day", "days", "span"]]) == [7, "2024-02-29", "2024-02-28", 4, 4]
    assert row["sd"] == pytest.approx(statistics.stdev(scores))
    assert row["cv"] == pytest.approx(100 * statistics.stdev(scores) / 50)
    assert row[["sd_low", "sd_high"]].isna().all()
    assert date_effect.headline(spread) == [
        "m on t: accuracy moves with the date by 7.00 points, from 47.00 to 54.00, over 4 days and 1,172 items."
    ]
    assert "exact for these 4 days" in date_effect.deviation(spread)[0]


def test_the_interval_is_the_textbook_one_for_a_vast_span_and_narrows_with_the_share_measured():
    # χ² with 11 degrees of freedom has the quantiles 3.816 and 21.920.
    assert sd_interval(1, 12, 10**9) == pytest.approx(((11 / 21.920) ** 0.5, (11 / 3.816) ** 0.5), rel=1e-4)
    assert 1 < sd_interval(1, 12, 13)[1] < sd_interval(1, 12, 24)[1] < sd_interval(1, 12, 366)[1]


def test_a_sample_that_never_moves_claims_no_certainty():
    spread = spread_of([100 / 3] * 7, step=30)
    assert spread["sd"].item() == 0
    assert spread["sd_high"].isna().all()
    assert "another day may still differ" in date_effect.deviation(spread)[0]


@pytest.mark.parametrize(("scores", "warned"), [([20.0, 21, 21, 21, 21], True), ([20.0, 21, 22, 23, 21], False)])
def test_an_interval_from_few_values_is_called_rough(scores, warned):
    assert ("rough" in date_effect.deviation(spread_of(scores, step=30))[-1]) == warned


def test_one_day_has_no_spread():
    spread = spread_of([50.0], step=1)
    assert spread[["range", "sd", "cv"]].isna().all(axis=None)
    assert date_effect.headline(spread) == [date_effect.NO_DAYS]


@pytest.mark.parametrize(("step", "warned"), [(7, True), (14, True), (8, False)])
def test_one_weekday_is_warned_of(step, warned):
    assert ("same weekday" in date_effect.deviation(spread_of([1.0, 2, 4], step))[-1]) == warned


def test_subjects():
    cells = simulate_cells(models=["a"], days=5, date_sd=0.5)
    daily = 100 * cells.pivot_table(index="date", columns="subject", values="score")
    spread = subject_spread(cells)
    assert list(spread["range"]) == pytest.approx(list(daily.max() - daily.min()))
    assert set(spread["items"]) == {15}
    assert subject_spread(cells.assign(subject="one")).empty
