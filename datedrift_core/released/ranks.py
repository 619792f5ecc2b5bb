"""The released names for leaderboards, patterns, remedies, providers and the paper, as callers of today's code."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import combinations
from typing import Any

import pandas as pd

from datedrift_core.analysis import paper
from datedrift_core.analysis import patterns as pattern_text
from datedrift_core.analysis.leaderboard import charts, planning, ranks
from datedrift_core.analysis.leaderboard import text as leads
from datedrift_core.analysis.paired import Panel
from datedrift_core.analysis.paper import comparison
from datedrift_core.analysis.patterns.trends import daily_series, trend_test, with_holm
from datedrift_core.analysis.provider import drift_headline
from datedrift_core.analysis.remedies import text as remedies
from datedrift_core.analysis.remedies.advice import fixes_for
from datedrift_core.analysis.selection import dated_cells
from datedrift_core.released.report import Answer


def _listed(sentence: Callable[..., str]) -> Callable[..., list[str]]:
    """The release gave lists of sentences."""
    return wraps(sentence)(lambda *args, **kwargs: list(filter(None, [sentence(*args, **kwargs)])))


headline, needs, ranges, advice = map(_listed, (leads.headline, leads.needs, leads.ranges, remedies.advice))
paper_ranges, no_date, factors, patterns = map(
    _listed, (paper.ranges_text, paper.no_date_text, paper.factors_text, pattern_text.patterns)
)


class Leaderboard(ranks.Board):
    """With the released columns: `low` and `high` hold for all pairs, and days are at the first of other levels."""

    def __init__(self, board: ranks.Board) -> None:
        pairs = board.pairs.eval("difference = lead\nsettled = clear\nlow = low_joint\nhigh = high_joint")
        super().__init__(**vars(board) | {"pairs": pairs})
        units = board.panel.units.assign(unit=range(len(board.panel.units)), model="", task="", score=0, date_via="")
        daily = board.panel.select(units["unit"].isin(dated_cells(units)["unit"]).to_numpy())
        days = ranks.rank([daily])[0].settings if len(daily.units) else board.settings[:0]
        scores = days.pivot(index="date", columns="model", values="score")
        gaps = {(a, b): scores[a] - scores[b] for a, b in combinations(scores.mean().nlargest(len(days)).index, 2)}
        rows = [(*pair, sum(gap > 0), sum(gap == 0), sum(gap < 0), (gap < 0).mean()) for pair, gap in gaps.items()]
        swaps = pd.DataFrame(rows, columns=["model", "rival", "wins", "ties", "losses", "swap_share"])
        vars(self).update(
            metric=board.panel.metric, days=days[["date", "model", "items", "score", "rank"]], swaps=swaps
        )


def leaderboards(cells: pd.DataFrame) -> list[Leaderboard]:
    return list(map(Leaderboard, ranks.leaderboards(cells)))


def leaderboard(panel: Panel) -> Leaderboard:
    return Leaderboard(ranks.rank([panel])[0])


def by_day(boards: Sequence[ranks.Board]) -> list[str]:
    return [leads.lead(board, board.pairs.iloc[0]) for board in boards if len(board.pairs)]


def rankings(boards: Sequence[ranks.Board]) -> Answer:
    return Answer("Which rankings hold?", leads.headline(boards).removesuffix("."))


def settle(cells: pd.DataFrame, gap: float, days: Sequence[int] = (1, 5, 30)) -> pd.DataFrame:
    plans = planning.study_sizes(ranks.leaderboards(cells), gap, days)
    return plans.assign(items=plans["items_needed"], days_on_these_items=plans["settings_needed"])


def trend(cells: pd.DataFrame) -> pd.DataFrame:
    rows = [(*key, len(one), *trend_test(tuple(one.index), one.to_numpy())) for key, one in daily_series(cells).items()]
    return with_holm(pd.DataFrame(rows, columns=["model", "task", "days", "rho", "p"]))


def remedy(choices: pd.DataFrame) -> Answer:
    return Answer("What should I do?", remedies.advice(choices).removesuffix("."))


def steps(choices: pd.DataFrame, options: pd.DataFrame, run: Any) -> list[str]:
    return [*remedies.evidence(choices, options), *(fix.text for fix in fixes_for(run, choices).values())]


def drift_sentences(drift: pd.DataFrame, days: pd.DataFrame) -> list[str]:
    return [drift_headline(drift)] * bool(len(days))


def beside_cv(cells: pd.DataFrame, series: pd.DataFrame, order_per_item: bool = False) -> pd.DataFrame:
    return comparison.beside_cv(cells.assign(order_per_item=True) if order_per_item else cells, series)


def by_items(forecast: pd.DataFrame) -> Any:
    return charts.range_curves(forecast, comparison.published_for(forecast, "board"), paper.CREDIT)


def overlap(cells: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    return paper.departures(differences)


def forecast_text(rows: pd.DataFrame, spread: pd.DataFrame) -> list[str]:
    return ranges(rows)
