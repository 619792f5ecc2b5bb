"""Fit a model's variance components in the way that its design allows, and give each an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datedrift_core.analysis.mixed_models.balanced import fit_balanced
from datedrift_core.analysis.mixed_models.intervals import Z, beyond_chi_square, limits
from datedrift_core.analysis.mixed_models.layout import RESIDUAL, Floats, Layout, Term
from datedrift_core.analysis.mixed_models.moments import moments
from datedrift_core.analysis.mixed_models.reml import fit_reml

CLOSED_FORM, SPARSE_REML = "REML in closed form", "sparse REML"


class Fit(NamedTuple):
    variances: Floats
    unclipped: Floats  # unbiased, so possibly negative; the variances themselves where the design is unbalanced
    bounds: Floats  # a row (low, high) for each term
    method: str
    converged: bool


def fit(layout: Layout, terms: Sequence[Term], values: Floats) -> Fit:
    """`terms` ends in the residual."""
    if np.ptp(values) == 0:
        return Fit(np.zeros(len(terms)), np.zeros(len(terms)), np.full((len(terms), 2), np.nan), CLOSED_FORM, True)
    for term in sorted(terms[:-1], key=layout.groups):
        collapsed = np.empty(layout.groups(term))
        collapsed[layout.codes(term)] = values
        if np.array_equal(collapsed[layout.codes(term)], values):
            return _fit_collapsed(layout, terms, term, collapsed)
    balanced = layout.is_balanced(terms) and min(layout.degrees(terms).values()) > 0
    rough, jackknife = moments(layout, terms, values, balanced)
    if balanced:
        variances, unclipped, converged = fit_balanced(layout, terms, values)
    else:
        variances, converged = fit_reml(layout, terms, values, rough)
        unclipped = variances
    bounds = _bounds(layout, terms, variances, jackknife)
    return Fit(variances, unclipped, bounds, CLOSED_FORM if balanced else SPARSE_REML, converged)


def _fit_collapsed(layout: Layout, terms: Sequence[Term], finest: Term, values: Floats) -> Fit:
    """Nothing varies within the groups of `finest`, as when no answer flips. The likelihood has no maximum then.

    Each group counts as one row, and the terms that cut across the groups are zero.
    """
    smaller = Layout({name: layout.parent(frozenset([name]), finest) for name in sorted(finest - {RESIDUAL})})
    kept = [*(term for term in terms if term < finest), finest]
    inner = fit(smaller, [*kept[:-1], smaller.residual], values)
    variances, unclipped, bounds = np.zeros(len(terms)), np.zeros(len(terms)), np.full((len(terms), 2), np.nan)
    places = [terms.index(term) for term in kept]
    variances[places], unclipped[places], bounds[places] = inner.variances, inner.unclipped, inner.bounds
    return Fit(variances, unclipped, bounds, inner.method, inner.converged)


def _bounds(layout: Layout, terms: Sequence[Term], variances: Floats, jackknife: dict[str, Floats]) -> Floats:
    carried, degrees = layout.carried(terms), layout.working_degrees(terms)
    squares, bounds = carried @ variances, []
    for place, term in enumerate(terms):
        next_finer = [term < other and not any(term < between < other for between in terms) for other in terms]
        subtracted = np.sum((2 * (carried[place] * squares) ** 2 / degrees)[next_finer])
        others = sum(variance[place] for factor, variance in jackknife.items() if factor not in term)
        own = [variance[place] for factor, variance in jackknife.items() if factor in term]
        heavy = beyond_chi_square(squares[place], degrees[place], own)
        low, high = np.subtract(limits(squares[place], squares[place], degrees[place], heavy), squares[place])
        # The noise that is taken off the mean square is as likely too large as too small.
        noise = Z * np.sqrt(max(others, subtracted))
        bounds.append((max(variances[place] - np.hypot(low, noise), 0), variances[place] + np.hypot(high, noise)))
    return np.array(bounds)
