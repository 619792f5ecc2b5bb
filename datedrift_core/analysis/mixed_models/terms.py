"""Which terms of a model a design can separate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from datedrift_core.analysis.mixed_models.layout import MEAN, RESIDUAL, Layout, Term


@dataclass
class Model:
    terms: dict[str, Term] = field(default_factory=dict)  # the residual comes last
    confounded: list[str] = field(default_factory=list)  # fitted, but only sums of them mean anything
    notes: list[str] = field(default_factory=list)


def choose_terms(layout: Layout, wanted: Sequence[Sequence[str]]) -> Model:
    """The wanted terms, less those that the design cannot separate, with a note on each of these."""
    model = Model()
    names: dict[Term, list[Sequence[str]]] = {}
    for factors in sorted(wanted, key=len):
        name, term = ":".join(factors), layout.term(factors)
        singles = [layout.term([factor]) for factor in factors]
        if len(factors) > 1 and layout.residual in singles:
            continue
        if term == layout.residual:
            model.notes.append(f"Each level of {name} has one row, so {name} is part of the residual.")
        elif len(factors) == 2 and term in singles:
            inner, outer = factors if term == singles[0] else factors[::-1]
            if singles[0] != singles[1]:
                model.notes.append(f"{inner} is nested in {outer}, so there is no separate {name}.")
        elif term in names and len(names[term][0]) < len(factors):
            model.notes.append(f"{name} is the same grouping as {':'.join(names[term][0])}, which includes it.")
        elif len(factors) == 2 and not _has_cycle(layout, *singles):
            model.notes.append(f"{' and '.join(factors)} are not varied together, so {name} cannot be estimated.")
        else:
            names.setdefault(term, []).append(factors)
    for term, aliases in names.items():
        spelled = [":".join(factors) for factors in aliases]
        model.terms["+".join(spelled)] = term
        if len(spelled) > 1:
            model.notes.append(f"{' and '.join(spelled)} always change together, so only their sum is given.")
    model.terms[RESIDUAL] = layout.residual
    model.confounded = _dependent(layout, model.terms)
    if model.confounded:
        model.notes.append(f"This design cannot separate {', '.join(model.confounded)}, so they get no number.")
    return model


def _has_cycle(layout: Layout, a: Term, b: Term) -> bool:
    """An interaction shows only where the cells outnumber what the two main effects can fit."""
    cells, levels = layout.groups(a | b), layout.groups(a) + layout.groups(b)
    if cells >= levels:
        return True
    edges = layout.parent(a, a | b), layout.groups(a) + layout.parent(b, a | b)
    parts, _ = connected_components(coo_array((np.ones(cells), edges), shape=(levels, levels)), directed=False)
    return bool(cells > levels - parts)


def _dependent(layout: Layout, terms: Mapping[str, Term]) -> list[str]:
    """The terms whose covariance pattern is a combination of the others'."""
    overlaps = layout.overlaps([*terms.values(), MEAN])
    scale = np.sqrt(np.diag(overlaps))
    values, vectors = np.linalg.eigh(overlaps / np.outer(scale, scale))
    involved = np.abs(vectors[:-1, values < 1e-12]).sum(axis=1) > 1e-6
    return [name for name, found in zip(terms, involved, strict=True) if found]
