"""A cell, and the setting that it shares with the other items of its day: their prompts and their keys."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datedrift_core.engines import Sampling
from datedrift_core.keys import key
from datedrift_core.prompts import Frame
from datedrift_core.study.design import Arm
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds import Kind, get_kind
from datedrift_core.tasks.kinds.text_choice import TextChoice


def kind_of(arm: Arm) -> Kind:
    if arm.task.spec.scoring != "letter":
        return TextChoice(per_character=arm.task.spec.scoring == "text_norm")
    return get_kind(arm.task.kind, "cot" if arm.levels["reasoning"] == "cot" else "direct")


def instruction_of(arm: Arm) -> str:
    spec = arm.task.spec
    given = spec.cot_instruction if arm.levels["reasoning"] == "cot" else spec.instruction
    return kind_of(arm).instruction if given is None else given


@dataclass(frozen=True, slots=True)
class Question:
    """The part of a prompt that is the same on every day."""

    item: Item  # with its options in the order shown
    turns: tuple[tuple[str, str], ...]
    text: str
    prefill: str
    key: int

    @classmethod
    def of(cls, arm: Arm, position: int) -> "Question":
        task, kind, instruction = arm.task, kind_of(arm), instruction_of(arm)
        item = task.items[position]
        examples = task.examples(item, int(arm.levels["shots"]), int(arm.levels["shot_set"]))
        turns = tuple((kind.ask(example, instruction), kind.example_answer(example)) for example in examples)
        shown = task.shown(item, int(arm.levels["order"]))
        text, prefill = kind.ask(shown, instruction), kind.prefill(shown)
        item_key = key(
            shown.id, shown.subject, shown.answer, dict(shown.extra), turns, text, prefill, *kind.continuations(shown)
        )
        return cls(shown, turns, text, prefill, item_key)


@dataclass(frozen=True, eq=False)
class Setting:
    model: str
    model_key: tuple[str, str]  # the checkpoint's definition, and the engine
    arm: Arm
    group: int  # one key for all of the arm's items
    day: date
    frame: Frame
    sampling: Sampling | None  # None where the answer is read from the options' probabilities

    @cached_property
    def columns(self) -> dict[str, Any]:
        task = self.arm.task
        identity = {"model": self.model, "task": task.name, "date": self.day.isoformat(), **self.arm.levels}
        kind = task.kind if task.spec.scoring == "letter" else "text_choice"
        return {**identity, "kind": kind, "channel": self.frame.channel}

    @cached_property
    def key(self) -> int:
        # The rendered text is part of the key, so that no change of a template, a wording or this code goes unseen.
        calls = (False, True) if self.frame.channel == "tool" else (False,)
        rendered = [self.frame.render([("a", "b")], "c", "d", tool_called=called) for called in calls]
        return key(self.model_key, self.columns, rendered, self.sampling and asdict(self.sampling))


#: Some cells of a model: for each setting, places in its arm's items.
Work = Mapping[Setting, NDArray[np.intp]]


@dataclass(slots=True)  # not frozen, which would triple the cost of making millions
class Cell:
    setting: Setting
    place: int  # in the arm's items
    question: Question

    @property
    def position(self) -> int:
        """In the task's items."""
        return self.setting.arm.items[self.place]

    @property
    def item(self) -> Item:
        """As shown, with the answer that is right on this day."""
        arm = self.setting.arm
        if arm.task.answer_on is None:
            return self.question.item
        return arm.task.shown(arm.task.items[self.position], int(arm.levels["order"]), self.setting.day)

    @property
    def stream(self) -> int:
        """The sampling noise follows the item and the seed, never the date or the batch."""
        item = self.question.item
        return key(item.id, item.question, self.setting.arm.levels["seed"])

    def prompt(self, *, prefill: bool = True, tool_called: bool = False) -> str:
        question = self.question
        start = question.prefill if prefill else ""
        return self.setting.frame.render(question.turns, question.text, start, tool_called=tool_called)
