"""Scores averaged over items and nuisance factors, with standard errors that carry the sampling of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from datedrift_core.analysis.mixed_models.layout import Codes, Floats, Mask
from datedrift_core.analysis.paired import Panel
from datedrift_core.analysis.selection import clusters, level_ranks


@dataclass(frozen=True)
class Estimate:
    scores: Floats  # for each model, in points
    #: For `item` and each varied factor: how the scores move when one level is left out (model × level), scaled so
    #: that the squares add up to a variance. The items of one subject or passage are left out together.
    moves: dict[str, Floats]
    freedom: dict[str, float]
    floor: float  # added to the items' variance
    one_at_a_time: bool

    def variances(self, contrasts: Floats) -> dict[str, Floats]:
        """Each source's part of the variance of each contrast (a row of weights on the models)."""
        parts = {source: ((contrasts @ moves) ** 2).sum(axis=1) for source, moves in self.moves.items()}
        return {**parts, "item": parts["item"] + self.floor}

    def errors(self, contrasts: Floats, sources: Sequence[str] = ()) -> tuple[Floats, Floats]:
        """Standard errors and their degrees of freedom, from all sources or from those named."""
        parts = {name: part for name, part in self.variances(contrasts).items() if name in sources or not sources}
        freedom, variances = np.array([[self.freedom[name]] for name in parts]), np.array(list(parts.values()))
        # Satterthwaite's degrees of freedom are too many just when a few levels happen to agree, so each source is
        # weighed at the upper 75% confidence bound of its variance.
        bounds = np.maximum(variances, 1e-30) * freedom / special.chdtri(freedom, 0.75)
        return np.sqrt(variances.sum(axis=0)), bounds.sum(axis=0) ** 2 / (bounds**2 / freedom).sum(axis=0)

    def margins(self, contrasts: Floats, alpha: float = 0.05, sources: Sequence[str] = ()) -> Floats:
        """Half-widths of intervals that each miss with probability `alpha`. One item gives none."""
        error, freedom = self.errors(contrasts, sources)
        return np.asarray(special.stdtrit(freedom, 1 - alpha / 2) * error)


def estimate(panel: Panel) -> Estimate:
    """Each model's mean score, and a delete-one-level jackknife for the items and for each nuisance factor.

    The variances are added, which counts an interaction once for each of its factors and so errs on the wide side.
    """
    groups = clusters(panel.units)
    item = groups.to_numpy()[pd.factorize(panel.units["item"])[0]]
    codes = {name: level_ranks(panel.units[name]).to_numpy() for name in panel.factors}
    crossed, arms = _design(codes, len(item))
    # A factor that was varied alone moves the estimate by its levels' mean less its reference level.
    terms = [(1, crossed), *(term for arm, anchor in arms.values() for term in ((1, arm), (-1, anchor)))]
    scores = sum(sign * panel.select(keep).points.mean(axis=1) for sign, keep in terms)
    without_item = sum(sign * _moves(panel.select(keep), item[keep], item.max() + 1) for sign, keep in terms)
    moves, freedom = {"item": np.asarray(without_item)}, {"item": _freedom(item)}
    for name, levels in codes.items():
        keep = arms[name][0] if name in arms else crossed
        if (level := pd.factorize(levels[keep])[0]).any():
            moves[name], freedom[name] = _moves(panel.select(keep), level, level.max() + 1), _freedom(level)
    # Two more items that differ: models that happen to agree on every item are not thereby known to be equal.
    floor = 2 * (100 / len(groups)) ** 2 if panel.metric in ("accuracy", "pass@1") else 0.0
    return Estimate(np.round(scores, 9), moves, freedom, floor, bool(arms))


def _design(codes: dict[str, Codes], size: int) -> tuple[Mask, dict[str, tuple[Mask, Mask]]]:
    """The units of the crossed part; and for each factor varied alone, its units and those at its reference level."""
    crossed, frame = np.ones(size, dtype=bool), pd.DataFrame(codes)
    if len(codes) < 2:
        return crossed, {}
    settings, arms = frame.drop_duplicates(), {}
    for name in codes:
        reference, others = settings[name].mode().min(), settings.drop(columns=name)
        if len(beside := others[settings[name] != reference].drop_duplicates()) == 1:
            arm = (frame[others.columns] == beside.iloc[0]).all(axis=1).to_numpy()
            if (anchor := arm & (codes[name] == reference)).any():
                crossed &= codes[name] == reference
                arms[name] = arm, anchor
    return (crossed, arms) if crossed.any() else (~crossed, {})


def _moves(panel: Panel, groups: Codes, size: int) -> Floats:
    totals, sizes = panel.totals(groups, size)
    without = (sizes * panel.points.mean(axis=1, keepdims=True) - totals) / np.maximum(sizes.sum() - sizes, 1)
    return np.asarray((without - without.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / size))


def _freedom(groups: Codes) -> float:
    """One less than the number of levels, where a small subject, or a level barely begun, counts for little."""
    sizes = np.bincount(groups).astype(float)
    return max(float(sizes.sum() ** 2 / (sizes**2).sum()) - 1, 1.0) if len(sizes) > 1 else np.nan
