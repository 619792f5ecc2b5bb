"""Balanced designs in closed form: the mean squares hold all that REML needs."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from datedrift_core.analysis.mixed_models.layout import Floats, Layout, Term

_STEPS = 200


def fit_balanced(
    layout: Layout, terms: Sequence[Term], values: Floats, spent: Floats | int = 0
) -> tuple[Floats, Floats, bool]:
    """The REML variances, the unbiased ones (the same unless one is negative), and whether REML converged.

    `spent` holds the degrees of freedom of each term that fixed effects took, if the values are their residuals.
    """
    squares = {term: effect @ effect for term, effect in layout.strata(terms, values - values.mean())}
    degrees = np.array([layout.degrees(terms)[term] for term in terms], float) - spent
    observed = np.array([squares[term] for term in terms]) / degrees
    expected = layout.carried(terms) * np.array([[layout.rows / layout.groups(term)] for term in terms])
    unbiased = np.asarray(np.linalg.solve(expected, observed), float)
    if (unbiased >= 0).all():
        return unbiased, unbiased, True
    variances, converged = _on_boundary(expected, observed, degrees)
    return variances, unbiased, converged


def _on_boundary(expected: Floats, observed: Floats, degrees: Floats) -> tuple[Floats, bool]:
    """Fisher scoring with no variance below zero. Clipping alone would leave the other variances too large."""
    floor = 1e-14 * observed.max()
    fitted = np.maximum(observed, floor)
    for _ in range(_STEPS):
        weights = np.sqrt(degrees) / fitted
        design = expected * weights[:, None]
        lengths = np.linalg.norm(design, axis=0)
        variances = nnls(design / lengths, observed * weights)[0] / lengths
        target = np.maximum(expected @ variances, floor)
        if np.allclose(target, fitted, rtol=1e-9, atol=0):
            return variances, True
        fitted = (fitted + target) / 2  # full steps can cycle between two sets of zeros
    return variances, False
