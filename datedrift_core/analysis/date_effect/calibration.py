"""Expected calibration error (Guo et al., 2017) of the chosen option's probability."""

import numpy as np
import pandas as pd

from datedrift_core.analysis.screening import on_whole_days
from datedrift_core.analysis.selection import SERIES

BINS = 10


def daily_ece(series: pd.DataFrame) -> pd.DataFrame:
    """ECE in points, in the shape of `daily_scores`. Bins are of equal width and include their upper edge.

    A screened series has it on its whole days only.
    """
    keys = [*SERIES, "date"]
    cells = series[[*keys, "score"]].assign(confidence=on_whole_days(series, "confidence"))
    if cells["confidence"].isna().any():
        # A day with some confidences missing would be scored on other items than the rest.
        cells = cells[cells["confidence"].notna().groupby([cells[key] for key in keys], observed=True).transform("all")]
    cells = cells.assign(
        bin=np.ceil((cells["confidence"] * BINS).round(9)).clip(1, BINS), gap=cells["score"] - cells["confidence"]
    )
    bins = cells.groupby([*keys, "bin"], observed=True)["gap"].agg(gap="sum", items="size")
    days = bins.abs().groupby(level=keys, observed=True).sum().reset_index()
    days = days.assign(metric="ECE", score=100 * days["gap"] / days["items"]).astype({"date": "str"})
    return days[[*keys, "metric", "score", "items"]]
