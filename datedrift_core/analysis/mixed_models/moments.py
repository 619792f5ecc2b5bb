"""Moment estimates of variance components, and their delete-one-level jackknife, without a single refit.

Over the pairs of rows that share a group of one term, the sum of products has an expectation that is linear in the
variances. On a balanced design the solution is the ANOVA estimate. On others it is less efficient than REML, so its
jackknife variance errs on the wide side.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from datedrift_core.analysis.mixed_models.intervals import jackknife_variance
from datedrift_core.analysis.mixed_models.layout import MEAN, Floats, Layout, Term

_SWEEPS = 3


def moments(layout: Layout, terms: Sequence[Term], values: Floats, balanced: bool) -> tuple[Floats, dict[str, Floats]]:
    """Each term's estimate, and for each factor with three or more levels each term's jackknife variance."""
    patterns = [*terms, MEAN]
    factors = [name for name in layout.factors if layout.groups(frozenset([name])) > 2]
    parent = cache(layout.parent)

    def without_each_level(term: Term, factor: str, sums: Floats, finer: Floats) -> Floats:
        """The sum of the squared group sums, with each level of the factor left out in turn."""
        lost = sums**2 if factor in term else finer * (2 * sums[parent(term, term | {factor})] - finer)
        return np.asarray(sums @ sums - np.bincount(parent(frozenset([factor]), term | {factor}), lost))

    @cache
    def pairs(term: Term, factor: str) -> Floats:
        return without_each_level(term, factor, layout.sizes(term), layout.sizes(term | {factor}))

    overlaps = layout.overlaps(patterns)
    reduced = {f: np.array([[pairs(a | b, f) for b in patterns] for a in patterns]).T for f in factors}
    # In an unbalanced design a large main effect leaks into the moments of the other terms, so it is swept out first.
    mains = [] if balanced else [layout.term([name]) for name in layout.factors]
    sweeps = [tuple(main for main in mains if not term <= main) for term in terms]
    estimates, jackknife = np.zeros(len(terms)), {factor: np.zeros(len(terms)) for factor in factors}
    for sweep in dict.fromkeys(sweeps):
        rest = values - values.mean()
        for main in sweep * _SWEEPS:
            rest -= layout.means(main, rest)
        needed = {term | extra for term in patterns for extra in (MEAN, *(frozenset([f]) for f in factors))}
        sums = {term: np.asarray(np.bincount(layout.codes(term), rest), float) for term in needed}
        chosen = [place for place, other in enumerate(sweeps) if other == sweep]
        estimates[chosen] = _solve(overlaps, np.array([sums[term] @ sums[term] for term in patterns]))[chosen]
        for f in factors:
            products = np.array([without_each_level(term, f, sums[term], sums[term | {f}]) for term in patterns])
            solutions = _solve(reduced[f], products.T)
            jackknife[f][chosen] = [jackknife_variance(solutions[:, place]) for place in chosen]
    return estimates, jackknife


def _solve(overlaps: Floats, products: Floats) -> Floats:
    """One system or a stack of them. The ridge settles those in which some terms are confounded."""
    scale = np.sqrt(np.diagonal(overlaps, axis1=-2, axis2=-1))
    matrix = overlaps / scale[..., None] / scale[..., None, :] + 1e-13 * np.eye(scale.shape[-1])
    return np.asarray(np.linalg.solve(matrix, (products / scale)[..., None])[..., 0] / scale)
