"""Each factor's effect on a run's benchmark scores, in points."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datedrift_core.analysis.date_effect.shift import shift_test
from datedrift_core.analysis.joined import crossed_block
from datedrift_core.analysis.selection import at_reference, date_series, rows_where, varied
from datedrift_core.analysis.variance.blocks import KEYS, LOG_ODDS, Block, blocks, root, unit
from datedrift_core.analysis.variance.components import fit_cells, fullest_date, score_variance
from datedrift_core.analysis.variance.corpus import response_values
from datedrift_core.analysis.variance.spread import spread
from datedrift_core.columns import SAMPLED_FACTORS

#: Coefficients of variation of accuracy, in per cent: Llama 3.1 8B on MMLU, in Table 5 of Sanz-Guerrero et al. (2026).
PAPER_CV = {"date": 0.78, "wording": 0.78, "order": 0.75, "batch_size": 0.61, "dtype": 0.52, "device": 0.48}
#: With fewer items that change score, shift and churn cannot be told apart.
FEW_CHANGES = 30
PAIRS, REML, NOT_SEPARABLE = "paired cells", "REML", "not separable"


class Effect(NamedTuple):
    """Variances of the score over all items: `shift + churn`, with limits for that sum."""

    shift: float = np.nan
    churn: float = np.nan
    low: float = np.nan
    high: float = np.nan
    method: str = NOT_SEPARABLE


def orders_per_item(studies: Iterable[Mapping[str, Any]]) -> bool:
    """Whether these studies permute each item's options apart, which leaves `order` no main effect."""
    flags = [bool(study.get("order_per_item")) for study in studies]
    return bool(flags) and all(flags)


def effect(cells: pd.DataFrame, factor: str, response: str = "score", order_per_item: bool = False) -> Effect:
    """From paired cells; but where a sampled design leaves few pairs, from a REML fit on one date."""
    paired = spread(cells, factor, response)
    if factor in SAMPLED_FACTORS and (paired is None or paired.per_comparison < paired.items / 2):
        table = fullest_date(at_reference(cells, SAMPLED_FACTORS))
        factors = [name for name in varied(table) if name in SAMPLED_FACTORS]
        found = fit_cells(table, response, factors, order_per_item) if factor in factors else None
        if found is not None and found.converged and not found.confounded:
            needed = {f"item:{name}" for name in factors if len(factors) > 1}
            if needed | ({factor} - ({"order"} if order_per_item else set())) <= set(found.components):
                items = cells["item"].nunique()
                shift, churn, low, high = score_variance(found.table, factor, items)
                return Effect(shift, churn / items, low, high, REML)
    if paired is None:
        return Effect()
    return Effect(paired.shift, paired.churn / paired.items, *paired.interval(), PAIRS)


def factor_effects(cells: pd.DataFrame, order_per_item: bool = False) -> pd.DataFrame:
    """A row for each block, response and factor. Sizes are standard deviations, in points or in log-odds.

    `sd` (`low` to `high`) is how far the score moves between levels at one setting of everything else; `shift` and
    `churn` are its parts; `cv` is `sd` in per cent of `mean`; `item_error` is the score's standard error from the
    choice of items; `changed` counts the items that were seen to differ. For the date, `p` tests the shift and
    `observed` is the standard deviation of the daily scores at the reference setting.
    """
    rows = []
    for whole in blocks(cells):
        block = replace(whole, cells=crossed_block(whole.cells))
        for response in block.responses:
            table = rows_where(block.cells, np.isfinite(block.cells[response]))
            settings = table.groupby(["date", *varied(table)], observed=True, dropna=False)[response]
            within = (table[response] - settings.transform("mean")).pow(2).sum() / max(len(table) - settings.ngroups, 1)
            items, scale, mean = table["item"].nunique(), unit(response), table[response].mean()
            for factor in block.factors:
                found = effect(table, factor, response, order_per_item)
                variances = {"sd": found.shift + found.churn, **dict(zip(found._fields[:4], found[:4], strict=True))}
                row = {name: scale * root(value) for name, value in {**variances, "item_error": within / items}.items()}
                row |= {"mean": scale * mean, "changed": _changed(table, factor, response, found.method)}
                if response != LOG_ODDS and mean > 0:
                    row["cv"] = 100 * row["sd"] / row["mean"]
                if factor == "date" and found.method != NOT_SEPARABLE:
                    row |= {"p": shift_test(table, response), "observed": scale * _daily_sd(block, response)}
                about = {"response": response, "factor": factor, "levels": table[factor].nunique(), "items": items}
                rows.append({**block.key, **about, **row, "method": found.method})
    sizes = ["sd", "low", "high", "shift", "churn", "item_error", "mean", "cv", "observed", "p"]
    frame = pd.DataFrame(rows, columns=[*KEYS, "response", "factor", "levels", "items", "changed", *sizes, "method"])
    return frame.assign(paper_cv=frame["factor"].map(PAPER_CV).where(frame["response"] == "score"))


def date_check(effects: pd.DataFrame, components: pd.DataFrame) -> pd.DataFrame:
    """The date's spread three ways: `sd` as in `factor_effects`, summed `from_components`, and as `observed`."""
    keys, rows = [*KEYS, "response"], []
    dated = components[components["fit"].str.startswith("item × date")]
    fits = {key: rows[rows["fit"] == rows["fit"].iloc[0]] for key, rows in dated.groupby(keys)}
    for row in effects[(effects["factor"] == "date") & effects["sd"].notna()].to_dict("records"):
        key, summed = tuple(row[name] for name in keys), np.nan
        if key in fits and not fits[key]["lost"].iloc[0] and (fits[key]["term"] == "date").any():
            shift, churn, *_ = score_variance(fits[key], "date", row["items"])
            summed = unit(row["response"]) * root(shift + churn / row["items"])
        rows.append((*key, row["sd"], summed, row["observed"]))
    return pd.DataFrame(rows, columns=[*keys, "sd", "from_components", "observed"])


def _changed(cells: pd.DataFrame, factor: str, response: str, method: str) -> float:
    if method == NOT_SEPARABLE:
        return np.nan
    others = [name for name in ("item", "date", *varied(cells)) if name != factor]
    series = cells[cells[factor].notna()].groupby(others, observed=True, dropna=False)[response]
    return float((series.max() > series.min()).groupby("item", observed=True).any().sum())


def _daily_sd(block: Block, response: str) -> float:
    series = date_series(rows_where(block.cells, block.cells["date"].notna() & np.isfinite(block.cells[response])))
    # A corpus score must be taken afresh on these segments.
    values = response_values(series.drop(columns=["bleu", "chrf"], errors="ignore"), response)
    return float(pd.Series(values, series.index).groupby(series["date"], observed=True).mean().std())
