"""Set a model up for inference for a moment, and leave it as it was found: it may be in the middle of training."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear
from transformers import GenerationConfig

from datedrift_core.errors import InputError

T = TypeVar("T")
# Not cuDNN's, which torch prefers on H100 and later: it builds a plan for each new shape, and our shapes are all new.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Inference:
    """Reads the model once for a call to the engine."""

    def __init__(self, model: Any, head_dtype: str | None = None) -> None:
        self.changes: list[tuple[Any, str, Any]] = [(m, "training", False) for m in model.modules() if m.training]
        # The request alone decides how to decode; a checkpoint's repetition penalty would apply on one path only.
        self.changes.append((model, "generation_config", GenerationConfig()))
        if head_dtype:
            head, dtype = model.get_output_embeddings(), getattr(torch, head_dtype)
            if type(head) is not torch.nn.Linear:
                raise InputError(f"{model.name_or_path}: `head_dtype` needs an unquantised output layer. Remove it.")
            weights = [weight.detach().to(dtype) for weight in head.parameters()]
            self.changes.append((head, "forward", lambda hidden: linear(hidden.to(dtype), *weights)))

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        with torch.inference_mode(), sdpa_kernel(KERNELS), ExitStack() as stack:
            for change in self.changes:
                stack.enter_context(mock.patch.object(*change))
            return work(*arguments)
