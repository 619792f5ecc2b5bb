"""Coverage and width of the intervals for components, controls and incomplete designs, on simulated right/wrong scores.

    python benchmarks/coverage_designs.py [--sets 200] [--items 1172 100] [--seed 0]

Every data set draws new items, days, wordings and orders. A score is the argmax of four logits. Each level adds
a letter bias that all items share, noise for each item, and, as a true shift, a push on the right option. The sizes
follow SmolLM2-135M on ARC-Challenge: a day moves a margin by 0.016, half of that variance through the letter bias.
The true value of each quantity is the mean, over all data sets, of its unbiased estimate from the complete table.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
import pandas as pd

from datedrift_core import decompose
from datedrift_core.analysis.spread import spread, spread_ratio
from datedrift_core.analysis.variance.components import fit_cells, score_variance
from datedrift_core.analysis.variance.controls import expected_change, item_ratio

DAYS, CROSSED_DAYS, LEVELS, SEEDS = 12, 4, 3, 3
HAND = 3  # of the nine settings, how many a sampled design gives each item
DATE_SD, SETTING_SD, REPEAT_SD, TEMPERATURE = 0.008, 0.05, 0.002, 0.1
PUSH = 0.25  # the shift, as a share of a factor's standard deviation: about 0.17 points for the date
COVERAGE = 0.92


class Benchmark:
    """Items with their logits. Arrays are items × factors… × options."""

    def __init__(self, rng, items):
        self.rng, self.items = rng, items
        self.right = np.eye(4)[rng.integers(0, 4, items)]
        self.base = rng.normal(0, 0.35, (items, 4)) + self.right * rng.normal(0.3, 0.2, (items, 1))

    def factor(self, levels, sd, push=PUSH):
        bias, shift = self.rng.normal(0, sd, (levels, 4)), self.rng.normal(0, push * sd, (levels, 1))
        return bias + self.rng.normal(0, sd, (self.items, levels, 4)) + shift * self.right[:, None]

    def scores(self, change):
        shape = (self.items, *[1] * (change.ndim - 2))
        return ((self.base.reshape(*shape, 4) + change).argmax(-1) == self.right.argmax(-1).reshape(shape)) * 1.0


def cells(scores, *factors):
    places = np.indices(scores.shape).reshape(scores.ndim, -1)
    return pd.DataFrame({**dict(zip(("item", *factors), places, strict=True)), "score": scores.ravel()})


def between(scores, axis=1):
    """The variance of the benchmark's score along one factor, averaged over the settings of the others."""
    return scores.mean(axis=0).var(axis=axis - 1, ddof=1).mean()


def components(kind, found, complete):
    truth = complete.table.set_index("term")["unclipped"]
    for row in found.table.itertuples():
        yield f"Components, {kind}", row.term, row.low, row.high, truth[row.term], 1


def date_alone(bench):
    """Rows of (kind, part, low, high, numerator, denominator); the limits are on the variance scale."""
    for kind, push in (("no shift", 0), ("with a shift", PUSH)):
        change = bench.factor(DAYS, DATE_SD, push)
        scores = bench.scores(change)
        table = cells(scores, "date")
        complete = decompose(table, "score", ["item", "date"])
        yield f"Date's effect, {kind}", "", *spread(table).interval(), between(scores), 1
        yield from components(f"item × date, {kind}", complete, complete)
    holes = table[bench.rng.random(len(table)) < 0.8]
    yield "Date's effect, a fifth missing", "", *spread(holes).interval(), between(scores), 1
    yield from components("item × date, a fifth missing", decompose(holes, "score", ["item", "date"]), complete)
    placebo = bench.scores(bench.factor(DAYS, DATE_SD * 0.7))
    shots = bench.scores(
        bench.rng.normal(0, SETTING_SD, (bench.items, 1, 4))
        + 0.05 * bench.right[:, None]
        + 0.5 * change
        + bench.factor(DAYS, DATE_SD * 0.5)
    )
    for kind, top, bottom in (("date to placebo", scores, placebo), ("with shots to without", shots, scores)):
        ratio = spread_ratio(cells(top, "date"), cells(bottom, "date"))
        yield f"Ratio, {kind}", "", ratio.low**2, ratio.high**2, between(top), between(bottom)
    arms = [(bench.factor(DAYS, DATE_SD * size) * (2 * bench.right - 1)[:, None]).sum(axis=2) for size in (3, 1)]
    [ratio] = item_ratio(*(cells(arm, "date").assign(log_odds=arm.ravel()) for arm in arms), "date").values()
    yield "Ratio, single items", "", ratio.low**2, ratio.high**2, 9, 1
    ratio = spread_ratio(holes, cells(placebo, "date").sample(frac=0.8, random_state=bench.rng))
    yield "Ratio, date to placebo, a fifth missing", "", ratio.low**2, ratio.high**2, between(scores), between(placebo)
    noise = {
        "repeat": bench.rng.normal(0, REPEAT_SD, (bench.items, DAYS, 2, 4)),
        "seed": TEMPERATURE * bench.rng.gumbel(size=(bench.items, 1, SEEDS, 4)),
    }
    for name, added in noise.items():
        scores = bench.scores(change[:, :, None] + added)
        table = cells(scores, "date", name)
        ratio = spread_ratio(table, table, over=name)
        yield f"Ratio, date to {name}", "", ratio.low**2, ratio.high**2, between(scores), between(scores, 2)
    covariance = np.cov(scores.mean(axis=0).T)[np.triu_indices(SEEDS, 1)].mean()
    yield "Change in expected score", "", *expected_change(table)[1:], covariance, 1


