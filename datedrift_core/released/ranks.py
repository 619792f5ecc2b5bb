"""The released names for leaderboards, patterns, remedies, providers and the paper, as callers of today's code."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import combinations
from typing import Any

import pandas as pd

from datedrift_core.analysis import paper, remedies
from datedrift_core.analysis.leaderboard import headline as top_lead
from datedrift_core.analysis.leaderboard import lead, planning, ranks
from datedrift_core.analysis.paired import Panel, shared_panels
from datedrift_core.analysis.patterns import daily_series, patterns_text, trend_test, with_holm
from datedrift_core.analysis.provider import drift_headline
from datedrift_core.analysis.selection import dated_cells
from datedrift_core.released.report import Answer


def _listed(sentence: Callable[..., str]) -> Callable[..., list[str]]:
    """The release gave lists of sentences."""
    return wraps(sentence)(lambda *args, **kwargs: list(filter(None, [sentence(*args, **kwargs)])))


headline, needs, ranges = map(_listed, (top_lead, planning.needs, planning.ranges))
paper_ranges, no_date, factors = map(_listed, (paper.ranges_text, paper.no_date_text, paper.factors_text))
advice, patterns = _listed(remedies.advice), _listed(patterns_text)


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
        days = days[["date", "model", "items", "score", "rank"]]
        vars(self).update(metric=board.panel.metric, days=days, swaps=swaps)


def leaderboards(cells: pd.DataFrame) -> list[Leaderboard]:
    return list(map(Leaderboard, ranks.rank(shared_panels(cells))))


def leaderboard(panel: Panel) -> Leaderboard:
    return Leaderboard(ranks.rank([panel])[0])


def by_day(boards: Sequence[ranks.Board]) -> list[str]:
    return [lead(board, board.pairs.iloc[0]) for board in boards if len(board.pairs)]


def rankings(boards: Sequence[ranks.Board]) -> Answer:
    return Answer("Which rankings hold?", top_lead(boards).removesuffix("."))


def settle(cells: pd.DataFrame, gap: float, days: Sequence[int] = (1, 5, 30)) -> pd.DataFrame:
    plans = planning.study_sizes(ranks.rank(shared_panels(cells)), gap, days)
    return plans.assign(items=plans["items_needed"], days_on_these_items=plans["settings_needed"])


def trend(cells: pd.DataFrame) -> pd.DataFrame:
    series = daily_series(dated_cells(cells))
    rows = [(*key, len(one), *trend_test(tuple(one.index), one.to_numpy())) for key, one in series.items()]
    return with_holm(pd.DataFrame(rows, columns=["model", "task", "days", "rho", "p"]))


def remedy(choices: pd.DataFrame) -> Answer:
    return Answer("What should I do?", remedies.advice(choices).removesuffix("."))


def steps(choices: pd.DataFrame, options: pd.DataFrame, run: Any) -> list[str]:
    return [*remedies.evidence(choices, options), *(fix.text for fix in remedies.fixes_for(run, choices).values())]


def drift_sentences(drift: pd.DataFrame, days: pd.DataFrame) -> list[str]:
    return [drift_headline(drift)] * bool(len(days))


def beside_cv(cells: pd.DataFrame, series: pd.DataFrame, order_per_item: bool = False) -> pd.DataFrame:
    return paper.beside_cv(cells.assign(order_per_item=True) if order_per_item else cells, series)


def by_items(forecast: pd.DataFrame) -> Any:
    return planning.range_curves(forecast, paper.published_for(forecast, "board"), paper.CREDIT)


def overlap(cells: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    return paper.departures(differences)


def forecast_text(rows: pd.DataFrame, spread: pd.DataFrame) -> list[str]:
    return ranges(rows)
