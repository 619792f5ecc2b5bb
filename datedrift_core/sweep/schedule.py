"""Order a model's cells into calls of the engine, and share them out among shards."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np
from numpy.typing import NDArray

from datedrift_core.keys import shuffled
from datedrift_core.store.shards import Shard
from datedrift_core.sweep.cells import Cell, Setting, Work
from datedrift_core.sweep.plan import Plan

CALL_SIZE = 1024
_GENERATED_TOGETHER = 256  # decoding is slow in small batches, so several days go into one call
_MOST_CELLS = 65_536  # however few different prompts they have
_QUESTION = "TheQuestionStandsHere"


def calls(plan: Plan, wanted: Work, size: int = CALL_SIZE, fill: bool = False) -> Iterator[list[Cell]]:
    """Calls of up to `size` different prompts. Unless they are to be filled, they end with their day.

    The cells of one call share their task, reasoning, batch size and repeat. Prompts that start alike are neighbours,
    and an item's identical prompts are in one call, so that no result has to be remembered for a later one.
    """
    waiting: dict[tuple[object, ...], list[Cell]] = defaultdict(list)
    loads: dict[tuple[object, ...], float] = defaultdict(float)

    def call(lane: tuple[object, ...]) -> list[Cell]:
        del loads[lane]
        cells = waiting.pop(lane)
        if repeat := int(cells[0].setting.arm.levels["repeat"]):
            return [cells[place] for place in np.random.default_rng(repeat).permutation(len(cells))]
        return cells

    for _, of_day in itertools.groupby(_families(wanted), lambda family: family[0].day):
        for family in of_day:
            lane = _lane(family[0])
            for cells, load in _pieces(plan, {setting: wanted[setting] for setting in family}, size):
                if lane in waiting and loads[lane] + load > size:
                    yield call(lane)
                waiting[lane] += cells
                loads[lane] += load
        for lane, cells in list(waiting.items()):
            first = cells[0].setting
            enough = _GENERATED_TOGETHER if first.sampling else int(first.arm.levels["batch_size"])
            if not fill and loads[lane] >= enough:
                yield call(lane)
    yield from map(call, list(waiting))


def _lane(setting: Setting) -> tuple[object, ...]:
    return tuple(setting.columns[name] for name in ("task", "reasoning", "dtype", "batch_size", "repeat"))


def _outline(setting: Setting) -> str:
    return setting.frame.render([("a", "b")], _QUESTION, tool_called=setting.frame.channel == "tool")


def _families(settings: Iterable[Setting]) -> list[list[Setting]]:
    """Settings whose prompts are the same up to the question: a day's, or all days' where no date comes before it.

    Days come in a seeded shuffle, so that neither a stop half-way nor a change of machine looks like a trend.
    """
    by_day: dict[date, list[Setting]] = defaultdict(list)
    for setting in settings:
        by_day[setting.day].append(setting)
    families: dict[tuple[object, ...], list[Setting]] = defaultdict(list)
    for day in shuffled(by_day, "work"):
        for setting in by_day[day]:
            levels, text = setting.arm.levels, _outline(setting)
            # A batch size is tried on different items, as a harness would batch them.
            start = text if levels["batch_size"] else text.partition(_QUESTION)[0]
            families[*_lane(setting), levels["shots"], levels["shot_set"], start].append(setting)
    return list(families.values())


def _positions(setting: Setting) -> NDArray[np.intp]:
    items = setting.arm.items
    return np.arange(items.start, items.stop, items.step) if isinstance(items, range) else np.array(items, np.intp)


def _pieces(plan: Plan, family: Work, size: int) -> Iterator[tuple[list[Cell], float]]:
    """A family's cells, item by item and cut between items, with about how many different prompts each piece has."""
    first = next(iter(family))
    different = len({(_outline(each), plan.asking(each.arm), each.arm.levels["seed"]) for each in family})
    weight = max(different / len(family), size / _MOST_CELLS)
    batch_size, repeat = int(first.arm.levels["batch_size"]) or 1, int(first.arm.levels["repeat"])
    step = max(round(size / weight) // len(family) // batch_size, 1) * batch_size
    asked = np.zeros(len(first.arm.task.items), bool)
    for setting, places in family.items():
        asked[_positions(setting)[places]] = True
    positions = np.flatnonzero(asked)
    if repeat:
        positions = np.random.default_rng(repeat).permutation(positions)
    for start in range(0, len(positions), step):
        turns = np.full(len(asked), -1)
        turns[positions[start : start + step]] = np.arange(len(positions[start : start + step]))
        cells, order = [], []
        for setting, places in family.items():
            turn = turns[_positions(setting)[places]]
            cells += plan.cells_at(setting, places[turn >= 0])
            order.append(turn[turn >= 0])
        yield [cells[place] for place in np.concatenate(order).argsort(kind="stable").tolist()], len(cells) * weight


def share(settings: Iterable[Setting], wanted: Work, shard: Shard) -> Work:
    """What falls to one shard of `wanted`. It follows from all of the model's `settings`, not from what is done.

    Cells that cost about the same are laid in a row, family after family, and the row is cut into equal lengths.
    """
    rows: dict[tuple[object, ...], list[list[Setting]]] = defaultdict(list)
    for family in _families(settings):
        rows[*_lane(family[0]), family[0].arm.levels["shots"], family[0].frame.channel].append(family)
    own = {}
    for turn, row in enumerate(rows.values()):
        total, before = sum(len(setting.arm.items) for family in row for setting in family), 0
        for family in row:
            counts = np.zeros(len(family[0].arm.task.items), np.int64)
            for setting in family:
                counts[_positions(setting)] += 1
            # Each row starts at another shard, so that the odd cells do not all fall to the first.
            owners = ((before + counts.cumsum() - counts) * shard.of // total + turn) % shard.of + 1
            before += int(counts.sum())
            for setting in filter(wanted.__contains__, family):
                places = wanted[setting]
                own[setting] = places[owners[_positions(setting)[places]] == shard.number]
    return {setting: places for setting, places in own.items() if len(places)}