def crossed(bench):
    factors, shape = ["date", "wording", "order"], (bench.items, CROSSED_DAYS, LEVELS, LEVELS, 4)
    scores = bench.scores(
        bench.factor(CROSSED_DAYS, DATE_SD)[:, :, None, None]
        + bench.factor(LEVELS, SETTING_SD)[:, None, :, None]
        + bench.factor(LEVELS, SETTING_SD)[:, None, None]
        + bench.factor(LEVELS**2, SETTING_SD / 3).reshape(bench.items, 1, LEVELS, LEVELS, 4)
        + bench.factor(CROSSED_DAYS * LEVELS**2, DATE_SD / 2).reshape(shape)
    )
    table = cells(scores, *factors)
    complete = fit_cells(table, "score", factors)
    yield from components("four factors", complete, complete)
    hands = bench.rng.random((bench.items, LEVELS**2)).argsort(axis=1).reshape(bench.items, 1, LEVELS, LEVELS) < HAND
    sampled = table[np.broadcast_to(hands, scores.shape).ravel()]
    yield "Date's effect, sampled", "", *spread(sampled).interval(), between(scores), 1
    # As `factor_headline` does it, but with the fit at hand, which is the slow part.
    complete, fitted = (fit_cells(part[part["date"] == 0], "score", factors[1:]) for part in (table, sampled))
    yield from components("sampled, one date", fitted, complete)
    limits = score_variance(fitted.table, "wording", bench.items)[2:]
    yield "Wording's effect, sampled", "", *limits, between(scores, 2), 1


def simulate(items, sets, seed=0, scenarios=(date_alone, crossed)):
    """A frame of coverage and width for each kind of interval."""
    results = defaultdict(list)
    for number in range(sets):
        bench = Benchmark(np.random.default_rng([seed, items, number]), items)
        for scenario in scenarios:
            for kind, part, *figures in scenario(bench):
                results[kind, part].append(figures)
    rows = []
    for (kind, part), figures in results.items():
        low, high, top, bottom = np.array(figures).T
        truth = max(top.mean() / bottom.mean(), 0)
        given = np.isfinite(low) & np.isfinite(high)
        # No interval counts as a miss. Width is the median limits as multiples of the true standard deviation.
        width = [np.sqrt(np.median(side[given]) / truth) if truth else np.nan for side in (low, high)]
        rows.append((kind, part, np.mean((low <= truth) & (truth <= high)), given.mean(), *width))
    return pd.DataFrame(rows, columns=["kind", "term", "coverage", "given", "low", "high"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--items", type=int, nargs="+", default=[1172, 100])
    parser.add_argument("--seed", type=int, default=0)
    args, passed = parser.parse_args(), True
    for items in args.items:
        table = simulate(items, args.sets, args.seed)
        print(f"\n{items:,} items, {args.sets} data sets\n{table.to_string(index=False, float_format='%.3f')}")
        passed &= items != 1172 or table["coverage"].min() >= COVERAGE
    return 0 if passed else f"At 1,172 items, coverage must reach {COVERAGE:.0%}."


if __name__ == "__main__":
    sys.exit(main())
