"""Scores averaged over items and nuisance factors, with intervals that carry the sampling of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from datedrift_core.analysis.paired import Panel
from datedrift_core.analysis.patterns.date_nulls import Floats
from datedrift_core.analysis.selection import level_ranks

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Estimate:
    scores: Floats  # for each model, in points
    #: For `item` and each varied factor: how the scores move when one level is left out (model × level), scaled so
    #: that the squares add up to a variance.
    moves: dict[str, Floats]
    freedom: dict[str, float]
    floor: float  # added to the items' variance
    one_at_a_time: tuple[str, ...]

    def variances(self, contrasts: Floats) -> dict[str, Floats]:
        """Each source's part of the variance of each contrast (a row of weights on the models)."""
        parts = {source: ((contrasts @ moves) ** 2).sum(axis=1) for source, moves in self.moves.items()}
        return {**parts, "item": parts["item"] + self.floor}

    def margins(self, contrasts: Floats, alpha: float = 0.05, sources: Sequence[str] = ()) -> Floats:
        """Half-widths of intervals that each miss with probability `alpha`; infinite with one item.

        They carry all sources, or only those named: the other factors' levels are then taken as given.
        """
        if not self.freedom["item"]:
            return np.full(len(contrasts), np.inf)
        parts = {name: part for name, part in self.variances(contrasts).items() if name in sources or not sources}
        # Satterthwaite's degrees of freedom are too many just when a few levels happen to agree, so each source is
        # weighed at the upper 75% confidence bound of its variance.
        freedom = np.array([self.freedom[source] for source in parts])[:, None]
        variances = np.array(list(parts.values()))
        bounds = np.maximum(variances, 1e-30) * freedom / stats.chi2.ppf(0.25, freedom)
        pooled = bounds.sum(axis=0) ** 2 / (bounds**2 / freedom).sum(axis=0)
        return np.asarray(stats.t.isf(alpha / 2, pooled) * np.sqrt(variances.sum(axis=0)))


def estimate(panel: Panel) -> Estimate:
    """Each model's mean score, and a delete-one-level jackknife for the items and for each nuisance factor.

    The variances are added, which counts an interaction once for each of its factors and so errs on the wide side.
    """
    codes = {name: level_ranks(panel.units[name]).to_numpy() + np.int64(1) for name in panel.units}
    item = pd.factorize(codes.pop("item"))[0]
    codes = {name: levels for name, levels in codes.items() if np.ptp(levels)}
    crossed, arms = _design(codes, len(item))
    # A factor that was varied alone moves the estimate by its levels' mean less its reference level.
    terms = [(1, crossed), *(term for arm, anchor in arms.values() for term in ((1, arm), (-1, anchor)))]
    scores, without_item = np.zeros(len(panel.models)), np.zeros((len(panel.models), item.max() + 1))
    for sign, keep in terms:
        whole, without = _leave_out(panel.select(keep), item[keep], without_item.shape[1])
        scores, without_item = scores + sign * whole, without_item + sign * without
    moves, freedom = {"item": _scaled(without_item)}, {"item": _freedom(item)}
    for name, levels in codes.items():
        keep = arms[name][0] if name in arms else crossed
        level = pd.factorize(levels[keep])[0]
        if level.any():
            moves[name] = _scaled(_leave_out(panel.select(keep), level, level.max() + 1)[1])
            freedom[name] = _freedom(level)
    # Two more items that differ: models that happen to agree on every item are not thereby known to be equal.
    floor = 2 * (100 / without_item.shape[1]) ** 2 if panel.metric in ("accuracy", "pass@1") else 0.0
    return Estimate(scores, moves, freedom, floor, tuple(arms))


def _design(codes: dict[str, NDArray[np.int64]], size: int) -> tuple[Mask, dict[str, tuple[Mask, Mask]]]:
    """The units of the crossed part; and for each factor varied alone, its units and those at its reference level."""
    crossed, arms = np.ones(size, dtype=bool), {}
    if len(codes) < 2:
        return crossed, {}
    frame = pd.DataFrame(codes)
    settings = frame.drop_duplicates()
    for name in codes:
        reference, others = settings[name].mode().min(), settings.drop(columns=name)
        beside = others[settings[name] != reference].drop_duplicates()
        if len(beside) == 1:
            arm = (frame[others.columns] == beside.iloc[0]).all(axis=1).to_numpy()
            anchor = arm & (codes[name] == reference)
            if anchor.any():
                crossed &= codes[name] == reference
                arms[name] = arm, anchor
    return (crossed, arms) if crossed.any() else (~crossed, {})


def _leave_out(panel: Panel, groups: NDArray[np.integer], size: int) -> tuple[Floats, Floats]:
    """The scores with every unit, and without each group in turn."""
    totals, sizes = panel.totals(groups, size)
    whole = panel.points(totals.sum(axis=1), sizes.sum())
    without = panel.points(totals.sum(axis=1, keepdims=True) - totals, sizes.sum() - sizes)
    return whole, np.where(sizes < sizes.sum(), without, whole[:, None])


def _scaled(without: Floats) -> Floats:
    return np.asarray((without - without.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / without.shape[1]))


def _freedom(groups: NDArray[np.integer]) -> float:
    """One less than the number of levels, where a level that an unfinished run has barely begun counts for little."""
    sizes = np.bincount(groups).astype(float)
    return max(float(sizes.sum() ** 2 / (sizes**2).sum()) - 1, 1.0) if len(sizes) > 1 else 0.0
