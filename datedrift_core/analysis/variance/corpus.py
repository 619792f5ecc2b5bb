"""Each cell's response. A corpus score is no mean over segments, so a segment gets its jackknife pseudo-value."""

import numpy as np
import pandas as pd

from datedrift_core.analysis.mixed_models.layout import Floats
from datedrift_core.analysis.selection import varied

CORPUS = ("bleu", "chrf")


def response_values(cells: pd.DataFrame, response: str) -> Floats:
    """A column, or for "bleu" and "chrf" values from 0 to 1 whose mean at each setting is its corpus score."""
    if response in cells or response not in CORPUS:
        return np.asarray(cells[response].to_numpy(float, na_value=np.nan))
    values = np.full(len(cells), np.nan)
    scored = np.flatnonzero(cells[f"{response}_stats"].notna())
    statistics = cells[f"{response}_stats"].to_numpy()[scored]
    settings = cells.iloc[scored].groupby(["date", *varied(cells)], observed=True, dropna=False)
    for rows in settings.indices.values():
        counts = np.array(list(statistics[rows]), float)
        total = counts.sum(axis=0, keepdims=True)
        left_out = corpus_values(total - counts, response)
        values[scored[rows]] = corpus_values(total, response) + (len(rows) - 1) * (left_out.mean() - left_out)
    return values


def corpus_values(counts: Floats, response: str) -> Floats:
    """BLEU or chrF from 0 to 1, for each row of summed statistics."""
    return _bleu(counts) if response == "bleu" else _chrf(counts)


# sacreBLEU scores one corpus at a time, and the jackknife needs one for every cell. The tests hold these two to it.
def _bleu(counts: Floats) -> Floats:
    length, reference, matches, grams = counts[:, 0], counts[:, 1], counts[:, 2:6], counts[:, 6:10]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=1))
    precision = np.exp(np.log(smoothed / np.maximum(grams, 1)).mean(axis=1))
    brevity = np.exp(np.minimum(1 - reference / np.maximum(length, 1), 0))
    return np.where(matches.any(axis=1) & grams.all(axis=1), brevity * precision, 0.0)


def _chrf(counts: Floats) -> Floats:
    found, wanted, matches = counts[:, 0::3], counts[:, 1::3], counts[:, 2::3]
    orders = np.maximum(((found > 0) & (wanted > 0)).sum(axis=1), 1)
    precision = (matches / np.maximum(found, 1)).sum(axis=1) / orders
    recall = (matches / np.maximum(wanted, 1)).sum(axis=1) / orders
    return np.asarray(5 * precision * recall / np.maximum(4 * precision + recall, 1e-300))
