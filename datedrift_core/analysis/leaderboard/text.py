"""Sentences about leaderboards."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from datedrift_core.analysis.leaderboard.ranks import Leaderboard
from datedrift_core.analysis.phrases import count, listing

_NOUNS = {"order": "option order", "shot_set": "example set", "date_format": "date format", "metadata": "hidden line"}
_ONE_MODEL = "A leaderboard needs two models measured on one task. If the study has only one, add to `models:`."
_ONE_DAY = (
    "Ranks by day need two dates that all models share. Add `dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}`."
)


def headline(boards: Sequence[Leaderboard]) -> list[str]:
    """One sentence for each of a few leaderboards, or one for them all."""
    boards = [board for board in boards if len(board.pairs)]
    if len(boards) < 3:
        return [_leader(board) for board in boards]
    pairs, swaps = (pd.concat(getattr(board, part) for board in boards) for part in ("pairs", "swaps"))
    told = f"{pairs['settled'].sum()} of {len(pairs)} comparisons tell two models apart"
    sentence = f"On {len(boards)} leaderboards, {told}"
    if any(_days(board) > 1 for board in boards):
        sentence += f"; the order changes between days in {count(_reversed(swaps), 'comparison')}"
    unshared = any("share no" in note for board in boards for note in board.notes)
    return [sentence + "." + " Some gaps include settings that the models do not share." * unshared]


def ranks(boards: Sequence[Leaderboard]) -> list[str]:
    """Each leader that the headline left out, and the warnings that belong beside the ranks."""
    if not boards:
        return ["This run has no benchmark scores: the calendar task is never ranked. Add another under `tasks:`."]
    ranked = [board for board in boards if len(board.pairs)]
    places = defaultdict(list)
    boards = ranked or boards
    for board in boards:
        for note in board.notes:
            places[note].append(board.name)
    notes = [note if len(names) == len(boards) else f"{listing(names)}: {note}" for note, names in places.items()]
    return [*([_leader(board) for board in ranked] if len(ranked) > 2 else [] if ranked else [_ONE_MODEL]), *notes]


def by_day(boards: Sequence[Leaderboard]) -> list[str]:
    ranked = [board for board in boards if len(board.pairs)]
    sentences = []
    for board in (board for board in ranked if _days(board) > 1):
        worst, days = board.swaps.sort_values(["losses", "ties"], ascending=False).iloc[0], _days(board)
        if not worst["losses"] and not worst["ties"]:
            sentences.append(f"On {board.name}, the order is the same on all {days} days.")
            continue
        start = f"On {board.name}, "
        if len(board.swaps) > 1:
            start += f"{_reversed(board.swaps)} of {len(board.swaps)} pairs swap on some day. The least firm: "
        sentences.append(
            f"{start}{worst['model']} beats {worst['rival']} on {worst['wins']} of {days} days, ties on "
            f"{worst['ties']} and loses on {worst['losses']} ({worst['swap_share']:.0%})."
        )
    return sentences or [_ONE_DAY if ranked else _ONE_MODEL]


def gaps(boards: Sequence[Leaderboard]) -> list[str]:
    """What the intervals carry, what most widens the top pair's, and the study lines that would add to them."""
    ranked = [board for board in boards if len(board.pairs)]
    sentences = []
    for board in ranked:
        top, levels, settled = board.pairs.iloc[0], board.levels, board.pairs["settled"].sum()
        told = f"{settled} of {len(board.pairs)} pairs can"
        if len(board.pairs) == 1:
            told = "the two models can" if settled else "the two models cannot"
        sentence = (
            f"On {board.name}, {told} be told apart, "
            f"allowing for {listing(count(number, _NOUNS.get(name, name)) for name, number in levels.items())}."
        )
        parts = {name: top[f"se_{name}"] for name in levels}
        if len(parts) > 1 and levels["item"] > 1 and any(parts.values()):
            largest = max(parts, key=parts.__getitem__)
            sentence += f" The choice of {_NOUNS.get(largest, largest)}s adds most to the top pair's uncertainty."
        if (as_run := (board.pairs["low_as_run"] > 0).sum()) > settled:
            sentence += f" For just the settings that were run, {count(as_run, 'pair')} can be."
        sentences.append(sentence)
    carried = {name for board in ranked for name in board.levels}
    if ranked and (lacking := [name for name in ("wording", "order") if name not in carried]):
        lines = ", ".join(f"{name}: 5" for name in lacking)
        nouns = " and ".join(f"one {_NOUNS.get(name, name)}" for name in lacking)
        sentences.append(f"These intervals hold for {nouns}. To allow for others, add `factors: {{{lines}}}`.")
    return sentences if ranked else [_ONE_MODEL]


def _leader(board: Leaderboard) -> str:
    top = board.pairs.iloc[0]
    if board.levels["item"] < 2:
        return f"On {board.name}, one item cannot tell the models apart."
    verdict = "a clear lead" if top["settled"] else "so the two cannot be told apart"
    if top["low_as_run"] > 0 and not top["settled"]:
        verdict = "a lead that is clear for the settings that were run but may not hold for others"
    lead = "is level with {}" if not top["difference"] else f"leads {{}} by {top['difference']:.2f} points"
    sentence = (
        f"On {board.name}, {top['model']} {lead.format(top['rival'])} "
        f"(95% interval {top['low']:z.2f} to {top['high']:z.2f}), {verdict}"
    )
    if _days(board) > 1:
        scores = board.days.pivot(index="date", columns="model", values="score")
        gaps = scores[top["model"]] - scores[top["rival"]]
        sentence += (
            f". With every other factor held at its first level, it is ahead on {(gaps > 0).sum()} of {len(gaps)} "
            f"days, level on {(gaps == 0).sum()} and behind on {(gaps < 0).sum()}"
        )
    unshared = any("share no" in note for note in board.notes)
    return sentence + "." + " The gap includes settings that the models do not share." * unshared


def _days(board: Leaderboard) -> int:
    return int(board.days["date"].nunique())


def _reversed(swaps: pd.DataFrame) -> int:
    return int((swaps["losses"] > 0).sum())
