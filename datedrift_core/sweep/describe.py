"""What a run's manifest says about how its cells are made."""

import math
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.columns import FACTORS
from datedrift_core.dates import format_date
from datedrift_core.keys import digest
from datedrift_core.store.files import whole_file
from datedrift_core.store.manifest import ITEM_COLUMNS, MANIFEST, PlanTables, read_manifest, write_manifest
from datedrift_core.store.shards import Shard
from datedrift_core.study.design import count_cells
from datedrift_core.study.factors import Factor
from datedrift_core.study.items import TaskItems
from datedrift_core.sweep.plan import ModelPlan, Plan, Setting
from datedrift_core.sweep.screened_sweep import can_screen, unscreened_notes
from datedrift_core.tasks.harness import HarnessKind
from datedrift_core.tasks.item import item_digest
from datedrift_core.tasks.item_rules import refers_to_options
from datedrift_core.tasks.user_code import fingerprint


def own_scorers(plan: Plan, folder: Path) -> list[str]:
    """The tasks whose stored answers may have been graded by another scorer than today's."""
    earlier = read_manifest(folder).get("own_scorers", []) if (folder / MANIFEST).exists() else []
    return sorted({*earlier, *(task.name for task in plan.tasks if task.direct.own_scorer)})


def write_description(plan: Plan, folder: Path, shard: Shard | None = None, finished: bool = False) -> None:
    study = plan.study
    description = {
        "name": study.name,
        # Where the benchmarks lay says nothing about the result, and a published run should not show the path.
        "study": {name: value for name, value in study.as_written().items() if name != "data_dir"},
        "hardware": {"system": platform.system(), "machine": platform.machine(), "cores": os.cpu_count()},
        "models": [_model(model, folder) for model in plan.models],
        "tasks": [_task(task) for task in plan.tasks],
        "levels": {
            "model": [model.spec.label for model in plan.models],
            "task": [task.name for task in plan.tasks],
            **study.factors.levels(),
        },
        "own_factors": [factor.name for factor in plan.own_factors],
        "own_scorers": own_scorers(plan, folder),
        "definitions": {
            **{factor.name: _factor_definition(factor) for factor in plan.own_factors},
            "model": {model.spec.label: model.checkpoint.definition for model in plan.models},
            "task": {task.name: _task_definition(plan, task) for task in plan.tasks},
            "wording": {name: digest(text) for name, text in study.factors.wordings().items()},
        },
        "signatures": [
            {"model": model.spec.label, "task": task.name, **signature(model, task)}
            for model in plan.models
            for task in dict.fromkeys(arm.task for arm in model.arms)
        ],
        "excluded": [
            {"task": task.name, "item": item, "reason": reason}
            for task in plan.tasks
            for item, reason in task.excluded.items()
        ],
        "notes": _notes(plan),
    }
    if shard:
        description["shard"] = {**shard._asdict(), "finished": finished}
    if plan.unplanned:
        sizes = {task.name: count_cells([arm for arm in plan.arms if arm.task is task]) for task in plan.tasks}
        description["unplanned"] = [
            {"model": model, "task": task, "cells": cells} for model in plan.unplanned for task, cells in sizes.items()
        ]
    write_manifest(folder, description, plan_tables(plan))


def signature(model: ModelPlan, task: TaskItems) -> dict[str, Any]:
    """One line that says how a score was made, and its `FIELDS`. A factor's first level is the reference."""
    study, checkpoint = model.plan.study, model.checkpoint
    settings = [setting for setting in model.settings if setting.arm.task is task]
    fields = {
        "datedrift": metadata.version("datedrift"),
        "model": f"{Path(model.spec.id).name if checkpoint.local else model.spec.id}@{checkpoint.revision[:8]}",
        "engine": checkpoint.engine_label,
        "template": str(checkpoint.template_hash or "none")[:8],
        "task": f"{task.name}@{_task_definition(model.plan, task)[:8]}",
        "items": f"{len(task.items)}@{digest([item_digest(item) for item in task.items])[:8]}",
        "dates": _dates(study.dates),
        "channel": _joined([setting.frame.channel for setting in settings]),
        "answer": _joined([_reading(setting) for setting in settings]),
        "design": study.design,
    }
    if study.screen and any(can_screen(setting.arm) for setting in settings):
        fields["screen"] = "yes"
    for name, listed in study.factors.levels().items():
        used = dict.fromkeys(setting.columns[name] for setting in settings)
        levels = [level for level in dict.fromkeys([*listed, *used]) if level in used]
        if name == "shots" or levels != [FACTORS.get(name)]:
            fields[name] = _joined([_short(str(level)) for level in levels])
    # The keys cover all that can change a result, also what the fields above leave out.
    keys = sorted((setting.key, setting.asked.group) for setting in settings)
    fields["cells"] = f"{sum(len(setting.arm.items) for setting in settings)}@{digest(keys)[:8]}"
    columns = {name: fields.get(name) for name in ("engine", "template", "channel", "answer", "design", "dtype")}
    counts = {"items": len(task.items), "days": len(study.dates), "screen": "screen" in fields}
    line = "|".join(f"{name}:{value}" for name, value in fields.items())
    return {"signature": line, "revision": checkpoint.revision[:8], **columns, **counts}


