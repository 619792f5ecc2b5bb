"""How often the interval for a sample of days holds all days' standard deviation; `-m slow -s` prints it."""

import numpy as np
import pandas as pd
import pytest

from datedrift_core.analysis.date_effect.spread import sd_interval

YEAR = pd.date_range("2024-01-01", "2024-12-31")


def simulate_year(rng, items, noise, shared_tokens):
    """Daily accuracy from logits and an argmax. Half of the date's variance is a letter bias that all items share."""
    logits, gold = rng.normal(0, 0.4, (items, 4)), rng.integers(0, 4, items)
    logits[np.arange(items), gold] += rng.uniform(0, 0.5)
    logits += rng.normal(0, 0.4, 4)

    def effect(levels):
        return rng.normal(0, noise / 2, (levels, 1, 4)) + rng.normal(0, noise / 2, (levels, items, 4))

    moves = effect(len(YEAR))
    if shared_tokens:
        moves = (moves + effect(12)[YEAR.month - 1] + effect(31)[YEAR.day - 1]) / np.sqrt(3)
    return 100 * ((logits + moves).argmax(axis=2) == gold).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("items", "noise", "shared_tokens", "least"),
    [(1172, 0.016, False, 0.92), (1172, 0.016, True, 0.92), (1172, 0.2, True, 0.92), (100, 0.016, True, 0.8)],
)
def test_coverage(items, noise, shared_tokens, least):
    rng, hits = np.random.default_rng(0), []
    for _ in range(600):
        scores = simulate_year(rng, items, noise, shared_tokens)
        plans = {f"sample {n}": np.sort(rng.choice(366, n, replace=False)) for n in (4, 12, 24, 100, 300)}
        plans |= {f"every {n}": np.arange(0, 366, n) for n in (7, 30)}
        for plan, days in plans.items():
            span = scores[days[0] : days[-1] + 1]
            low, high = sd_interval((scores[days] - scores[days[0]]).std(ddof=1), len(days), len(span))
            if not np.isnan(low):
                hits.append((plan, low <= span.std(ddof=1) <= high))
    coverage = pd.DataFrame(hits, columns=["plan", "hit"]).groupby("plan", sort=False)["hit"].mean()
    print(items, noise, shared_tokens, coverage.round(3).to_dict())
    assert coverage.min() >= least
