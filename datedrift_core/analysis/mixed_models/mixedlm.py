"""statsmodels' MixedLM, on small tables as its matrices are dense: the fixed effect of shots, and a cross-check."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datedrift_core.analysis.mixed_models.layout import RESIDUAL, Layout
from datedrift_core.analysis.mixed_models.table import decompose
from datedrift_core.analysis.mixed_models.terms import choose_terms
from datedrift_core.analysis.selection import at_reference, varied
from datedrift_core.analysis.variance.blocks import KEYS, LOG_ODDS, blocks
from datedrift_core.analysis.variance.components import crossed, fullest_date
from datedrift_core.columns import SAMPLED_FACTORS
from datedrift_core.errors import InputError, suggest

_RANDOM = re.compile(r"\(\s*1\s*\|\s*([\w:\s]+?)\s*\)")
_ITEMS, _DATES, _LEVELS = 16, 4, 3


class CrossCheck(NamedTuple):
    variances: pd.DataFrame  # term, mixedlm, and datedrift where it can fit the same model
    fixed: pd.DataFrame  # term, estimate, standard_error
    subset: pd.DataFrame  # the cells that were fitted; `y` is the response
    response: str
    converged: bool


def cross_check(cells: pd.DataFrame, formula: str) -> CrossCheck | None:
    """Fit `y ~ 1 + (1|item) + (1|item:date) + …` to a corner of the run's first block.

    `y` is the log-odds, or else the score; any numeric column may stand in its place. Terms that the corner cannot
    separate are left out. None where no term is left.
    """
    response, tilde, right = (part.strip() for part in formula.partition("~"))
    fixed = " + ".join(filter(None, map(str.strip, _RANDOM.sub("", right).split("+")))) or "1"
    if not tilde or "|" in fixed:
        raise InputError(f'Cannot read the formula "{formula}". Write it as "y ~ 1 + (1|item) + (1|item:date)".')
    wanted = [tuple(re.split(r"\s*:\s*", term)) for term in _RANDOM.findall(right)]
    names = list(dict.fromkeys(name for term in wanted for name in term))
    if (block := next(blocks(cells), None)) is None:
        return None
    best = LOG_ODDS if LOG_ODDS in block.responses else block.responses[0]
    table = block.cells.assign(y=block.cells[best])
    for name in (response, *names):
        if name not in table:
            raise InputError(f'The formula names "{name}", which is no column. {suggest(name, table.columns)}')
    free = [name for name in block.factors if name in names or re.search(rf"\b{name}\b", fixed)]
    table = at_reference(table[np.isfinite(table[response])], free)
    table = table if "date" in free else fullest_date(table)
    for name, most in {"item": _ITEMS, **dict.fromkeys(free, _LEVELS), "date": _DATES}.items():
        table = table[table[name].isin(table[name].drop_duplicates().sort_values()[:most])]
    table = table.dropna(subset=[name for name in names if table[name].nunique() > 1])
    terms = _separable(table, wanted)
    if not terms or table[response].nunique() < 2:
        return None
    variances, effects, converged = _fit(table, response, fixed, terms)
    frame = pd.DataFrame({"term": list(variances), "mixedlm": list(variances.values()), "datedrift": np.nan})
    mains = [term[0] for term in terms if len(term) == 1]
    if fixed == "1" and {name for term in terms for name in term} == set(mains):
        ours = decompose(table, response, mains, [term for term in terms if len(term) > 1])
        frame["datedrift"] = frame["term"].map(ours.components)
    return CrossCheck(frame, effects, table, best if response == "y" else response, converged)


def shots_effect(cells: pd.DataFrame) -> pd.DataFrame:
    """The change in mean score, in points, from the fewest shots (`against`) to each other number, with its error.

    Every factor has a random effect and one by shots. To keep the model small, the levels of each factor are pooled in
    a few groups, which are random effects as well: all cells count, and the error has fewer degrees of freedom.
    """
    rows = []
    arms = [block.cells.assign(y=100 * block.cells[block.responses[0]]) for block in blocks(cells)]
    for key, table in pd.concat(arms).groupby(KEYS[:-1], observed=True) if arms else ():
        table = at_reference(table, ["shots", *SAMPLED_FACTORS])
        shots = sorted(table["shots"].unique())
        if len(shots) < 2:
            continue
        factors = [name for name in ("date", *varied(table)) if name == "shot_set" or crossed(table, name, "shots")]
        table = at_reference(table, ["shots", *factors])
        for name in ("item", *(name for name in factors if name != "shot_set")):
            table = table[table.groupby(name, observed=True, dropna=False)["shots"].transform("nunique") == len(shots)]
        pools = {
            name: pd.factorize(table[name])[0] % (_ITEMS if name == "item" else _LEVELS) for name in ("item", *factors)
        }
        pooled = _pool(table.assign(**pools), list(pools))
        if pooled["item"].nunique() < 3 or pooled["y"].nunique() < 2:
            continue
        pooled["shots"] = pooled["shots"].astype(int)
        wanted = [(name,) for name in pools if name != "shot_set"] + [(name, "shots") for name in pools]
        terms = _separable(pooled, [("shots",), *wanted])
        _, effects, converged = _fit(pooled, "y", "C(shots)", [term for term in terms if term != ("shots",)])
        for level, found in zip(shots[1:], effects.iloc[1:].itertuples(), strict=True):
            rows.append((*key, level, shots[0], found.estimate, found.standard_error, converged))
    return pd.DataFrame(rows, columns=[*KEYS, "against", "change", "standard_error", "converged"])


def _pool(table: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """A row for each pool. Pools differ in size, so each counts by its cells, and every arm keeps its mean."""
    pools = table.groupby([*factors, "shots"], observed=True)["y"].agg(["sum", "size"]).reset_index()
    arm = pools.groupby("shots", observed=True)[["sum", "size"]].transform("mean")
    mean = arm["sum"] / arm["size"]
    return pools.assign(y=mean + (pools["sum"] - mean * pools["size"]) / arm["size"])


def _separable(table: pd.DataFrame, wanted: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    wanted = [term for term in wanted if all(table[name].nunique() > 1 for name in term)]
    if not wanted:
        return []
    model = choose_terms(Layout({name: pd.factorize(table[name])[0] for term in wanted for name in term}), wanted)
    return [term for term in wanted if ":".join(term) in model.terms and ":".join(term) not in model.confounded]


def _fit(
    table: pd.DataFrame, response: str, fixed: str, terms: Sequence[tuple[str, ...]]
) -> tuple[dict[str, float], pd.DataFrame, bool]:
    from statsmodels.regression.mixed_linear_model import MixedLM

    groups = {f"term{place}": table.groupby(list(term), observed=True).ngroup() for place, term in enumerate(terms)}
    categories = {
        name: column.cat.remove_unused_categories() for name, column in table.select_dtypes("category").items()
    }
    data = table.assign(**categories, **groups)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a variance at zero is no fault, and convergence is reported
        model = MixedLM.from_formula(
            f"{response} ~ {fixed}",
            data,
            groups=np.zeros(len(data)),  # one group is how it takes crossed factors
            re_formula="0",
            vc_formula={name: f"0 + C({name})" for name in groups},
        )
        try:
            # Its gradient methods stop far from the optimum when a variance is near zero, and may call that success.
            result: Any = model.fit(reml=True, method=["powell"], ftol=1e-6)
        except np.linalg.LinAlgError:
            empty = pd.DataFrame({"term": model.exog_names, "estimate": np.nan, "standard_error": np.nan})
            return dict.fromkeys([*map(":".join, terms), RESIDUAL], np.nan), empty, False
        effects = pd.DataFrame({"estimate": result.fe_params, "standard_error": result.bse_fe})
    found = dict(zip(model.exog_vc.names, result.vcomp, strict=True))
    variances = {":".join(term): float(found[name]) for term, name in zip(terms, groups, strict=True)}
    return variances | {RESIDUAL: float(result.scale)}, effects.reset_index(names="term"), bool(result.converged)