def _joined(values: Sequence[str]) -> str:
    return ",".join(dict.fromkeys(values))


def _short(level: str) -> str:
    return level if re.fullmatch(r"[\w%./-]{1,24}", level) else f"@{digest(level)[:6]}" if level else "none"


def _dates(days: Sequence[date]) -> str:
    if len(days) <= 2:
        return _joined([day.isoformat() for day in days])
    every_day = (days[-1] - days[0]).days + 1 == len(days)
    return f"{days[0]}..{days[-1]}({len(days)}{'' if every_day else '@' + digest(days)[:6]})"


def _reading(setting: Setting) -> str:
    """How the answer is got from the model."""
    how, kind, checkpoint = setting.sampling, setting.arm.kind, setting.model.checkpoint
    metric = f"lm_eval-{kind.metric};" if isinstance(kind, HarnessKind) else "own-scorer;" * kind.own_scorer
    if how is None:
        letters = "letter-in-text" if checkpoint.takes_messages else "letter-probability"
        per_character = "-per-character" * (setting.arm.task.spec.scoring == "text_norm")
        return f"{metric}text-probability{per_character}" if kind.by_text else letters
    sent = [name for name in ("temperature", "top_p", "top_k") if how.temperature and name not in checkpoint.unsent]
    values = "".join(f"{name}={getattr(how, name):g};" for name in sent)
    return f"{metric}{'sampled' if how.temperature else 'greedy'}({values}max_tokens={how.max_tokens})"


def _factor_definition(factor: Factor) -> dict[str, str]:
    return {label: digest(factor.line(label), factor.edit and fingerprint(factor.edit)) for label in factor.labels}


def _task_definition(plan: Plan, task: TaskItems) -> str:
    """How a task is asked, apart from its items and the factors."""
    study, spec = plan.study, task.spec
    generates = any(arm.kind.generates for arm in plan.arms if arm.task is task)
    decoding = (spec.max_tokens, study.decoding.model_dump(exclude_defaults=True)) if generates else (None, {})
    asked: tuple[object, ...] = (spec.instruction, spec.cot_instruction, study.date_line, decoding)
    asked += (spec.scoring,) * (spec.scoring != "letter")
    functions = (spec.python.prompt, spec.python.score) if spec.python else ()
    asked += tuple(filter(None, (spec.prompt, *(each and fingerprint(each) for each in functions))))
    asked += task.direct.definition if isinstance(task.direct, HarnessKind) else ()
    seeded = any(arm.levels["shots"] or arm.levels["order"] for arm in plan.arms)
    examples = [item_digest(item) for item in task.pool] if spec.shots_from else None
    return digest(asked, examples, spec.shots_by_subject, study.order_per_item, study.sample_seed if seeded else 0)


def _model(model: ModelPlan, folder: Path) -> dict[str, Any]:
    checkpoint, template = model.checkpoint, model.checkpoint.template
    file = f"{checkpoint.template_hash}.jinja"  # a model's name could lead out of the folder
    if template:
        with whole_file(folder / "templates" / file) as out:
            out.write(template.source.encode())
    return {
        "model": model.spec.label,
        "id": model.spec.id,
        "revision": checkpoint.revision,
        "engine": checkpoint.engine_name,
        "template": file if template else None,
        "template_hash": checkpoint.template_hash,
        "template_variables": dict(template.variables) if template else {},
        "channels": {setting.arm.levels["date_via"]: setting.frame.channel for setting in model.settings},
    }


