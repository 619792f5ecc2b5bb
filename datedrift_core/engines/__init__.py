"""Engines run a model: tokens in, log-probabilities or tokens out. Each is imported only when it is asked for."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from datedrift_core.engines import devices
from datedrift_core.engines.devices import DTYPES, resolve_device
from datedrift_core.engines.protocol import (
    Engine,
    GenerateRequest,
    Generation,
    Likelihood,
    Sampling,
    ScoreRequest,
    TextRequest,
)
from datedrift_core.engines.vllm import settings as vllm
from datedrift_core.errors import InputError, suggest
from datedrift_core.study.schema import Model, Study

__all__ = [
    "DTYPES",
    "ENGINES",
    "Engine",
    "GenerateRequest",
    "Generation",
    "Likelihood",
    "Sampling",
    "ScoreRequest",
    "TextRequest",
    "describe_engine",
    "engine_arguments",
    "load_engine",
    "resolve_device",
    "resolve_dtype",
    "resolve_engine",
    "settle",
]

# Each module has `load(model, *, revision, dtype, device, trust_remote_code) -> Engine`; vLLM's takes three more.
# A served model ("http") has no weights to load, and sweep/hosted.py talks to it.
ENGINES = {"torch": "datedrift_core.engines.pytorch.engine", "vllm": "datedrift_core.engines.vllm.engine"}


def resolve_engine(name: str, device: str = "auto") -> str:
    """The engine that "auto" stands for. Cell keys record it, so they and the loader must agree."""
    if name != "auto":
        return name
    return "vllm" if devices.vllm_build() == "gpu" and resolve_device(device).startswith("cuda") else "torch"


def resolve_dtype(dtype: str = "auto", device: str = "auto", engine: str = "torch") -> str:
    """The precision that a model would run in. Loads no weights."""
    return vllm.default_dtype(device) if (dtype, engine) == ("auto", "vllm") else devices.resolve_dtype(dtype, device)


def settle(spec: Model, study: Study | None, config: Callable[[], Any]) -> Model:
    """The model with its engine and batch invariance decided. `config` gives its transformers config, if needed."""
    name = resolve_engine(spec.engine, spec.device)
    if name != "vllm":
        _refuse_vllm_settings(spec.label, spec.tensor_parallel, spec.batch_invariant is True, spec.engine_options)
        return spec.model_copy(update={"engine": name, "batch_invariant": False})
    options = vllm.checked_options(spec.label, spec.engine_options)
    invariant = vllm.batch_invariance(spec, study, config)
    return spec.model_copy(update={"engine": name, "batch_invariant": invariant, "engine_options": options})


def describe_engine(settled: Model) -> str:
    """The engine and those of its settings that can change a result, for signatures and the cells' keys."""
    return vllm.describe(settled) if settled.engine == "vllm" else settled.engine


def engine_arguments(settled: Model) -> dict[str, Any]:
    """Plain data for `load_engine`, which another machine can be sent."""
    named = {"revision", "dtype", "device", "trust_remote_code", "tensor_parallel", "batch_invariant", "engine_options"}
    return {"name": settled.engine, "model": settled.id, **settled.model_dump(include=named)}


def load_engine(
    name: str,
    model: str,
    *,
    revision: str | None = None,
    dtype: str = "auto",
    device: str = "auto",
    trust_remote_code: bool = False,
    tensor_parallel: int = 1,
    batch_invariant: bool = False,
    engine_options: Mapping[str, Any] | None = None,
) -> Engine:
    """Load `model`, a Hugging Face id or a folder, into the engine called `name`."""
    name = resolve_engine(name, device)
    if name not in ENGINES:
        raise InputError(f'{model}: there is no engine "{name}". {suggest(name, ["auto", *ENGINES])}')
    more: dict[str, Any] = {}
    if name == "vllm":
        more = {"tensor_parallel": tensor_parallel, "batch_invariant": batch_invariant, "options": engine_options or {}}
    else:
        _refuse_vllm_settings(model, tensor_parallel, batch_invariant, engine_options)
        device = resolve_device(device)
    dtype = resolve_dtype(dtype, device, name)
    engine: Engine = import_module(ENGINES[name]).load(
        model, revision=revision, dtype=dtype, device=device, trust_remote_code=trust_remote_code, **more
    )
    return engine


def _refuse_vllm_settings(model: str, tensor_parallel: int, invariant: bool, options: Mapping[str, Any] | None) -> None:
    asked = {"tensor_parallel": tensor_parallel > 1, "batch_invariant": invariant, "engine_options": bool(options)}
    if name := next((name for name in asked if asked[name]), None):
        raise InputError(
            f"{model}: only vLLM can honour `{name}`, and this model would run on torch. Remove the key, or set "
            "`engine: vllm` on a machine where `make gpu` has installed it."
        )
