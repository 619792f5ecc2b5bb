"""Each level's own score: a few chosen wordings are better listed than summed up in one variance."""

import numpy as np
import pandas as pd

from datedrift_core.analysis.joined import crossed_rows
from datedrift_core.analysis.mixed_models.intervals import jackknife_variance
from datedrift_core.analysis.selection import at_reference
from datedrift_core.analysis.variance.blocks import KEYS, blocks
from datedrift_core.analysis.variance.components import crossed, fullest_date
from datedrift_core.analysis.variance.spread import spread
from datedrift_core.columns import SAMPLED_FACTORS

_GROUPS = 10


def level_means(cells: pd.DataFrame, factor: str = "wording") -> pd.DataFrame:
    """Each level's `score` in points, from differences within items.

    Where the levels saw different items or settings, the scores are estimates, and `standard_error` is that of a
    level's distance from the mean.
    """
    frames = []
    for block in blocks(cells):
        if factor not in block.factors:
            continue
        response, table = block.responses[0], at_reference(block.cells, SAMPLED_FACTORS)
        table = table[crossed_rows(table)]
        paired = spread(table, factor, response)
        if paired is not None and np.isclose(paired.per_comparison, paired.items):
            found = paired.means.to_frame("score")
        else:
            # Cells that match in all else are few; cells that match in the item alone carry the other factors' noise.
            exact = [name for name in block.factors if name in SAMPLED_FACTORS and name != factor]
            table = table if crossed(table, "date", factor) else fullest_date(table)
            ways = [_estimate(table, factor, response, held) for held in ([exact, []] if exact else [[]])]
            found = min(ways, key=lambda way: way["standard_error"].fillna(np.inf).max())
            found["score"] += table[response].mean()
        frames.append((100 * found.dropna()).reset_index(names=factor).assign(**block.key, response=response))
    columns = [*KEYS, "response", factor, "score", "standard_error"]
    return (pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()).reindex(columns=columns)


def _estimate(table: pd.DataFrame, factor: str, response: str, held: list[str]) -> pd.DataFrame:
    """The levels' distances from their mean, with errors from a jackknife over groups of items."""
    merged = table.groupby(["item", factor, *held], observed=True)[response].mean().reset_index()
    levels, group = pd.Index(merged[factor].drop_duplicates().sort_values().to_numpy()), pd.factorize(merged["item"])[0]

    def distances(rows: pd.DataFrame) -> pd.Series:
        paired = spread(rows, factor, response)
        if paired is None or paired.df < len(levels) - 1:
            return pd.Series(np.nan, levels)
        return paired.means - paired.means.mean()

    left_out = pd.DataFrame([distances(merged[group % _GROUPS != number]) for number in range(_GROUPS)])
    errors = np.sqrt(left_out.apply(jackknife_variance)).where(left_out.notna().all())
    return pd.DataFrame({"score": distances(merged), "standard_error": errors})
