"""Size a study without loading weights or calling a server: its cells, tokens and time, and what it still needs."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from os.path import commonprefix
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.engines import devices, resolve_device, resolve_engine
from datedrift_core.engines.vllm.settings import checked_options
from datedrift_core.errors import log
from datedrift_core.store.writer import finished_cells
from datedrift_core.study import Study
from datedrift_core.study.design import Arm, count_cells
from datedrift_core.study.schema import Model
from datedrift_core.sweep.cells import Question
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.measure import TOOL_CALL_TOKENS
from datedrift_core.sweep.needs import missing_tools, models_out_of_reach, task_or_stand_in
from datedrift_core.sweep.plan import Finished, ModelPlan, Plan
from datedrift_core.sweep.screened_sweep import can_screen
from datedrift_core.sweep.screening import FAR_AUDIT, pilot_days
from datedrift_core.sweep.watch import WatchPlan

CHARACTERS_A_TOKEN = 4
_SAMPLED_PAIRS = 100
#: Rough shares of the device's matrix-product peak that the engine reaches.
_SCORING_SHARE, _DECODING_SHARE = 0.7, 0.35
_SIZES = ["cells", "left", "prompt_tokens", "unshared_tokens", "generated_tokens", "seconds"]


def estimate(study: Study, folder: Path) -> pd.DataFrame:
    """For each model and task. The cells are exact; tokens and seconds are estimates, for the cells that are left.

    What cannot be known on this machine is missing. `attrs` holds sentences: `notes`, and what the run still `needs`.
    """
    found = [task_or_stand_in(spec, study) for spec in study.tasks]
    unread = {tasks[0].name: reason for tasks, reason in found if reason}
    plan = (WatchPlan if study.watch else Plan)(study, tasks=[task for tasks, _ in found for task in tasks])
    lacking, finished = models_out_of_reach(study.models), finished_cells(folder, [])
    samples = {id(arm): _sample(plan, arm) for arm in plan.arms if arm.task.name not in unread}
    rows = [row for spec in study.models for row in _rows(plan, spec, spec in lacking, samples, finished)]
    groups = pd.DataFrame(rows).groupby(["model", "task", "items"], sort=False)
    sizes = groups[[*_SIZES, "requests"]].sum(skipna=False).round().reset_index().convert_dtypes()
    needs = missing_tools(plan) + [f"The files of {task}. {reason}" for task, reason in unread.items()]
    if lacking:
        needs.append(
            f"The files of {', '.join(dict.fromkeys(model.id for model in lacking))}, which the Hugging Face Hub did "
            "not give. Check the connection; for a gated model, accept its terms and run `hf auth login`."
        )
    notes = _notes(plan, sizes, list(unread), lacking)
    if finished and (unread or lacking):
        notes.append(f"{folder} holds cells. Those of a model or task whose files are missing count as left.")
    sizes = sizes.drop(columns="requests")
    sizes.attrs = {"notes": notes, "needs": needs}
    return sizes


def table(sizes: pd.DataFrame) -> str:
    known = sizes.dropna(axis="columns", how="all")
    texts = {
        name: ["?" if pd.isna(value) else f"{value:,}" for value in known[name]] for name in known.columns.tolist()[2:]
    }
    return str(known.assign(**texts).to_string(index=False))


def summary(sizes: pd.DataFrame) -> str:
    total = sizes[_SIZES].sum()
    sentences = [f"{total['cells']:,} cells, {total['left']:,} of them left to compute."]
    if sizes["prompt_tokens"].notna().any():
        part = " for the tasks that could be read" * bool(sizes["prompt_tokens"].isna().any())
        sentences.append(
            f"About {total['prompt_tokens']:,} prompt tokens{part}, {total['unshared_tokens']:,} after sharing."
        )
    if total["generated_tokens"]:
        sentences.append(f"At most {total['generated_tokens']:,} tokens to generate.")
    if sizes["seconds"].notna().any():
        seconds, part = total["seconds"], ", for the rows that have one" * bool(sizes["seconds"].isna().any())
        unit, length = ("hours", 3600) if seconds > 5400 else ("minutes", 60) if seconds > 90 else ("seconds", 1)
        sentences.append(f"Estimated time on this machine{part}: {seconds / length:,.1f} {unit}.")
    lines = [" ".join(sentences), *sizes.attrs.get("notes", ())]
    if needs := sizes.attrs.get("needs"):
        lines += ["The real run needs what this machine lacks:", *(f"- {need}" for need in needs)]
    return "\n".join(lines)


def _notes(plan: Plan, sizes: pd.DataFrame, unread: list[str], lacking: list[Model]) -> list[str]:
    study, notes = plan.study, plan.left_out()
    if unread:
        counts = (
            f"{task.name} ({'at most ' * (not task.spec.time_dependent.keep)}{len(task.items):,} items)"
            for task in plan.tasks
            if task.name in unread
        )
        notes.append(f"Counted from the published sizes, since the files are missing: {', '.join(counts)}.")
    guessed = [model for model in study.models if model in lacking or not model.rendered_from]
    if guessed and sizes["prompt_tokens"].notna().any():
        whose = "the models" if len(guessed) == len(study.models) > 1 else ", ".join(model.label for model in guessed)
        notes.append(
            f"Without a tokenizer, the prompt tokens of {whose} are estimated at {CHARACTERS_A_TOKEN} characters "
            "each, and leave out the chat template."
        )
    for model in study.models:
        if model.url:
            requests = sizes.loc[sizes["model"] == model.label, "requests"].sum()
            limit = f" `max_requests` allows {model.max_requests:,} for each command." if model.max_requests else ""
            notes.append(f"{model.label} takes {requests:,} requests, and any retries; none was sent.{limit}")
    if study.watch:
        days = study.watch.days
        whole = f": {plan.cells * days:,} cells in {days:,} days" if days else ""
        notes.append(f"These figures are for one day of `datedrift watch`{whole}.")
    if study.screen and (screened := [arm for arm in plan.arms if can_screen(arm)]):
        pilots = sum(len(arm.items) * pilot_days(len(arm.items)) for arm in screened)
        saved = (1 - FAR_AUDIT) * (count_cells(screened) - pilots) * len(study.models)
        notes.append(
            f"These figures are for the full grid. Screening computes about {plan.cells - saved:,.0f} of its cells, "
            "and the items near a tie, which only the pilot days show."
        )
    if study.executor.kind != "local" and sizes["seconds"].notna().any():
        notes.append("The time is for one device; Ray shares it out.")
    return notes


def _sample(plan: Plan, arm: Arm) -> list[Question]:
    """Neighbours in pairs, so that each has another with the same examples, as it has in the whole task."""
    step = max(len(arm.items) // _SAMPLED_PAIRS, 2)
    return [plan.question(arm, position) for place, position in enumerate(arm.items) if place % step < 2]


def _rows(
    plan: Plan, spec: Model, lacking: bool, samples: dict[int, list[Question]], finished: Finished
) -> list[dict[str, Any]]:
    """One for each arm."""
    model, engine = None if lacking else ModelPlan(plan, spec), resolve_engine(spec.engine, spec.device)
    arms, engine = plan.arms_of(spec), model.checkpoint.engine_name if model else engine
    if engine == "vllm":
        checked_options(spec.label, spec.engine_options)
    elif engine == "torch" and model and plan.study.executor.kind == "local":
        _ = model.checkpoint.engine_label  # it refuses the keys that only vLLM can honour
    timed = engine == "torch" or (engine == "vllm" and bool(devices.visible_gpus()))
    flops_per_token = 2 * _active_parameters(model.checkpoint) if model and timed else None
    tokenizer = model.checkpoint if model and not model.checkpoint.takes_messages else None
    done: Counter[int] = Counter()
    if model and finished:
        # A model's settings go arm by arm and day by day.
        places = (place for place, arm in enumerate(arms) for _ in arm.dates)
        for place, setting in zip(places, model.settings, strict=True):
            done[place] += len(setting.arm.items) - len(plan.missing(setting, finished))
    rows, too_long = [], set()
    for place, arm in enumerate(arms):
        cells, kind = count_cells([arm]), arm.kind
        left = cells - done[place]
        computed = min(left, len(arm.items)) if arm.levels["date_via"] == "none" and not spec.gives_text_only else left
        limit = arm.task.spec.max_tokens or plan.study.decoding.max_tokens or kind.max_tokens
        limit *= kind.generates
        whole = unshared = seconds = math.nan
        # With the date tool the model first opens its turn freely, and is then asked again.
        rounds = 2 if arm.levels["date_via"] == "tool" else 1
        generated = computed * (limit + (limit or TOOL_CALL_TOKENS) * (rounds - 1))
        if sample := samples.get(id(arm)):
            texts = [
                model.prompt(arm, arm.dates[0], question) if model else _plain_prompt(plan, arm, question)
                for question in sample
            ]
            prompts: Sequence[Sequence[Any]] = tokenizer.encode(texts) if tokenizer else texts
            whole, unshared = (
                length / (1 if tokenizer else CHARACTERS_A_TOKEN) for length in _lengths(prompts, len(arm.items))
            )
            scored = sum(len(each.text) for question in sample for each in kind.continuations(question.item))
            whole, unshared = (length + scored / len(sample) / CHARACTERS_A_TOKEN for length in (whole, unshared))
            unshared = rounds * computed * (whole if arm.levels["batch_size"] or spec.gives_text_only else unshared)
            if tokenizer and max(map(len, prompts)) + limit > (tokenizer.context or math.inf):
                too_long.add(arm.task.name)
        if model and flops_per_token:
            peak = _peak_flops(resolve_device(spec.device), model.checkpoint.resolve_dtype(str(arm.levels["dtype"])))
            seconds = flops_per_token * (unshared / _SCORING_SHARE + generated / _DECODING_SHARE) / peak
        sizes = (cells, left, rounds * left * whole, unshared, generated, seconds)
        about = {"model": spec.label, "task": arm.task.name, "items": len(arm.task.items), "requests": rounds * left}
        rows.append(about | dict(zip(_SIZES, sizes, strict=True)))
    for task in sorted(too_long):
        log.warning(f"Warning: some items of {task} are over the context of {spec.label}, and will be refused.")
    return rows


def _plain_prompt(plan: Plan, arm: Arm, question: Question) -> str:
    system = (plan.study.date_line, plan.hidden_lines(arm), plan.wording(arm))
    return "\n".join([*system, *itertools.chain(*question.turns), question.text, question.prefill])


def _lengths(prompts: Sequence[Sequence[Any]], items: int) -> tuple[float, float]:
    """From a sample of so many items' prompts: the mean length, and that of the part which no earlier prompt shares."""
    ordered: list[Any] = sorted(prompts)
    shared = [0, *(len(commonprefix(pair)) for pair in itertools.pairwise(ordered)), 0]  # noqa: RUF071
    whole = sum(map(len, prompts))
    # A prompt outside the sample adds as much as one inside adds to all the others.
    further = (whole - sum(map(max, itertools.pairwise(shared)))) / len(prompts)
    return whole / len(prompts), (whole - sum(shared) + further * (items - len(prompts))) / items


def _active_parameters(checkpoint: Checkpoint) -> float:
    """The weights that each token passes through, counted on a skeleton of the model that holds no data."""
    import torch
    from transformers import AutoModelForCausalLM

    config = checkpoint.config.get_text_config()
    with torch.device("meta"):
        skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=checkpoint.spec.trust_remote_code)
    experts = getattr(config, "num_local_experts", 0) or getattr(config, "num_experts", 0)
    routed = getattr(config, "num_experts_per_tok", 1) / experts if experts else 1
    return float(
        sum(
            weight.numel() * (routed if weight.ndim == 3 else 1)
            for weight in skeleton.parameters()
            if weight.shape[:1] != (config.vocab_size,)
        )
    )


@cache
def _peak_flops(device: str, dtype: str) -> float:
    import torch

    size = 512 if device == "cpu" else 4096
    matrix = torch.ones(size, size, device=device, dtype=getattr(torch, dtype))
    timings = []
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        timings.append(time.perf_counter() - start)
    return 2 * size**3 / min(timings)
