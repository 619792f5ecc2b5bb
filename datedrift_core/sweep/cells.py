"""A cell, and the setting that it shares with the other items of its day: their prompts and their keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datedrift_core.engines import Sampling
from datedrift_core.keys import key
from datedrift_core.prompts import Frame
from datedrift_core.study import Factor
from datedrift_core.study.design import Arm
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import OPTION
from datedrift_core.tasks.user_code import user_code

#: What stands in a system message in the wording's place, and what separates it from the lines before.
Instructions = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Question:
    """The part of a prompt that is the same on every day."""

    item: Item  # with its options in the order shown
    turns: tuple[tuple[str, str], ...]
    text: str
    prefill: str
    key: int
    instructions: Instructions | None  # None where they are just the wording

    @classmethod
    def of(cls, arm: Arm, position: int, wording: str, edits: Sequence[Factor]) -> "Question":
        task, levels = arm.task, arm.levels
        item = task.shown(task.items[position], int(levels["order"]))
        chat = task.chat(item, arm.kind, int(levels["shots"]), int(levels["shot_set"]))
        if wording:
            chat = chat._replace(system=chat.gap.join(filter(None, (wording, chat.system))), gap="\n")
        for factor in edits:
            label, messages = str(levels[factor.name]), chat.messages()
            with user_code(f'The `edit` of {factor.name} at "{label}", for item "{item.id}" of {task.name}'):
                edited = factor.edit and factor.edit(messages, factor.levels[factor.labels.index(label)])
                chat = chat.with_messages(messages if edited is None else edited)
        instructions = None if chat.system == wording else (chat.system, chat.gap)
        further = [*(each if each.option else each[:3] for each in arm.kind.continuations(item)), *(instructions or ())]
        asked = (chat.turns, chat.question, chat.prefill)
        return cls(
            item, *asked, key(item.id, item.subject, item.answer, dict(item.extra), *asked, *further), instructions
        )


@dataclass(frozen=True, eq=False)
class Setting:
    model: str
    model_key: tuple[str, str]  # the checkpoint's definition, and the engine
    arm: Arm
    group: int  # one key for all of the arm's items
    day: date
    frame: Frame
    frame_with: Callable[[Instructions], Frame]
    sampling: Sampling | None  # None where the answer is read from the options' probabilities

    @cached_property
    def columns(self) -> dict[str, Any]:
        identity = {"model": self.model, "task": self.arm.task.name, "date": self.day.isoformat(), **self.arm.levels}
        return {**identity, "kind": self.arm.task.kind, "channel": self.frame.channel}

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

    def prompt(self, *, prefill: bool = True, tool_called: bool = False, option: str = "") -> str:
        question, setting = self.question, self.setting
        frame = setting.frame_with(question.instructions) if question.instructions else setting.frame
        text = question.text.replace(OPTION, option) if option else question.text
        return frame.render(question.turns, text, question.prefill if prefill else "", tool_called=tool_called)
