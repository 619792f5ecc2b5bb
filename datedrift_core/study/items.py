"""The items of a study's task: which are asked, in which option order, and after which examples."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache

from datedrift_core.errors import InputError, suggest
from datedrift_core.keys import shuffled
from datedrift_core.study.schema import Model, Study, Task
from datedrift_core.tasks.cross_references import refers_to_options
from datedrift_core.tasks.item import Item, ItemSet, KindName
from datedrift_core.tasks.sources import is_benchmark, load_items
from datedrift_core.tasks.time_dependent import time_dependence

#: Gives the reason for each item, by id, that the model finds time-dependent.
Judge = Callable[[Model, Sequence[Item]], Mapping[str, str]]


@dataclass(eq=False)
class TaskItems:
    spec: Task
    name: str
    kind: KindName
    items: list[Item]
    excluded: dict[str, str]  # item id: why it is left out
    gated: bool
    answer_on: Callable[[Item, date], int] | None
    pool: list[Item]  # where examples come from
    pool_is_dev_split: bool
    seed: int
    order_per_item: bool
    _rankings: dict[tuple[object, ...], list[Item]] = field(default_factory=dict)

    @property
    def by_letter(self) -> bool:
        """Whether options are shown with letters, so that their order and a chain of thought can matter."""
        return self.kind == "choice" and self.spec.scoring == "letter"

    def in_sample_order(self) -> list[int]:
        """The items' positions, in the order in which a growing `limit` adds them."""
        return shuffled(range(len(self.items)), "items", self.seed, by=lambda position: self.items[position].id)

    def permutation(self, item: Item, order: int) -> tuple[int, ...]:
        """For each position shown, the option of the file that stands there."""
        if not order or refers_to_options(item):
            return tuple(range(len(item.options)))
        return _permutation(len(item.options), order, self.seed, item.id if self.order_per_item else "")

    def shown(self, item: Item, order: int, day: date | None = None) -> Item:
        """The item as the model meets it. `day` matters only to the answer of a question about today."""
        if self.answer_on and day:
            item = replace(item, answer=self.answer_on(item, day))
        if not order:
            return item
        places = self.permutation(item, order)
        options = tuple(item.options[place] for place in places)
        return replace(item, options=options, answer=places.index(int(item.answer)))

    def examples(self, item: Item, shots: int, shot_set: int) -> list[Item]:
        """One set for all items, or for all of a subject. An item that is in its set gets the next example instead."""
        if not shots:
            return []
        own = _gist(item)
        others = (example for example in self._ranking(item.subject, shots, shot_set) if _gist(example) != own)
        chosen = list(itertools.islice(others, shots))
        if len(chosen) < shots:
            raise InputError(
                f"{self.name}: {shots} shots need {shots} examples other than item {item.id}, and there are "
                f"{len(chosen)}. Use fewer shots, or name a file of examples in the task's `shots_from`."
            )
        return chosen

    def _ranking(self, subject: str, shots: int, shot_set: int) -> list[Item]:
        by_subject = self.pool_is_dev_split and self.spec.shots_by_subject
        key = (subject if by_subject else None, shots, shot_set)
        if key not in self._rankings:
            ranked = self.pool
            if shot_set or not self.pool_is_dev_split:
                ranked = shuffled(ranked, "shots", self.seed, shot_set, by=_id)
            if by_subject and sum(example.subject == subject for example in ranked) >= shots:
                ranked = sorted(ranked, key=lambda example: example.subject != subject)
            self._rankings[key] = ranked
        return self._rankings[key]


def _id(item: Item) -> str:
    return item.id


def _gist(item: Item) -> str:
    """The same for two items of which one would give the other's answer away."""
    right = item.options[int(item.answer)] if item.options else ""
    return " ".join(f"{item.question} {right}".casefold().split())


@lru_cache(maxsize=4096)
def _permutation(size: int, order: int, seed: int, item: str) -> tuple[int, ...]:
    """Different orders get different permutations, until there are none left and they repeat."""
    found = {tuple(range(size)): None}
    attempts = itertools.count()
    while len(found) <= order % math.factorial(size):
        found[tuple(shuffled(range(size), "order", seed, item, next(attempts)))] = None
    return list(found)[-1]


def read_source(spec: Task, source: str, study: Study) -> ItemSet:
    if source != spec.source and is_benchmark(source):
        return load_items(source, data_dir=study.data_dir)
    return load_items(
        source,
        data_dir=study.data_dir,
        kind=spec.kind,
        columns=spec.columns,
        answer_base=spec.answer_base,
        languages=spec.languages,
    )


def select_items(spec: Task, study: Study, judge: Judge) -> TaskItems:
    source = read_source(spec, spec.source, study)
    name = spec.name or source.name
    if spec.scoring != "letter" and source.kind != "choice":
        raise InputError(
            f"{spec.source}: `scoring` is for multiple choice, and these are {source.kind} items. Remove it."
        )
    excluded = _left_out(spec, source, judge)
    usable = [item for item in source.items if item.id not in excluded]
    sample = shuffled(usable, "items", study.sample_seed, by=_id)
    if spec.per_subject:
        if not any(item.subject for item in sample):
            raise InputError(f"{spec.source} has no subjects, so `per_subject` cannot apply. Use `limit`.")
        taken: Counter[str] = Counter()
        sample = [item for item in sample if taken.update([item.subject]) or taken[item.subject] <= spec.per_subject]
    chosen = {item.id for item in sample[: spec.limit]}
    if not chosen:
        raise InputError(
            f"{spec.source}: every item is left out. Shorten the task's `exclude`, or add `time_dependent: keep`."
        )
    dev_split = source.examples
    if spec.shots_from:
        examples = read_source(spec, spec.shots_from, study)
        if examples.kind != source.kind:
            raise InputError(f"{spec.shots_from} holds {examples.kind} items, but {name} needs {source.kind} examples.")
        dev_split = examples.examples or examples.items
    return TaskItems(
        spec=spec,
        name=name,
        kind=source.kind,
        items=[item for item in usable if item.id in chosen],
        excluded=excluded,
        gated=source.gated,
        answer_on=source.answer_on,
        pool=list(dev_split or usable),
        pool_is_dev_split=bool(dev_split),
        seed=study.sample_seed,
        order_per_item=study.order_per_item,
    )


def _left_out(spec: Task, source: ItemSet, judge: Judge) -> dict[str, str]:
    how = spec.time_dependent
    ids = dict.fromkeys(item.id for item in source.items)
    for listed in (*spec.exclude, *how.items):
        if listed not in ids:
            hint = suggest(listed, ids) if len(ids) <= 20 else "`datedrift items` lists the ids."
            raise InputError(f'{spec.source} has no item "{listed}" to leave out. {hint}')
    reasons = dict.fromkeys(spec.exclude, "excluded by the study")
    if how.keep or source.answer_on:
        return reasons
    reasons |= dict.fromkeys(how.items, "listed as time-dependent")
    if how.rules:
        reasons = {item.id: reason for item in source.items if (reason := time_dependence(item))} | reasons
    if how.judge:
        reasons = {**judge(how.judge, [item for item in source.items if item.id not in reasons]), **reasons}
    return reasons
