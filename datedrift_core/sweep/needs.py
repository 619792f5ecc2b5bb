"""What a study needs and this machine lacks, and what stands in for it in a dry run."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import compress

from datedrift_core.engines import devices, resolve_engine
from datedrift_core.errors import InputError
from datedrift_core.prompts.sources import model_folder
from datedrift_core.study import Study, load_study
from datedrift_core.study.items import TaskItems, select_tasks
from datedrift_core.study.schema import Model, Task
from datedrift_core.sweep.judge import judge_items
from datedrift_core.sweep.plan import Plan
from datedrift_core.tasks.benchmarks import BENCHMARKS, canonical_name
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds import KINDS
from datedrift_core.tasks.kinds.choice import TextChoice

#: Segments on the Hub, and in the publisher's files. The Hub's Finnish set is newstest2016 and newstestB2016 together.
_WMT = {"wmt16_en_de": (2_999, 2_999), "wmt16_en_fi": (6_000, 3_000), "wmt16_en_cs": (2_999, 2_999)}
_KINDS = {"gsm8k": "number", "humaneval": "code", **dict.fromkeys(_WMT, "translation")}


def task_or_stand_in(spec: Task, study: Study) -> tuple[list[TaskItems], str | None]:
    """The task; or, where a benchmark's files are out of reach, as many blank items as it has, and the reason."""
    try:
        return select_tasks(spec, study, judge_items), None
    except InputError as error:
        name = canonical_name(spec.source) or ""
        size = BENCHMARKS[name].size if name in BENCHMARKS else None
        size = _WMT[name][bool(study.data_dir)] if name in _WMT else size
        # Only missing files have that remedy. Damaged ones, and a wrong key, stop a dry run as they stop a sweep.
        if "--data-dir" not in str(error) or not size or spec.per_subject:
            raise
        size = min(size - len(set(spec.exclude)), spec.limit or size)
        items = [Item(str(row), "", 0, ("", "")) for row in range(size)]
        pool = [Item(f"dev/{row}", str(row), 0, ("", "")) for row in range(max(study.factors.shots or [0]))]
        kind = _KINDS.get(name, "choice") if spec.scoring == "letter" else "text_choice"
        direct = KINDS.get(kind) or TextChoice()
        task = TaskItems(spec, spec.name or name, kind, direct, direct.reasoned, items, pool)
        return [replace(task, seed=study.sample_seed)], str(error)


def models_out_of_reach(models: list[Model]) -> list[Model]:
    """Those that exist, but that the Hub does not give. An id that may be misspelt is an error."""
    known = [model.id for model in load_study("paper/multiple-choice").models]
    with ThreadPoolExecutor(16) as pool:  # without a network, each waits for its own time-out
        return list(compress(models, pool.map(lambda model: _out_of_reach(model, known), models)))


def _out_of_reach(model: Model, known: list[str]) -> bool:
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    if model.url or model.python:
        return False
    try:
        model_folder(model.id, model.revision)
    except InputError as error:
        cause = error.__context__
        if isinstance(cause, GatedRepoError) or (model.id in known and not isinstance(cause, RevisionNotFoundError)):
            return True
        near = get_close_matches(model.id, set(known) - {model.id}, n=1, cutoff=0.8)
        raise InputError(f'{error} Did you mean "{near[0]}"?' if near else str(error)) from None
    return False


def missing_tools(plan: Plan) -> list[str]:
    """Programs, GPUs and keys. Whether a key works is not tried: that would be a request to its server."""
    study, needs = plan.study, []
    on_vllm = [
        model for model in study.models if not model.python and resolve_engine(model.engine, model.device) == "vllm"
    ]
    if on_vllm and not devices.vllm_build():
        needs.append("vLLM, which `make gpu` installs.")
    if on_vllm and devices.vllm_build() != "cpu":
        most, found = max(model.tensor_parallel for model in on_vllm), len(devices.visible_gpus())
        if most > found:
            largest = " and ".join(model.label for model in on_vllm if model.tensor_parallel == most)
            wanted = f"{most} GPUs in one machine, for {largest}" if most > 1 else "A GPU"
            needs.append(f"{wanted}. This one has {found or 'none'}.")
    if study.executor.kind != "local" and not find_spec("ray"):
        needs.append("Ray: `pip install ray`, or `--set executor=local`.")
    for model in study.models:
        if model.key_variable and not os.environ.get(model.key_variable):
            needs.append(f"An API key for {model.label}, in ${model.key_variable}.")
    for kind in dict.fromkeys(arm.kind for arm in plan.arms):
        try:
            kind.check_ready(study.unsafe_code)
        except InputError as error:
            needs.append(str(error))
    return list(dict.fromkeys(needs))
