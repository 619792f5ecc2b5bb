"""Leaderboards: who leads on each day of this benchmark, and who is better on items and settings like these."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from datedrift_core.analysis.jackknife import estimate
from datedrift_core.analysis.paired import Panel, shared_panels
from datedrift_core.analysis.patterns.date_nulls import Floats


@dataclass(frozen=True)
class Leaderboard:
    """One task at one number of shots. Scores are in points, and rank 1 is the best."""

    name: str
    metric: str
    #: Best first: `model`, `score`, `low`, `high`, `rank`, `rank_low`, `rank_high`.
    models: pd.DataFrame
    #: `model` is ahead of `rival` on average: `difference`, `low`, `high`, `settled`, and each source's `se_*`.
    #: `low_as_run` and `high_as_run` carry only items, dates and seeds: they hold for the prompts that were run.
    pairs: pd.DataFrame
    #: `date`, `model`, `items`, `score`, `rank` (a midrank), at the reference level of every other factor.
    days: pd.DataFrame
    #: `model` is ahead of `rival` over those days: its `wins`, `ties` and `losses`, and `swap_share`.
    swaps: pd.DataFrame
    #: How many items, and levels of each nuisance factor, the intervals carry.
    levels: dict[str, int]
    notes: tuple[str, ...]


def leaderboards(cells: pd.DataFrame) -> list[Leaderboard]:
    """A leaderboard for each task and number of shots, on the items and settings that all its models share."""
    return [leaderboard(panel) for panel in shared_panels(cells)]


def leaderboard(panel: Panel) -> Leaderboard:
    models, pairs, levels, notes = standings(panel)
    days = rank_by_day(panel)
    if len(days) and (days["items"].iloc[0] < levels["item"] or days["date"].nunique() < levels.get("date", 1)):
        block = f"{days['items'].iloc[0]:,} items and {days['date'].nunique():,} days"
        notes += (f"Ranks by day and planning use the largest block without holes: {block}.",)
    return Leaderboard(panel.name, panel.metric, models, pairs, days, swaps(days), levels, (*panel.notes, *notes))


def standings(panel: Panel) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, int], tuple[str, ...]]:
    """The models and the pairs of a `Leaderboard`, with its levels and notes.

    The pairs' intervals hold together at 95% (Bonferroni), and so do the ranks', which are read off them.
    """
    fit, names = estimate(panel), np.array(panel.models)
    scores = fit.scores.round(9)
    order = np.argsort(-scores, kind="stable")
    ahead, behind = (order[side] for side in np.triu_indices(len(names), 1))
    each = np.eye(len(names))
    contrasts = each[ahead] - each[behind]
    gaps, alpha = contrasts @ scores, 0.05 / max(len(contrasts), 1)
    margins, as_run = fit.margins(contrasts, alpha), fit.margins(contrasts, alpha, ("item", "date", "seed"))
    settled = gaps > margins
    pairs = pd.DataFrame(
        {
            "model": names[ahead],
            "rival": names[behind],
            "difference": gaps,
            "low": gaps - margins,
            "high": gaps + margins,
            "settled": settled,
            "low_as_run": gaps - as_run,
            "high_as_run": gaps + as_run,
            **{f"se_{source}": np.sqrt(part) for source, part in fit.variances(contrasts).items()},
        }
    )
    own = fit.margins(each)
    # An imported score need not lie between 0 and 1.
    least, most = (-np.inf, np.inf) if panel.metric == "mean score" else (0, 100)
    models = pd.DataFrame(
        {
            "model": names,
            "score": scores,
            "low": np.maximum(scores - own, least),
            "high": np.minimum(scores + own, most),
            "rank": _midranks(scores),
            "rank_low": 1 + np.bincount(behind[settled], minlength=len(names)),
            "rank_high": len(names) - np.bincount(ahead[settled], minlength=len(names)),
        }
    )
    levels = {source: moves.shape[1] for source, moves in fit.moves.items()}
    return models.iloc[order].reset_index(drop=True), pairs, levels, _caveats(levels, fit.one_at_a_time)


def rank_by_day(panel: Panel) -> pd.DataFrame:
    """Each model's score and midrank on each day. Every day has the same items, so equal counts are ties."""
    panel = panel.daily()
    if panel.units.empty:
        return pd.DataFrame(columns=["date", "model", "items", "score", "rank"])
    day, dates = pd.factorize(panel.units["date"])
    scores = panel.points(*panel.totals(day, len(dates))).round(9)
    days = pd.DataFrame(
        {
            "date": np.tile(np.array(dates, dtype=str), len(scores)),
            "model": np.repeat(panel.models, len(dates)),
            "items": len(day) // len(dates),
            "score": scores.ravel(),
            "rank": _midranks(scores).ravel(),
        }
    )
    return days.sort_values("date", kind="stable", ignore_index=True)


def swaps(days: pd.DataFrame) -> pd.DataFrame:
    """For each pair, the days that the one with the higher mean wins, ties and loses. A swap is a day that it loses."""
    scores = days.pivot(index="model", columns="date", values="score").astype(float)
    scores = scores.loc[scores.mean(axis=1).sort_values(ascending=False, kind="stable").index]
    ahead, behind = np.triu_indices(len(scores), 1)
    gaps = scores.to_numpy()[ahead] - scores.to_numpy()[behind]
    wins, ties, losses = (gaps > 0).sum(axis=1), (gaps == 0).sum(axis=1), (gaps < 0).sum(axis=1)
    pairs = pd.DataFrame({"model": scores.index[ahead], "rival": scores.index[behind]})
    return pairs.assign(wins=wins, ties=ties, losses=losses, swap_share=losses / max(gaps.shape[1], 1))


def _caveats(levels: dict[str, int], one_at_a_time: tuple[str, ...]) -> tuple[str, ...]:
    notes = []
    if "date" not in levels:
        notes.append("The intervals do not carry the date: that takes at least two dates that all models share.")
    if few := [source for source, number in levels.items() if number == 2]:
        notes.append(f"Two levels of {' and '.join(few)} say little about other levels, so the intervals are rough.")
    if one_at_a_time:
        notes.append("Factors were varied one at a time, so the scores assume that their effects add up.")
    return tuple(notes)


def _midranks(scores: Floats) -> Floats:
    return np.asarray(stats.rankdata(-scores, axis=0))


def table(boards: list[Leaderboard], part: str) -> pd.DataFrame:
    """The `models`, `pairs`, `days` or `swaps` of all leaderboards in one frame, with each one's name in `board`."""
    frames = {board.name: getattr(board, part) for board in boards if len(getattr(board, part))}
    return pd.concat(frames, names=["board"]).reset_index("board").reset_index(drop=True) if frames else pd.DataFrame()
