"""All that a study asks for, worked out without loading weights."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datedrift_core.engines import Sampling
from datedrift_core.errors import InputError
from datedrift_core.keys import key
from datedrift_core.prompts import Composer, Frame
from datedrift_core.prompts.messages import ChatComposer
from datedrift_core.study.design import Arm, arms, count_cells
from datedrift_core.study.items import TaskItems, select_tasks
from datedrift_core.study.schema import Model, Study
from datedrift_core.sweep.cells import Cell, Instructions, Question, Setting, Work
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.judge import judge_items
from datedrift_core.tasks.harness import HarnessKind

Finished = Mapping[int, NDArray[np.int64]]


class Plan:
    today: date | None = None  # of a study that watches

    def __init__(self, study: Study, tasks: Sequence[TaskItems] | None = None) -> None:
        self.study, self.own_factors = study, study.factors.own()
        self.edits = [factor for factor in self.own_factors if factor.edit]
        self.tasks = list(tasks or (task for spec in study.tasks for task in select_tasks(spec, study, judge_items)))
        names = [task.name for task in self.tasks]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f'Two tasks are called "{twice}". Give each its own `name`.')
        self.arms = self.make_arms()
        self.cells = sum(count_cells(self.arms_of(spec)) for spec in study.models)
        self.unplanned: dict[str, str] = {}  # a model that cannot be opened, and why
        self._questions: dict[tuple[object, ...], dict[int, Question]] = {}
        self._asked: dict[tuple[object, ...], tuple[list[Question], NDArray[np.int64], NDArray[np.intp]]] = {}
        self._shared: dict[object, Any] = {}

    def make_arms(self) -> list[Arm]:
        return arms(self.study, self.tasks)

    def arms_of(self, spec: Model) -> list[Arm]:
        return [arm for arm in self.arms if not (spec.gives_text_only and arm.kind.by_text)]

    def left_out(self) -> list[str]:
        return [
            f"{spec.label} is not asked {task.name}, which is scored by the probabilities of texts: it gives none."
            for spec in self.study.models
            for task in self.tasks
            if spec.gives_text_only and task.direct.by_text
        ]

    def hidden_lines(self, arm: Arm) -> str:
        own = (factor.line(str(arm.levels[factor.name])) for factor in self.own_factors)
        return "\n".join(filter(None, (str(arm.levels["metadata"]), *own)))

    def wording(self, arm: Arm) -> str:
        return self.study.factors.wordings()[str(arm.levels["wording"])]

    def asking(self, arm: Arm) -> tuple[object, ...]:
        """The same for two arms that have the same questions."""
        names = ["reasoning", "shots", "shot_set", "order", *(factor.name for factor in self.edits)]
        names += ["wording"] * bool(self.edits or isinstance(arm.kind, HarnessKind))
        return (arm.task.name, *(arm.levels[name] for name in names))

    @cached_property
    def models(self) -> list["ModelPlan"]:
        return [ModelPlan(self, spec) for spec in self.study.models]

    def questions(self, arm: Arm) -> list[Question]:
        return self._of_arm(arm)[0]

    def item_keys(self, arm: Arm) -> NDArray[np.int64]:
        return self._of_arm(arm)[1]

    def _of_arm(self, arm: Arm) -> tuple[list[Question], NDArray[np.int64], NDArray[np.intp]]:
        how = self.asking(arm)
        name = (how, arm.items if isinstance(arm.items, range) else tuple(arm.items))
        if name not in self._asked:
            known = self._questions.setdefault(how, {})
            known |= {position: self.question(arm, position) for position in arm.items if position not in known}
            questions = [known[position] for position in arm.items]
            keys = np.array([question.key for question in questions], dtype=np.int64)
            self._asked[name] = questions, keys, np.arange(len(keys))
        return self._asked[name]

    def question(self, arm: Arm, position: int) -> Question:
        """Items share their examples, and arms their items, so one copy of each is kept."""
        new, share = Question.of(arm, position, self.wording(arm), self.edits), self._shared.setdefault
        item = share((arm.task.name, position, arm.levels["order"]), new.item)
        return replace(new, item=item, turns=share(new.turns, new.turns), text=share(new.text, new.text))

    def missing(self, setting: Setting, finished: Finished) -> NDArray[np.intp]:
        """The places in the setting's items that have no result yet."""
        _, keys, every_place = self._of_arm(setting.arm)
        return np.flatnonzero(~np.isin(keys, finished[setting.key])) if setting.key in finished else every_place

    def missing_of(self, settings: Iterable[Setting], finished: Finished) -> Work:
        return {setting: places for setting in settings if len(places := self.missing(setting, finished))}

    def cells_at(self, setting: Setting, places: NDArray[np.intp]) -> list[Cell]:
        questions = self.questions(setting.arm)
        return [Cell(setting, place, questions[place]) for place in places.tolist()]

    def prompts(self) -> Iterator[dict[str, object]]:
        """Each cell's prompt. For the date tool, that is the prompt which lets the model decide whether to call it."""
        named = [name for name, levels in self.study.factors if levels is not None]
        for model in self.models:
            for arm in model.arms:
                for day in arm.dates:
                    channel = model.frame(arm, day).channel
                    for question in self.questions(arm):
                        asked = {"model": model.spec.label, "task": arm.task.name, "item": question.item.id}
                        levels = {"date": day.isoformat(), **{name: arm.levels[name] for name in named}}
                        yield {**asked, **levels, "channel": channel, "prompt": model.prompt(arm, day, question)}


