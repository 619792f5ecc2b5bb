"""Plan a study from a finished one: the range to expect, and the items and days that settle a gap."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

from datedrift_core.analysis.mixed_models.balanced import fit_balanced
from datedrift_core.analysis.mixed_models.layout import Layout
from datedrift_core.analysis.paired import Panel, shared_panels
from datedrift_core.analysis.patterns.date_nulls import Floats
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.variance.corpus import CORPUS, response_values
from datedrift_core.analysis.variance.effects import FEW_CHANGES
from datedrift_core.errors import InputError

#: Standard errors between zero and a gap that a two-sided 5% test finds four times in five.
_SETTLED = stats.norm.isf(0.025) + stats.norm.isf(0.2)


def expected_ranges(cells: pd.DataFrame, days: Sequence[int] = (), items: Sequence[int] = ()) -> pd.DataFrame:
    """The expected best minus worst day, in points, for each of these numbers of days and of items.

    The measured numbers are always included. Anything beyond them is marked `extrapolated`, and is left out where it
    would be a guess: with fewer than `FEWEST_DAYS` days, and for more items unless `FEW_CHANGES` change score.
    """
    _check_positive(days=days, items=items)
    rows = []
    for panel in shared_panels(cells):
        for model, grid in zip(panel.models, item_points(panel), strict=True):
            if min(grid.shape) < 2:
                continue
            (measured_items, measured_days), changing = grid.shape, _changing(grid)
            draws = int(np.clip(500_000 // measured_items, 200, 5000))  # few items need more subsets
            more_days = measured_days >= FEWEST_DAYS
            more_items = more_days and changing >= FEW_CHANGES
            lengths = sorted({measured_days, *(length for length in days if more_days or length < measured_days)})
            for size in sorted({measured_items, *(size for size in items if more_items or size < measured_items)}):
                for length, value in zip(lengths, expected_range(grid, lengths, size, draws), strict=True):
                    beyond = length > measured_days or size > measured_items
                    rows.append((panel.name, model, size, length, value, beyond, *grid.shape, changing))
    columns = ["board", "model", "items", "days", "range", "extrapolated", "measured_items", "measured_days"]
    return pd.DataFrame(rows, columns=[*columns, "changing"])


def expected_range(grid: Floats, days: Sequence[int], items: int, draws: int = 200) -> Floats:
    """From an item × day grid of points, the mean range of so many days' scores, both drawn without replacement."""
    measured_items, measured_days = grid.shape
    daily, scale = grid.mean(axis=0, keepdims=True), 1.0
    if items < measured_items:
        chosen = np.random.default_rng(0).permuted(np.tile(np.arange(measured_items) < items, (draws, 1)), axis=1)
        daily = chosen.astype(float) @ grid / items
    elif items > measured_items and daily.var() > 0:
        _, shift, churn = components(grid)
        scale = np.sqrt((shift + churn / items) / (shift + churn / measured_items))
    ordered, ranges = np.sort(daily, axis=1).mean(axis=0), []
    for length in days:
        drawn = min(length, measured_days)
        # The chance that the i-th lowest day is the best of those drawn; reversed, that it is the worst.
        best = np.diff(stats.hypergeom.pmf(drawn, measured_days, np.arange(measured_days + 1), drawn))
        growth = _normal_range(length) / _normal_range(drawn) if length > drawn else 1.0
        ranges.append(max(float((best - best[::-1]) @ ordered), 0.0) * growth * scale)
    return np.array(ranges)


def settle(cells: pd.DataFrame, gap: float, days: Sequence[int] = (1, 5, 30)) -> pd.DataFrame:
    """What it takes to find a true gap of so many points between neighbouring models, four times in five at 5%.

    `items` is the number of items like these that is needed when scores are averaged over `days` days; it is infinite
    where the daily shift alone is too large. `days_on_these_items` settles the gap on this benchmark's own items.
    """
    _check_positive(gap=[gap], days=days)
    rows = []
    for panel in shared_panels(cells):
        grids = item_points(panel)
        if grids.shape[1] < 2 or grids.shape[2] < FEWEST_DAYS:
            continue
        order = np.argsort(-grids.mean(axis=(1, 2)), kind="stable")
        for ahead, behind in pairwise(order):
            differences = grids[ahead] - grids[behind]
            fixed = max(int(np.ceil(differences.mean(axis=0).var(ddof=1) * (_SETTLED / gap) ** 2)), 1)
            pair = (panel.name, panel.models[ahead], panel.models[behind], gap)
            rows += [
                (*pair, length, items_needed(differences, gap, length), fixed, _changing(differences))
                for length in days
            ]
    columns = ["board", "model", "rival", "gap", "days", "items", "days_on_these_items", "changing"]
    return pd.DataFrame(rows, columns=columns)


def items_needed(differences: Floats, gap: float, days: int) -> float:
    """From an item × day grid of two models' differences. Missing where they never differ, which tells nothing."""
    if not np.ptp(differences):
        return np.nan
    item, shift, churn = components(differences)
    room = (gap / _SETTLED) ** 2 - shift / days
    return max(float(np.ceil((item + churn / days) / room)), 2.0) if room > 0 else np.inf


def components(grid: Floats) -> tuple[float, float, float]:
    """The variance between items, the daily shift that items share, and the churn, from mean squares; none below 0."""
    layout = Layout(dict(zip(("item", "date"), np.indices(grid.shape).reshape(2, -1), strict=True)))
    terms = [frozenset(["item"]), frozenset(["date"]), layout.residual]
    item, shift, churn = np.maximum(fit_balanced(layout, terms, grid.ravel())[1], 0)
    return item, shift, churn


def item_points(panel: Panel) -> Floats:
    """Model × item × day, in points, such that the mean over items is the day's score.

    A corpus metric is no mean, so a segment gets its jackknife pseudo-value.
    """
    panel = panel.daily()
    (item, items), (day, dates) = pd.factorize(panel.units["item"]), pd.factorize(panel.units["date"])
    grids = np.zeros((len(panel.models), len(items), len(dates)))
    for grid, counts in zip(grids, panel.counts, strict=True):
        values = counts[:, 0]
        if (response := panel.metric.lower()) in CORPUS and len(counts):
            values = response_values(pd.DataFrame({"date": day, f"{response}_stats": list(counts)}), response)
        grid[item, day] = 100 * values
    return grids


def _changing(grid: Floats) -> int:
    return int((np.ptp(grid, axis=1) > 1e-9).sum())


def _normal_range(count: int) -> float:
    """The expected range of so many standard normal values."""
    z = np.linspace(-9, 9, 721)
    return float(integrate.trapezoid(1 - special.ndtr(z) ** count - special.ndtr(-z) ** count, z))


def _check_positive(**settings: Sequence[float]) -> None:
    for name, values in settings.items():
        if not all(value > 0 for value in values):
            raise InputError(f"{name} must be above 0, and is {', '.join(map(str, values))}.")
