"""The date's spread against its controls: a placebo line, numerical noise, other seeds and fewer shots."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri

from datedrift_core.analysis.joined import crossed_block
from datedrift_core.analysis.mixed_models.intervals import TAIL, Z, jackknife_variance, limits
from datedrift_core.analysis.selection import varied
from datedrift_core.analysis.variance.blocks import KEYS, Block, blocks, root, unit
from datedrift_core.analysis.variance.corpus import response_values
from datedrift_core.analysis.variance.spread import Spread, spread


class Ratio(NamedTuple):
    """Of two standard deviations, `top` and `bottom`, with its 95% interval. NaN marks what cannot be given."""

    ratio: float = np.nan
    low: float = np.nan
    high: float = np.nan
    top: float = np.nan
    bottom: float = np.nan


def spread_ratio(top: pd.DataFrame, bottom: pd.DataFrame, response: str = "score", over: str = "date") -> Ratio:
    """The spread over dates in `top` against the spread over `over` in `bottom`, on the items that both have.

    Each is the cells of one model, task and arm. A zero denominator gives no ratio.
    """
    first = spread(top[top["item"].isin(bottom["item"].unique())], "date", response)
    second = spread(bottom[bottom["item"].isin(top["item"].unique())], over, response)
    if first is None or second is None:
        return Ratio()
    # An unfinished arm can compare fewer items, and churn must be averaged over as many on both sides.
    items = min(first.items, second.items)
    a, b = (side.shift + side.churn / items for side in (first, second))
    if b <= 1e-9 * second.scale:
        return Ratio(top=root(a), bottom=0.0)
    if not first.changed:
        return Ratio(0.0, top=0.0, bottom=root(b))
    scale_a, scale_b = max(a, first.scale), max(b, second.scale)
    paired = _influence(first).div(scale_a).sub(_influence(second).div(scale_b), fill_value=0)
    # Normal churn alone would give the jackknife this much, which F already holds.
    normal = sum(4 * max(side.churn, 0) / side.per_comparison / side.scale / side.df for side in (first, second))
    extra = max(jackknife_variance(paired) - normal, 0)
    extra += first.heavy_tails() / scale_a**2 + second.heavy_tails() / scale_b**2
    # F takes the two sets of levels as independent. On the same dates they tend to agree, which errs on the wide side.
    down = np.hypot(np.log(fdtri(first.df, second.df, 1 - TAIL)), Z * np.sqrt(extra))
    up = np.hypot(np.log(fdtri(second.df, first.df, 1 - TAIL)), Z * np.sqrt(extra))
    return Ratio(root(a / b), root(a / scale_b * np.exp(-down)), root(scale_a / b * np.exp(up)), root(a), root(b))


def _influence(side: Spread) -> pd.Series:
    return side.left_out(side.without_item) - side.variance


def control_ratios(cells: pd.DataFrame) -> pd.DataFrame:
    """For each block, response and `control` (placebo, repeat, seed, shots) the `Ratio`, with spreads in points.

    For shots, `top` is the date's spread with this block's shots and `bottom` with the fewest, `against`.
    """
    rows = []
    fewest: dict[tuple[object, ...], Block] = {}
    for block in sorted(blocks(cells, placebo=True), key=lambda block: block.key["shots"]):
        is_placebo = block.cells["placebo"].astype(bool)
        dated = Block(block.key, block.cells[~is_placebo], block.responses)
        if "date" not in dated.factors:
            continue
        controls = [("placebo", block.cells[is_placebo], "date")] if is_placebo.any() else []
        controls += [(name, dated.cells, name) for name in ("repeat", "seed") if name in dated.factors]
        base = fewest.setdefault(tuple(block.key[name] for name in KEYS[:-1]), dated)
        if base is not dated:
            controls.append(("shots", crossed_block(base.cells), "date"))
        for control, other, over in controls:
            for response in block.responses:
                found = spread_ratio(dated.cells, other, response, over)
                found = found._replace(top=found.top * unit(response), bottom=found.bottom * unit(response))
                against = base.key["shots"] if control == "shots" else None
                rows.append((*block.key.values(), response, control, against, *found))
    frame = pd.DataFrame(rows, columns=[*KEYS, "response", "control", "against", *Ratio._fields])
    return frame[frame["top"].notna()].astype({"against": "Int64"}).reset_index(drop=True)


def expected_change(cells: pd.DataFrame, response: str = "score") -> tuple[float, float, float]:
    """The variance over dates of the score that sampling gives on average, unclipped, and its 95% interval.

    It is the covariance of daily scores between seeds. That follows from the spread at one seed, C + W, and the spread
    of the mean over R seeds, C + W / R.
    """
    keys = ["item", "date", *(name for name in varied(cells) if name != "seed")]
    cells = cells[[*keys, "seed"]].assign(value=response_values(cells, response)).dropna(subset="value")
    cells = cells[cells.groupby(keys, observed=True)["value"].transform("size") > 1]
    means = cells.groupby(keys, observed=True)["value"].agg(value="mean", seeds="size").reset_index()
    single, pooled = spread(cells, "date", "value"), spread(means, "date", "value")
    if single is None or pooled is None:
        return np.nan, np.nan, np.nan
    weight = 1 / (1 - (1 / means["seeds"]).mean())
    estimate = weight * pooled.variance + (1 - weight) * single.variance
    left_out = _influence(pooled).mul(weight).add(_influence(single).mul(1 - weight), fill_value=0)
    extra = jackknife_variance(left_out) + pooled.heavy_tails()
    return estimate, *limits(estimate, pooled.scale, pooled.df, extra)


def expected_changes(cells: pd.DataFrame) -> pd.DataFrame:
    """`expected_change` as a standard deviation in points, for each block with several dates and seeds."""
    rows = []
    for block in blocks(cells):
        if {"date", "seed"} <= set(block.factors):
            response = block.responses[0]
            sizes = [root(variance) * unit(response) for variance in expected_change(block.cells, response)]
            rows.append((*block.key.values(), response, *sizes))
    return pd.DataFrame(rows, columns=[*KEYS, "response", "sd", "low", "high"]).dropna(subset="sd")
