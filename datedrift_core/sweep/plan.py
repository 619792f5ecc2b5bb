"""All that a study asks for, worked out without loading weights."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datedrift_core.engines import Sampling
from datedrift_core.errors import InputError
from datedrift_core.keys import key
from datedrift_core.prompts import Frame
from datedrift_core.study.design import Arm, arms, count_cells
from datedrift_core.study.items import TaskItems, select_items
from datedrift_core.study.schema import Model, Study
from datedrift_core.sweep.cells import Cell, Question, Setting, Work, instruction_of, kind_of
from datedrift_core.sweep.checkpoint import open_checkpoint
from datedrift_core.sweep.judge import judge_items

Finished = Mapping[int, NDArray[np.int64]]


class Plan:
    def __init__(self, study: Study, tasks: Sequence[TaskItems] | None = None) -> None:
        self.study = study
        self.tasks = [select_items(task, study, judge_items) for task in study.tasks] if tasks is None else list(tasks)
        names = [task.name for task in self.tasks]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f'Two tasks are called "{twice}". Give each its own `name`.')
        self.arms = self.make_arms()
        self.cells = count_cells(self.arms) * len(study.models)
        self.notes: list[str] = []
        self.unplanned: dict[str, str] = {}  # a model that cannot be opened, and why
        self._questions: dict[tuple[object, ...], dict[int, Question]] = {}
        self._asked: dict[tuple[object, ...], tuple[list[Question], NDArray[np.int64], NDArray[np.intp]]] = {}
        self._shared: dict[object, Any] = {}

    def make_arms(self) -> list[Arm]:
        return arms(self.study, self.tasks)

    @cached_property
    def models(self) -> list["ModelPlan"]:
        return [ModelPlan(self, spec) for spec in self.study.models]

    def questions(self, arm: Arm) -> list[Question]:
        return self._of_arm(arm)[0]

    def item_keys(self, arm: Arm) -> NDArray[np.int64]:
        return self._of_arm(arm)[1]

    def _of_arm(self, arm: Arm) -> tuple[list[Question], NDArray[np.int64], NDArray[np.intp]]:
        how = (arm.task.name, *(arm.levels[name] for name in ("reasoning", "shots", "shot_set", "order")))
        name = (how, arm.items if isinstance(arm.items, range) else tuple(arm.items))
        if name not in self._asked:
            known = self._questions.setdefault(how, {})
            known |= {position: self._question(arm, position) for position in arm.items if position not in known}
            questions = [known[position] for position in arm.items]
            keys = np.array([question.key for question in questions], dtype=np.int64)
            self._asked[name] = questions, keys, np.arange(len(keys))
        return self._asked[name]

    def _question(self, arm: Arm, position: int) -> Question:
        """Items share their examples, and arms their items, so one copy of each is kept."""
        new, share = Question.of(arm, position), self._shared.setdefault
        item = share((arm.task.name, position, arm.levels["order"]), new.item)
        return Question(item, share(new.turns, new.turns), share(new.text, new.text), new.prefill, new.key)

    def missing(self, setting: Setting, finished: Finished) -> NDArray[np.intp]:
        """The places in the setting's items that have no result yet."""
        _, keys, every_place = self._of_arm(setting.arm)
        return np.flatnonzero(~np.isin(keys, finished[setting.key])) if setting.key in finished else every_place

    def missing_of(self, settings: Iterable[Setting], finished: Finished) -> Work:
        return {setting: places for setting in settings if len(places := self.missing(setting, finished))}

    def cells_at(self, setting: Setting, places: NDArray[np.intp]) -> list[Cell]:
        questions = self.questions(setting.arm)
        return [Cell(setting, place, questions[place]) for place in places.tolist()]

    def cells_left(self, setting: Setting, finished: Finished) -> list[Cell]:
        return self.cells_at(setting, self.missing(setting, finished))

    def prompts(self) -> Iterator[dict[str, object]]:
        """Each cell's prompt. For the date tool, that is the prompt which lets the model decide whether to call it."""
        named = [name for name, levels in self.study.factors if levels is not None]
        for model in self.models:
            for arm in self.arms:
                questions = self.questions(arm)
                for day in arm.dates:
                    frame = model.frame(arm, day)
                    for question in questions:
                        prefill = "" if frame.channel == "tool" else question.prefill
                        yield {
                            "model": model.spec.label,
                            "task": arm.task.name,
                            "item": question.item.id,
                            "date": day.isoformat(),
                            **{name: arm.levels[name] for name in named},
                            "channel": frame.channel,
                            "prompt": frame.render(question.turns, question.text, prefill),
                        }


class ModelPlan:
    def __init__(self, plan: Plan, spec: Model) -> None:
        self.plan, self.spec, self.checkpoint = plan, spec, open_checkpoint(spec, plan.study)
        self._composer = self.checkpoint.composer(plan.study)
        self._frames: dict[tuple[object, ...], Frame] = {}

    def frame(self, arm: Arm, day: date) -> Frame:
        levels = arm.levels
        via, spelling, wording, metadata = (
            str(levels[name]) for name in ("date_via", "date_format", "wording", "metadata")
        )
        name = (day, via, spelling, wording, metadata, levels["placebo"])
        if name not in self._frames:
            self._frames[name] = self._composer.frame(
                day,
                date_via=via,
                date_format=spelling,
                wording=self.plan.study.factors.wordings()[wording],
                metadata=metadata,
                placebo=bool(levels["placebo"]),
            )
        return self._frames[name]

    @cached_property
    def settings(self) -> list[Setting]:
        model_key = (self.checkpoint.definition, self.checkpoint.engine_label)
        settings = []
        for arm in self.plan.arms:
            arm = replace(arm, levels={**arm.levels, "dtype": self.checkpoint.resolve_dtype(str(arm.levels["dtype"]))})
            sampling = self._sampling(arm)
            group = key(hashlib.sha256(self.plan.item_keys(arm).astype("<i8").tobytes()).hexdigest())
            settings += [
                Setting(self.spec.label, model_key, arm, group, day, self.frame(arm, day), sampling)
                for day in arm.dates
            ]
        return settings

    def _sampling(self, arm: Arm) -> Sampling | None:
        kind, decoding, checkpoint = kind_of(arm), self.plan.study.decoding, self.checkpoint
        if not kind.generates:
            return None
        sampling = Sampling(arm.task.spec.max_tokens or decoding.max_tokens or kind.max_tokens, checkpoint.stop_tokens)
        if checkpoint.is_base:
            # A base model does not end its turn: it goes on to invent the next question.
            openings = ("Question:", "English:", instruction_of(arm))
            sampling = replace(sampling, stop_text=tuple(f"\n{opening}" for opening in openings if opening))
        if decoding.mode == "greedy":
            return sampling
        values = {**checkpoint.generation_defaults, **decoding.model_dump(exclude_none=True)}
        return replace(
            sampling,
            temperature=float(values.get("temperature") or 1),
            top_p=float(values.get("top_p") or 1),
            top_k=max(int(values.get("top_k") or 0), 0),
        )
