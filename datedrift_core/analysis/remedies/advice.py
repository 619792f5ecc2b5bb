"""Choose a remedy for each model. Finding no loss does not show that there is none, so the default is to pin."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from datedrift_core.analysis.audit import fix_for
from datedrift_core.analysis.patterns.trends import daily_series
from datedrift_core.analysis.remedies.options import NO_DATE, PROVIDER, TEMPLATE
from datedrift_core.analysis.selection import rows_where
from datedrift_core.prompts.fix import Fix
from datedrift_core.store import Run


def recommend(
    cells: pd.DataFrame,
    options: pd.DataFrame,
    useful: pd.DataFrame,
    tolerance: float = 1.0,
    dated: Mapping[str, bool] | None = None,
) -> pd.DataFrame:
    """A row for each model with dated cells; see `remedies`. `dated` says whether each known template has a date."""
    day, rows = _typical_day(rows_where(cells, cells["channel"] != "provider")), []
    for model, own in options.groupby("model", sort=False):
        references, undated = own.loc[own["kind"] == "reference", "option"], own[own["option"] == NO_DATE]
        if (references == NO_DATE).all():
            continue
        tested, hurt = undated["change_low"].count() == len(references), bool((undated["change_high"] < 0).any())
        loss, per_hundred = max(-undated["change_low"].min(), 0), -100 * undated["change_low"] / undated["scale"]
        fix = "remove" if tested and (per_hundred <= tolerance).all() else "pin"
        in_template = (references == TEMPLATE).any() or (dated or {}).get(model)
        action = "audit" if in_template is None else fix if in_template else "none"
        action = "report" if (references == PROVIDER).any() else action
        channel = _best_channel(own, useful[useful["model"] == model])
        rows.append((model, action, day, tested, hurt, loss, references.iloc[0], channel))
    return pd.DataFrame(rows, columns=["model", "action", "date", "tested", "hurt", "loss", "reference", "channel"])


def fixes_for(run: Run, advice: pd.DataFrame) -> dict[str, Fix]:
    rows = advice[advice["action"].isin(["pin", "remove"])].itertuples()
    return {row.model: fix_for(run, row.model, row.date if row.action == "pin" else None) for row in rows}


def _typical_day(cells: pd.DataFrame) -> str:
    """Of the days that most series have, the one whose scores are nearest their means, in standard deviations."""
    days = pd.DataFrame(daily_series(cells)).sort_index()
    distance = ((days - days.mean()) / days.std().replace(0, np.nan)).pow(2).sum(axis=1)
    return str(distance[days.count(axis=1) == days.count(axis=1).max()].round(9).idxmin()) if len(days) else ""


def _best_channel(options: pd.DataFrame, useful: pd.DataFrame) -> str:
    """Of the channels that are about as useful as the best and lower no score, the study's own, or a steadier one."""
    options = options[options["kind"].isin(["reference", "channel"])]
    helping = useful[useful["helps"] & ~useful["option"].isin(options.loc[options["change_high"] < 0, "option"])]
    options = options[options["option"].isin(helping.loc[helping["high"] >= helping["useful"].max(), "option"])]
    if (own := options["kind"] == "reference").any():
        # A ratio of 0 has no interval and may be luck, except where a tool was never called and no date was seen.
        steadier = (options["ratio_high"] < 1) | ((options["ratio"] == 0) & (options["tool_called"] == 0))
        options = options[options["option"].isin(options.loc[steadier | own, "option"])]
    return str(options.groupby("option", sort=False)["ratio"].mean().fillna(1).idxmin()) if len(options) else ""