def _task(task: TaskItems) -> dict[str, Any]:
    kept = sum(map(refers_to_options, task.items)) if task.reasoned else 0
    return {"task": task.name, "kind": task.kind, "items": len(task.items), "items_that_keep_their_order": kept}


def _notes(plan: Plan) -> list[str]:
    notes, factors, days = plan.left_out(), plan.study.factors, plan.study.dates
    notes += [f"{model} could not be opened, so none of its cells are in this run." for model in plan.unplanned]
    notes += unscreened_notes(plan.arms) if plan.study.screen else []
    for pattern in factors.date_format or ():
        if pattern != "auto" and (distinct := len({format_date(day, pattern) for day in days})) < len(days):
            notes.append(
                f'The date format "{pattern}" spells the {len(days):,} dates in only {distinct:,} different ways, so '
                "some days have the same prompt."
            )
    for task in plan.tasks:
        most = math.factorial(max(len(item.options) for item in task.items))
        if task.reasoned and len(factors.order or ()) > most:
            notes.append(
                f"The options of {task.name} have only {most} orders, so levels of `order` repeat, and its intervals "
                f"are too narrow. Write `order: {most}`."
            )
        if task.spec.source == "starter":
            notes.append("The starter questions are model-written and for demonstration: they are no benchmark.")
        if task.spec.scoring != "letter" and any(factors.order or ()):
            notes.append(f"{task.name} is scored by text, which shows no options, so `order` does not apply to it.")
        elif task.direct.own_scorer and task.items[0].options and (factors.order or factors.reasoning):
            notes.append(f"{task.name} has a scorer of your own, so `order` and `reasoning` do not apply to it.")
        notes += [
            f"The `edit` of {factor.name} gives the same prompts at every level in {task.name}, so it can show no "
            "effect there. It gets the messages before the date goes in."
            for factor in plan.edits
            if len(factor.levels) > 1 and not factor.system and not _edit_shows(plan, task, factor)
        ]
        if any(factors.order or ()) and (kept := _task(task)["items_that_keep_their_order"]):
            notes.append(
                f"In {task.name}, {kept:,} of {len(task.items):,} items keep their option order at every level of "
                "`order`, because their options refer to each other."
            )
    for model in plan.models:
        spec, watch = model.spec, plan.study.watch
        if watch:
            notes.append(
                f"{spec.label} was sent no date, on real days ({watch.timezone}). Its days may differ through a date "
                "that the provider adds, a change of model or back end, or noise. Notebook 07 weighs these."
            )
        elif spec.url and model.checkpoint.takes_messages:
            notes.append(
                f"{spec.label} got the date in a chat message. Its server may add the real date too, so that the model "
                f"saw two. Check with `datedrift audit {spec.url} --model {spec.id}`."
            )
        if any(each.arm.levels["date_via"] == "template" != each.frame.channel for each in model.settings):
            notes.append(
                f"The template of {model.spec.label} does not state the date in every prompt of this study, so "
                "`date_via: template` uses a system line for it."
            )
    return notes


def _edit_shows(plan: Plan, task: TaskItems, factor: Factor) -> bool:
    return any(
        plan.question(replace(arm, levels={**arm.levels, factor.name: label}), position).key != question.key
        for arm in {plan.asking(arm): arm for arm in plan.arms if arm.task is task}.values()
        for position, question in zip(arm.items, plan.asked(arm).questions, strict=True)
        for label in factor.labels
    )


def plan_tables(plan: Plan) -> PlanTables:
    settings = [setting for model in plan.models for setting in model.settings]
    rows = [(each.model.spec.label, each.arm.task.name, each.key, each.asked.group) for each in settings]
    members = {setting.asked.group: setting.asked.keys for setting in settings}
    items = []
    for task in plan.tasks:
        for item in task.items:
            text = (item.question, list(item.options)) if plan.study.keep_text and not task.gated else (None, None)
            items.append((task.name, item.id, item.subject, *text, task.gated, item_digest(item)))
    return PlanTables(
        pd.DataFrame(rows, columns=["model", "task", "setting_key", "group"]),
        pd.concat(pd.DataFrame({"group": group, "item_key": keys}) for group, keys in members.items()),
        pd.DataFrame(items, columns=ITEM_COLUMNS),
    )
