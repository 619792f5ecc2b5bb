"""Fit a model's variance components in the way that its design allows, and give each an interval."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.optimize import nnls

from datedrift_core.analysis.mixed_models.intervals import Z, beyond_chi_square, limits
from datedrift_core.analysis.mixed_models.layout import RESIDUAL, Floats, Layout, Term
from datedrift_core.analysis.mixed_models.moments import moments
from datedrift_core.analysis.mixed_models.reml import fit_reml

CLOSED_FORM, SPARSE_REML = "REML in closed form", "sparse REML"
_STEPS = 200
Fit = tuple[pd.DataFrame, str, bool]


def fit(layout: Layout, terms: Sequence[Term], values: Floats, fixed: Floats) -> Fit:
    """A row for each term (`variance`, `low`, `high`, `unclipped`), the method, and whether it converged.

    `terms` ends in the residual. `fixed` has a column for each fixed effect but the mean, and so often none.
    """
    if np.ptp(values) == 0:
        return _zeros(terms), CLOSED_FORM, True
    for term in sorted(terms[:-1], key=layout.groups):
        if (collapsed := _by_group(layout, term, values)) is not None:
            return _fit_collapsed(layout, terms, term, collapsed, fixed)
    spent, orthogonal = np.zeros(len(terms)), True
    if fixed.size:
        fixed = orth(fixed - fixed.mean(axis=0))
        values = values - fixed @ (fixed.T @ values)
        spent, orthogonal = _spent_degrees(layout, terms, fixed)
    degrees = layout.degrees(terms)
    balanced = orthogonal and layout.is_balanced(terms) and all(degrees - spent > 0.5)
    rough, jackknife = moments(layout, terms, values, balanced)
    if balanced:
        variances, unclipped, converged = _fit_balanced(layout, terms, values, degrees - spent)
    else:
        variances, converged = fit_reml(layout, terms, values, rough, fixed)
        unclipped = variances
    low, high = _bounds(layout, terms, variances, jackknife, np.maximum(layout.working_degrees(terms) - spent, 1)).T
    table = pd.DataFrame({"variance": variances, "low": low, "high": high, "unclipped": unclipped})
    return table, CLOSED_FORM if balanced else SPARSE_REML, converged


def _fit_balanced(
    layout: Layout, terms: Sequence[Term], values: Floats, degrees: Floats
) -> tuple[Floats, Floats, bool]:
    """From the mean squares: REML's variances, the unbiased ones, and whether REML converged."""
    squares = {term: effect @ effect for term, effect in layout.strata(terms, values - values.mean())}
    observed = np.array([squares[term] for term in terms]) / degrees
    expected = layout.carried(terms) * np.array([[layout.rows / layout.groups(term)] for term in terms])
    unbiased = np.asarray(np.linalg.solve(expected, observed), float)
    variances, converged = (unbiased, True) if (unbiased >= 0).all() else _on_boundary(expected, observed, degrees)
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


def _spent_degrees(layout: Layout, terms: Sequence[Term], basis: Floats) -> tuple[Floats, bool]:
    """The degrees of freedom that fixed effects take from each term, and whether each lies within one term's.

    If so, least squares fits them as well as REML does, and the closed form still holds.
    """
    columns = [dict(layout.strata(terms, column)) for column in basis.T]
    grams = [basis.T @ np.column_stack([column[term] for column in columns]) for term in terms]
    return np.array([gram.trace() for gram in grams]), all(np.allclose(gram @ gram, gram) for gram in grams)


def _by_group(layout: Layout, term: Term, values: Floats) -> Floats | None:
    """One value for each group, if nothing varies within a group."""
    collapsed = np.empty(layout.groups(term))
    collapsed[layout.codes(term)] = values
    return collapsed if np.array_equal(collapsed[layout.codes(term)], values) else None


def _fit_collapsed(layout: Layout, terms: Sequence[Term], finest: Term, values: Floats, fixed: Floats) -> Fit:
    """Nothing varies within the groups of `finest`, as when no answer flips. The likelihood has no maximum then.

    Each group counts as one row, and the terms that cut across the groups are zero.
    """
    smaller = Layout({name: layout.parent(frozenset([name]), finest) for name in sorted(finest - {RESIDUAL})})
    kept = [*(term for term in terms if term < finest), finest]
    columns = [found for column in fixed.T if (found := _by_group(layout, finest, column)) is not None]
    fixed = np.reshape(columns, (-1, len(values))).T
    inner, method, converged = fit(smaller, [*kept[:-1], smaller.residual], values, fixed)
    table = _zeros(terms)
    table.iloc[[terms.index(term) for term in kept]] = inner.to_numpy()
    return table, method, converged


def _zeros(terms: Sequence[Term]) -> pd.DataFrame:
    return pd.DataFrame({"variance": 0.0, "low": np.nan, "high": np.nan, "unclipped": 0.0}, range(len(terms)))


def _bounds(
    layout: Layout, terms: Sequence[Term], variances: Floats, jackknife: dict[str, Floats], degrees: Floats
) -> Floats:
    carried = layout.carried(terms)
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
