"""Sentences about leads, leaderboards and the size of the next study."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis.headline import FEW_CHANGES, describe_settings
from datedrift_core.analysis.leaderboard.ranks import Board, table
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.phrases import Names, count, interval, listing, number


def headline(boards: Sequence[Board]) -> str:
    """How many comparisons are clear, and the top lead of the first leaderboard."""
    if not (ranked := [board for board in boards if len(board.pairs)]):
        return "A leaderboard needs two models measured on the same items of one benchmark. Add one under `models:`."
    pairs, top = table(ranked, "pairs"), lead(ranked[0], ranked[0].pairs.iloc[0])
    if len(pairs) == 1:
        return top
    clear, swapped = pairs["clear"].sum(), (pairs["wins"] * pairs["losses"] > 0).sum()
    swaps = f"; the order changes with the day or setting in {swapped or 'none'}" * int(pairs["settings"].max() > 1)
    return (
        f"Corrected for their number, {clear or 'none'} of {len(pairs):,} comparisons show a clear lead{swaps}. {top}"
    )


def lead(board: Board, pair: pd.Series) -> str:
    """Two sentences: the lead with its interval and verdict, and the settings in which it holds."""
    model, rival = map(Names(board.panel.models).model, pair[["model", "rival"]])
    if pair["items"] < 2:
        return f"On {board.name}, one item cannot tell {model} from {rival}."
    size = f"{'leads' if pair['lead'] > 0 else 'trails'} {rival} by {number(abs(pair['lead']))} points"
    bounds = interval(pair["low"], pair["high"])
    if max(-pair["low"], pair["high"]) >= np.ptp(board.panel.limits) > pair["high_as_run"] - pair["low_as_run"]:
        bounds = f"for just the settings that were run, {interval(pair['low_as_run'], pair['high_as_run'])}"
    verdicts = {
        "a clear difference": pair["clear"],
        "which is not clear after correction for the number of comparisons": pair["low"] * pair["high"] > 0,
        "which is clear for the settings that were run but may not hold for others": (
            pair["low_as_run"] * pair["high_as_run"] > 0
        ),
        "so the two cannot be told apart": True,
    }
    text = f"On {board.name}, {model} {size if pair['lead'] else f'is level with {rival}'} "
    text += f"({count(pair['items'], 'item')}; {bounds}), {max(verdicts, key=verdicts.__getitem__)}."
    if pair["settings"] == 1:
        return text
    days, grid = board.panel.factors == ["date"], describe_settings(board.panel.units, "item")
    if pair["settings"] < np.prod([board.levels.get(name, 1) for name in board.panel.factors]):
        grid = f"part of {grid}"
    return (
        f"{text} It is ahead {'on' if days else 'in'} {pair['wins']:,} of {pair['settings']:,} "
        f"{'days' if days else f'settings ({grid})'}, with {count(pair['ties'], 'tie')} and "
        f"{count(pair['losses'], 'loss', 'losses')}."
    )


def comparison(board: Board, pair: pd.Series) -> str:
    """`lead`, and what would settle it, for a pair that has the columns of `study_size`."""
    if pair["clear"] or np.isnan(pair["items_at_least"]):
        return lead(board, pair)
    return f"{lead(board, pair)} To settle a lead of that size takes {_items_needed(pair)}{_settings_needed(pair)}."


def cautions(boards: Sequence[Board]) -> list[str]:
    places = defaultdict(list)
    for board in boards:
        for note in board.notes:
            places[note].append(board.name)
    return [note if len(names) == len(boards) else f"{listing(names)}: {note}" for note, names in places.items()]


def _items_needed(size: pd.Series) -> str:
    """For a row of `study_size`. The variances behind it are good to one or two digits."""
    if np.isinf(size["items_needed"]):
        return "more settings, since the shift between them is too large for any number of items"
    if np.isnan(size["items_needed"]):
        return f"at least {_rough(size['items_at_least'], 'item')} like these, and perhaps more settings"
    return f"about {_rough(size['items_needed'], 'item')} like these"


def _settings_needed(size: pd.Series) -> str:
    if np.isnan(size["settings_needed"]):
        return ""
    return f"; on these very items, {_rough(size['settings_needed'], 'random setting')} would do"


def needs(plans: pd.DataFrame) -> str:
    """For the top two models of the first leaderboard on which they differ."""
    if (known := plans.dropna(subset="items_at_least")).empty:
        return f"Sizing a study needs two models that share {FEWEST_DAYS} days and differ on some item."
    top, names = known.iloc[0], Names([*plans["model"], *plans["rival"]])
    own = known[(known["board"] == top["board"]) & (known["model"] == top["model"])].iloc[[0, -1]].drop_duplicates()
    ways = "; ".join(f"with {count(size['days'], 'day')}, {_items_needed(size)}" for _, size in own.iterrows())
    return (
        f"On {top['board']}, to find a true {top['gap']:g}-point gap between {names.model(top['model'])} and "
        f"{names.model(top['rival'])} four times in five takes, {ways}{_settings_needed(top)}."
    )


def ranges(expected: pd.DataFrame) -> str:
    """The longest series that moves, and its range in the smallest and the largest study that was asked about."""
    own_size = (expected["items"] == expected["measured_items"]) & (expected["days"] >= expected["measured_days"])
    if (moved := expected[own_size & (expected["range"] > 0)].drop_duplicates(["board", "model"])).empty:
        return "No score changes between two days of this run, so it cannot forecast a range."
    top = next(moved.sort_values(["measured_days", "range"], ascending=False, kind="stable").itertuples())
    own = expected[(expected["board"] == top.board) & (expected["model"] == top.model)].drop(top.Index)
    text = f"At the setting that moves most, {Names(expected['model']).one(top)} has a range of {_range(top)}."
    if len(own := own[own["days"] == own["days"].max()]):
        text += f" Expect {listing(map(_range, own.iloc[[0, -1]].drop_duplicates().itertuples()))}."
    if top.measured_days < FEWEST_DAYS:
        return f"{text} A forecast for a larger study needs {FEWEST_DAYS} measured days."
    few = f" The score changes on only {count(top.changing, 'item')}, too few for a forecast of a larger study."
    return text + few * bool(top.changing < FEW_CHANGES)


def _range(row: Any) -> str:
    size = number(row.range) if pd.notna(row.range) else f"between {number(row.if_churn)} and {number(row.if_shift)}"
    basis = " (extrapolated)" * row.extrapolated
    return f"{size} points on {count(row.items, 'item')} and {count(row.days, 'day')}{basis}"


def _rough(size: float, noun: str) -> str:
    return count(float(f"{size:.2g}"), noun)
