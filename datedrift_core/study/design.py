"""Designs: which combinations of factor levels are measured, on which dates and items."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from datedrift_core.columns import FACTORS, SAMPLED_FACTORS
from datedrift_core.errors import InputError
from datedrift_core.keys import shuffled
from datedrift_core.study.factors import Level
from datedrift_core.study.items import TaskItems
from datedrift_core.study.schema import Study

MAX_CELLS = 1_000_000_000
MAX_SETTINGS = 2_000_000

Levels = dict[str, Level]
Combination = tuple[Level, ...]

#: The question about these is what they do to the spread over dates, so even `one_at_a_time` runs them on every date.
_ON_EVERY_DATE = ("placebo", "date_via", "reasoning", "shots", "repeat", "seed")


@dataclass(frozen=True)
class Arm:
    """One level of every factor, on some dates, for some of a task's items."""

    task: TaskItems
    levels: Levels
    dates: Sequence[date]
    items: Sequence[int]  # positions in `task.items`


def arms(study: Study, tasks: Sequence[TaskItems]) -> list[Arm]:
    """Each model is measured on the same arms."""
    levels = study.factors.levels()
    sizes = [len(values) for values in levels.values()]
    combinations = sum(sizes) if study.design == "one_at_a_time" else math.prod(sizes)
    _check_size(combinations * len(study.dates) * len(study.models) * len(tasks), MAX_SETTINGS, "settings")
    wanted = _one_at_a_time if study.design == "one_at_a_time" else _full
    planned: list[Arm] = []
    for task in tasks:
        distinct: dict[Combination, Arm] = {}
        for setting, dates in wanted(levels, study.dates):
            if applied := _applicable(setting, task):
                arm = Arm(task, applied, dates, range(len(task.items)))
                distinct.setdefault(tuple(applied.values()), arm)
        planned += distinct.values()
    if not planned:
        raise InputError("The study has no cells: a placebo needs a date line to replace. Add a `date_via` with one.")
    if study.design == "sampled":
        planned = _fraction(planned, study)
    _check_size(count_cells(planned) * len(study.models), MAX_CELLS, "cells")
    return planned


def count_cells(planned: Sequence[Arm]) -> int:
    return sum(len(arm.dates) * len(arm.items) for arm in planned)


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"The study has {count:,} {what}, over the limit of {limit:,}. Use fewer dates, levels or items, "
            "or `design: one_at_a_time`."
        )


def _full(levels: Mapping[str, list[Level]], dates: list[date]) -> Iterator[tuple[Levels, list[date]]]:
    for combination in itertools.product(*levels.values()):
        yield dict(zip(levels, combination, strict=True)), dates


def _one_at_a_time(levels: Mapping[str, list[Level]], dates: list[date]) -> Iterator[tuple[Levels, list[date]]]:
    reference = {name: values[0] for name, values in levels.items()}
    reference["date_via"] = next((via for via in levels["date_via"] if via != "none"), "none")
    yield reference, dates
    for name, values in levels.items():
        start = dict(reference)
        if name == "shot_set":
            start["shots"] = next((shots for shots in levels["shots"] if shots), 0)
        if name == "seed" and "cot" in levels["reasoning"]:
            start["reasoning"] = "cot"
        for value in values:
            yield {**start, name: value}, dates if name in _ON_EVERY_DATE else dates[:1]


def _applicable(setting: Levels, task: TaskItems) -> Levels | None:
    """Put a factor that cannot change this task's prompt or answer at its default, so that no cell is counted twice."""
    if setting["placebo"] and setting["date_via"] in ("none", "tool"):
        return None  # there is no date line for a placebo to replace
    idle = []
    if not task.by_letter:
        idle += ["order", "reasoning"]
    if task.kind == "choice" and (setting["reasoning"] == "direct" or not task.by_letter):
        idle.append("seed")
    if task.answer_on:
        idle.append("shots")  # an example's answer would give the date away
    if task.answer_on or not setting["shots"]:
        idle.append("shot_set")
    if setting["date_via"] == "none":
        idle.append("date_format")
    return {**setting, **{name: FACTORS[name] for name in idle}}


def _fraction(planned: list[Arm], study: Study) -> list[Arm]:
    """Deal each item the same number of combinations, each on every date, so that days stay exactly comparable."""
    strata: dict[tuple[object, ...], dict[Combination, Arm]] = {}
    for arm in planned:
        crossed = (level for name, level in arm.levels.items() if name not in SAMPLED_FACTORS)
        strata.setdefault((arm.task.name, *crossed), {})[tuple(arm.levels[name] for name in SAMPLED_FACTORS)] = arm

    def cells(hand: int) -> int:
        sizes = (count_cells(list(stratum.values())[:hand]) for stratum in strata.values())
        return sum(sizes) * len(study.models)

    # With two factors, an item needs three cells to show one of them changing without the other.
    smallest = 3 if sum(len(study.factors.levels()[name]) > 1 for name in SAMPLED_FACTORS) > 1 else 2
    largest = max(map(len, strata.values()))
    budget = study.budget or max(cells(largest) // 3, cells(smallest))
    if budget < cells(smallest):
        raise InputError(
            f"A budget of {budget:,} cells is too small to keep every two-way interaction estimable: this study needs "
            f"{cells(smallest):,}. Raise `budget`, or use fewer items or dates."
        )
    hand = smallest
    while hand < largest and cells(hand + 1) <= budget:
        hand += 1
    dealt = []
    for stratum in strata.values():
        holders = deal(list(stratum), next(iter(stratum.values())).task.in_sample_order(), hand, study.sample_seed)
        dealt += [Arm(arm.task, arm.levels, arm.dates, holders[each]) for each, arm in stratum.items() if holders[each]]
    return dealt


def deal(combinations: list[Combination], items: Sequence[int], hand: int, seed: int) -> dict[Combination, list[int]]:
    """The items that get each combination: `hand` different ones an item, and each equally often, give or take one.

    Hands come from one shuffled deck after another, so further items leave the earlier hands as they were.
    """
    decks = itertools.count()
    pile: list[Combination] = []
    holders: dict[Combination, list[int]] = {combination: [] for combination in combinations}
    for item in items:
        if len(set(pile)) < min(hand, len(combinations)):
            pile += shuffled(combinations, "deck", seed, next(decks))
        for combination in list(dict.fromkeys(pile))[:hand]:
            pile.remove(combination)
            holders[combination].append(item)
    return {combination: sorted(held) for combination, held in holders.items()}
