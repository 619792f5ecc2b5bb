"""A cell is one item under one setting: a model, a day and a level of every factor."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datedrift_core.engines import Sampling
from datedrift_core.keys import key
from datedrift_core.prompts import Frame
from datedrift_core.study.design import Arm
from datedrift_core.sweep.models import LanguageModel
from datedrift_core.sweep.models.base import THINKING_TOKENS
from datedrift_core.tasks.item import OPTION, Item
from datedrift_core.tasks.kinds import Asks

if TYPE_CHECKING:
    from datedrift_core.sweep.plan import Plan

Places = NDArray[np.intp]  # in an arm's items
Work = dict["Setting", Places]  # some cells of a model, without an object for each
Finished = Mapping[int, NDArray[np.int64]]  # for each setting's key, the keys of the items that are answered


@dataclass(frozen=True, slots=True)
class Question:
    """The part of a prompt that is the same on every day."""

    item: Item  # with its options in the order shown
    turns: tuple[tuple[str, str], ...]
    text: Any  # the user's message, or the messages of a conversation
    prefill: str
    key: int
    #: What stands in the system message in the wording's place, if anything does, and the gap before it.
    instructions: tuple[str, str] | None


class ArmQuestions(NamedTuple):
    questions: list[Question]
    places: Places
    positions: NDArray[np.intp]  # in the task's items
    keys: NDArray[np.int64]
    group: int  # one key for them all


@dataclass(frozen=True, eq=False)
class Setting:
    """What the cells of one model, arm and day share. Each part is lazy, so that prompts need the template alone."""

    plan: "Plan"
    model: LanguageModel
    arm: Arm
    day: date
    replicate: int = 0  # 1 where its cells are asked again to measure noise

    @cached_property
    def again(self) -> "Setting":
        return replace(self, replicate=1)

    @cached_property
    def frame(self) -> Frame:
        return self.plan.frame(self)

    @cached_property
    def asked(self) -> ArmQuestions:
        return self.plan.asked(self.arm)

    @cached_property
    def sampling(self) -> Sampling | None:
        """None where the answer is read from the options' probabilities."""
        kind = self.arm.kind
        model = self.model
        if kind.asks is not Asks.GENERATION:
            return None
        limit = self.plan.given_limit(self.arm) or self.plan.default_limit(self.arm.task, kind) + self._room_to_think()
        stop_text = kind.stop_text
        if model.is_base and not stop_text:
            # A base model does not end its turn: it goes on to invent the next question.
            given = self.arm.task.instruction(kind)
            starts = ("Question:", "English:", kind.instruction if given is None else given)
            stop_text = tuple(f"\n{start}" for start in starts if start)
        decoding = self.plan.study.decoding
        if decoding.mode == "greedy" and not kind.decoding:
            return Sampling(limit, model.stop_tokens, stop_text=stop_text)
        values = {**model.generation_defaults, **kind.decoding, **decoding.model_dump(exclude_none=True)}
        temperature = float(values.get("temperature") or 1)
        top_p = float(values.get("top_p") or 1)
        top_k = max(int(values.get("top_k") or 0), 0)
        return Sampling(limit, model.stop_tokens, temperature, top_p, top_k, stop_text)

    def _room_to_think(self) -> int:
        """At most a quarter of the context, so that the prompt still fits."""
        if not self.model.thinking.possible:
            return 0
        return min(THINKING_TOKENS, self.model.context // 4) if self.model.context else THINKING_TOKENS

    @property
    def added_room(self) -> int:
        """The tokens beyond `sampling` for a chat model that has turned out to think. They are not part of the key."""
        return THINKING_TOKENS if self.model.thinks and not self.plan.given_limit(self.arm) else 0

    @cached_property
    def columns(self) -> dict[str, Any]:
        arm = self.arm
        identity = {"model": self.model.label, "task": arm.task.name, "date": self.day.isoformat(), **arm.levels}
        dtype = self.model.dtype(arm.levels["dtype"])
        return {**identity, "dtype": dtype, "kind": arm.task.kind, "channel": self.frame.channel}

    @cached_property
    def key(self) -> int:
        model = (self.model.definition, self.model.engine_label)
        # The rendered text is part of the key, so that no change of a template, a wording or this code goes unseen.
        calls = (False, True) if self.frame.channel == "tool" else (False,)
        rendered = [self.frame.render([("a", "b")], "c", "d", tool_called=called) for called in calls]
        return key(model, self.columns, rendered, self.sampling and asdict(self.sampling))

    def cells(self, places: Places) -> list["Cell"]:
        questions = self.asked.questions
        return [Cell(self, place, questions[place]) for place in places.tolist()]


@dataclass(slots=True)  # not frozen, which would triple the cost of making millions
class Cell:
    setting: Setting
    place: int  # in the arm's items
    question: Question
    tool_called: bool | None = None  # None until the model has had the chance

    @property
    def key(self) -> tuple[int, int, int]:
        return self.setting.key, self.question.key, self.setting.replicate

    @property
    def may_call_tool(self) -> bool:
        return self.tool_called is None and self.setting.frame.channel == "tool"

    @property
    def item(self) -> Item:
        """As shown, with the answer that is right on this day."""
        arm = self.setting.arm
        if arm.task.answer_on is None:
            return self.question.item
        return arm.task.shown(arm.task.items[arm.items[self.place]], arm.levels["order"], self.setting.day)

    @property
    def stream(self) -> int:
        """The sampling noise follows the item and the seed, never the date or the batch."""
        return key(self.question.item.id, self.question.item.question, self.setting.arm.levels["seed"])

    @property
    def series(self) -> int:
        """The same for cells that differ in the date alone, whose answers are likely to agree."""
        return key(self.question.key, self.setting.arm.task.name, self.setting.arm.levels, self.tool_called)

    @property
    def frame(self) -> Frame:
        if self.question.instructions:
            return self.setting.plan.frame(self.setting, self.question.instructions)
        return self.setting.frame

    def prompt(self, option: str = "") -> str:
        question = self.question
        text = question.text.replace(OPTION, option) if option else question.text
        prefill = "" if self.may_call_tool else question.prefill
        return self.frame.render(question.turns, text, prefill, tool_called=bool(self.tool_called))


def size(work: Work) -> int:
    return sum(map(len, work.values()))


def as_work(cells: Iterable[Cell]) -> Work:
    places = defaultdict(list)
    for cell in cells:
        places[cell.setting].append(cell.place)
    return {setting: np.array(own) for setting, own in places.items()}


def of_task(work: Work, name: str) -> Work:
    return {setting: places for setting, places in work.items() if setting.arm.task.name == name}


def by_dtype(work: Work) -> dict[str, Work]:
    parts: dict[str, Work] = defaultdict(dict)
    for setting, places in work.items():
        parts[setting.columns["dtype"]][setting] = places
    return parts


def unfinished(work: Work, finished: Finished) -> Work:
    left = {}
    for setting, places in work.items():
        if setting.key in finished:
            places = places[~np.isin(setting.asked.keys[places], finished[setting.key])]
        if len(places):
            left[setting] = places
    return left