class ModelPlan:
    def __init__(self, plan: Plan, spec: Model) -> None:
        self.plan, self.spec, self.checkpoint = plan, spec, Checkpoint(spec, plan.study, plan.today)
        self.arms = plan.arms_of(spec)
        self._composer, self._frame = cache(self._new_composer), lru_cache(maxsize=20_000)(self._new_frame)

    def frame(self, arm: Arm, day: date, instructions: Instructions | None = None) -> Frame:
        kind, plan, levels = arm.kind, self.plan, arm.levels
        harness = isinstance(kind, HarnessKind)
        described = bool(plan.edits) or (isinstance(kind, HarnessKind) and kind.has_description)
        composer = self._composer(harness, described, self.checkpoint.takes_messages and not kind.generates)
        how = (str(levels["date_via"]), str(levels["date_format"]), bool(levels["placebo"]), plan.hidden_lines(arm))
        return self._frame(composer, day, *how, *(instructions or (plan.wording(arm), "\n")))

    def prompt(self, arm: Arm, day: date, question: Question) -> str:
        frame = self.frame(arm, day, question.instructions)
        return frame.render(question.turns, question.text, "" if frame.channel == "tool" else question.prefill)

    def _new_composer(self, harness: bool, described: bool, wants_letter: bool) -> Composer | ChatComposer:
        """`described`: an item may bring a system message of its own."""
        study, checkpoint = self.plan.study, self.checkpoint
        if checkpoint.takes_messages:
            return ChatComposer(self.spec.label, None if study.watch else study.date_line, wants_letter)
        return Composer(
            checkpoint.template,
            checkpoint.count_tokens,
            date_line=study.date_line,
            wordings=[*study.factors.wordings().values(), *["", "any"] * described],
            metadata=list(map(self.plan.hidden_lines, self.arms)),
            as_harness=harness,
        )

    @staticmethod
    def _new_frame(
        composer: Composer | ChatComposer,
        day: date,
        via: str,
        style: str,
        placebo: bool,
        lines: str,
        text: str,
        gap: str,
    ) -> Frame:
        return composer.frame(
            day, date_via=via, date_format=style, wording=text, metadata=lines, placebo=placebo, gap=gap
        )

    @cached_property
    def settings(self) -> list[Setting]:
        named = (self.spec.label, (self.checkpoint.definition, self.checkpoint.engine_label))
        settings = []
        for arm in self.arms:
            arm = replace(arm, levels={**arm.levels, "dtype": self.checkpoint.resolve_dtype(str(arm.levels["dtype"]))})
            sampling = self._sampling(arm)
            group = key(hashlib.sha256(self.plan.item_keys(arm).astype("<i8").tobytes()).hexdigest())
            settings += [
                Setting(*named, arm, group, day, self.frame(arm, day), partial(self.frame, arm, day), sampling)
                for day in arm.dates
            ]
        return settings

    def _sampling(self, arm: Arm) -> Sampling | None:
        kind, decoding, checkpoint = arm.kind, self.plan.study.decoding, self.checkpoint
        if not kind.generates:
            return None
        limit, stop_text = arm.task.spec.max_tokens or decoding.max_tokens or kind.max_tokens, kind.stop_text
        if checkpoint.is_base and not stop_text:
            # A base model does not end its turn: it goes on to invent the next question.
            stop_text = tuple(f"\n{start}" for start in ("Question:", "English:", arm.task.instruction(kind)) if start)
        if decoding.mode == "greedy" and not kind.decoding:
            return Sampling(limit, checkpoint.stop_tokens, stop_text=stop_text)
        values = {**checkpoint.generation_defaults, **kind.decoding, **decoding.model_dump(exclude_none=True)}
        temperature, top_p = float(values.get("temperature") or 1), float(values.get("top_p") or 1)
        return Sampling(
            limit, checkpoint.stop_tokens, temperature, top_p, max(int(values.get("top_k") or 0), 0), stop_text
        )
