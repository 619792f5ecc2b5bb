"""The mixed-effects model of a run: its variance components, for each model, task and number of shots."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from datedrift_core.analysis.mixed_models.layout import RESIDUAL, Layout
from datedrift_core.analysis.mixed_models.reml import fit_binomial
from datedrift_core.analysis.mixed_models.table import COLUMNS, Decomposition, decompose
from datedrift_core.analysis.scores import response_values
from datedrift_core.analysis.selection import at_reference, crossed_rows, nuisance_factors, numbered
from datedrift_core.analysis.spread import root
from datedrift_core.analysis.variance.blocks import KEYS, Block, blocks, crossed, fullest_date, sample

#: An incomplete table with more rows is fitted on a seeded sample. Two factors alone allow ten times as many.
MOST_ROWS = 10_000


def fit_cells(cells: pd.DataFrame, response: str, factors: Sequence[str]) -> Decomposition | None:
    """Items, the factors and their two-way interactions. None where too few cells repeat an item."""
    random = ["item", *factors]
    table = cells[random].assign(**{response: response_values(cells, response, factors)})
    table = table[np.isfinite(table[response])].dropna()
    if table[random].nunique().min() < 2 or len(table) <= table["item"].nunique():
        return None
    if len(table) < table[random].nunique().prod():
        table = sample(table, MOST_ROWS * (10 if len(factors) == 1 else 1))
    if orders_per_item(cells) and "order" in factors:
        table = table.assign(**{"item:order": numbered(table, ["item", "order"])})
        random[random.index("order")] = "item:order"
    interactions: list[tuple[str, ...]] = list(combinations([name for name in random if name != "item:order"], 2))
    settings = tuple(name for name in random if name != "date")
    if "date" in factors and len(settings) > 2:
        # Left in the residual, how an item reacts to a whole setting would be charged to the date.
        interactions.append(tuple(name for name in settings if name != "item" or "item:order" not in settings))
    return decompose(table, response, random, interactions)


def orders_per_item(cells: pd.DataFrame) -> bool:
    """Whether each item's options were permuted apart, which leaves `order` no main effect."""
    return "order_per_item" in cells and bool(cells["order_per_item"].any())


def score_variance(fit: pd.DataFrame, factor: str, items: int) -> tuple[float, float, float, float]:
    """A factor's shift and churn from a table of components, and 95% limits for shift + churn / items.

    The limits join those of the components (Zou and Donner's method of variance estimates recovery).
    """
    names = fit["term"].str.split(":")
    own = np.array(["item" in term or term == [RESIDUAL] for term in names])
    held = np.array([factor in term or term == [RESIDUAL] for term in names])
    weights, estimates = held * np.where(own, 1 / items, 1.0), fit["unclipped"].to_numpy()
    below, above = (np.nan_to_num(weights * abs(fit[side] - fit["variance"]).to_numpy()) for side in ("low", "high"))
    # A shared term's lower limit is mostly cut off at zero, and cut distances would shrink if joined in quadrature.
    down, up = below[~own].sum() + np.linalg.norm(below[own]), np.linalg.norm(above)
    total = weights @ estimates
    low, high = (max(total - down, 0), max(total, 0) + up) if up else (np.nan, np.nan)
    return float(estimates[held & ~own].sum()), float(estimates[held & own].sum()), low, high


def run_components(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each block, response, `fit` and term, for single cells and in the response's own units.

    Factors that are crossed with the date share a fit. Every other one, and a longer series of dates at one setting,
    has a fit of its own. `rows` of its `cells` were fitted, and `lost` names terms that cannot be separated.
    """
    frames = []
    for block in blocks(cells):
        for factors, table in _tables(block):
            for response in block.responses:
                if (found := fit_cells(table, response, factors)) is not None:
                    about = {"response": response, "fit": " × ".join(["item", *factors]), "rows": found.rows}
                    state = {"cells": len(table), "method": found.method, "converged": found.converged}
                    frames.append(found.table.assign(**block.key, **about, **state, lost=", ".join(found.confounded)))
    columns = [*KEYS, "response", "fit", *COLUMNS, "rows", "cells", "method", "converged", "lost"]
    return pd.concat(frames, ignore_index=True)[columns] if frames else pd.DataFrame(columns=columns)


def binomial_check(cells: pd.DataFrame) -> pd.DataFrame:
    """The date's shift in points, from `score ~ (1|series) + (1|date)` as a `linear` and as a `binomial` model.

    A series is an item at one setting. The binomial figure is `logit_sd` times the mean slope of the link.
    """
    rows = []
    for block in blocks(cells, ["date"]):
        factors, table = next(_tables(block))
        if block.responses[0] != "score" or not table["score"].isin([0, 1]).all():
            continue
        table = sample(table[["item", *factors, "score"]].dropna(), 2 * MOST_ROWS)
        table = table.assign(series=numbered(table, ["item", *factors[1:]]))
        if table["series"].nunique() < 2 or table.groupby("series")["score"].nunique().max() < 2:
            continue
        layout = Layout({name: pd.factorize(table[name])[0] for name in ("series", "date")})
        terms = [frozenset([name]) for name in layout.factors]
        (_, logit), slope, converged = fit_binomial(layout, terms, table["score"].to_numpy(float))
        linear = decompose(table, "score", ["series", "date"], []).components.get("date", np.nan)
        sizes = np.round([100 * root(linear), 100 * slope * root(logit), root(logit)], 6)
        rows.append((*block.key.values(), len(table), *sizes, converged))
    return pd.DataFrame(rows, columns=[*KEYS, "rows", "linear", "binomial", "logit_sd", "converged"])


def _tables(block: Block) -> Iterator[tuple[list[str], pd.DataFrame]]:
    joint: list[str] = []
    for name in block.factors:
        if name in ("date", *nuisance_factors(block.cells)) and all(crossed(block.cells, name, one) for one in joint):
            joint.append(name)
    if joint:
        table = at_reference(block.cells, joint)
        table = table if "date" in joint else fullest_date(table)
        together = crossed_rows(table)
        yield joint, table[together]
        if not together.all():
            yield ["date"], at_reference(block.cells)
    for name in block.factors:
        if name not in joint:
            yield [name], fullest_date(at_reference(block.cells, [name]))
