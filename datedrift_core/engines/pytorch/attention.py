"""Run a transformers model with our attention in place of its own, and everything else as it is."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from datedrift_core.engines.pytorch import llama


class Layer(NamedTuple):
    number: int
    scale: float | None
    window: int | None
    sinks: Tensor | None  # gpt-oss: one more score for each head, which takes probability and gives no value


# Layer, query, key and value as (row, head, token, width) -> output as (row, token, head, width).
Attention = Callable[[Layer, Tensor, Tensor, Tensor], Tensor]

_current: ContextVar[Attention] = ContextVar("attention")


def _dispatch(module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, **given: Any) -> tuple[Tensor, None]:
    layer = Layer(module.layer_idx, given.get("scaling"), given.get("sliding_window"), given.get("s_aux"))
    return _current.get()(layer, query, key, value), None


AttentionInterface.register("datedrift", _dispatch)


def forward(model: Any, attention: Attention, tokens: Tensor, positions: Tensor, keep: Tensor) -> Tensor:
    """The logits at the places `keep` of each row. No mask and no cache is built: both are left to `attention`."""
    if llama.fits(model):
        read = (keep + tokens.shape[1] * torch.arange(len(tokens), device=keep.device)[:, None]).flatten()

        def of_module(module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            return attention(Layer(module.layer_idx, module.scaling, None, None), query, key, value)

        return llama.logits(model, of_module, tokens, positions, read).view(len(tokens), len(keep), -1)
    config = model.config.get_text_config()
    own, config._attn_implementation = config._attn_implementation, "datedrift"
    token = _current.set(attention)
    try:
        logits: Tensor = model(input_ids=tokens, position_ids=positions, logits_to_keep=keep, use_cache=False).logits
    finally:
        _current.reset(token)
        config._attn_implementation = own
    return logits


def causal_mask(positions: Tensor, length: int, window: int | None, dtype: torch.dtype) -> Tensor:
    """For each of `positions`, 0 at those of `length` keys that it sees, and minus infinity at the others."""
    behind = positions[..., None] - torch.arange(length, device=positions.device)
    hidden = (behind < 0) | (behind >= (window or length))
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


def attend(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Attention as (row, head, token, width). The mask is (row, 1, heads for each key head × token, key)."""
    rows, heads, tokens, width = query.shape
    # Heads that share a key head become more queries of one head, so that keys are neither copied nor read twice.
    query = query.reshape(rows, key.shape[1], -1, width)
    if layer.sinks is None:
        output = scaled_dot_product_attention(query, key, value, mask, scale=layer.scale)
    else:
        scores = (query @ key.mT * (layer.scale or width**-0.5) + mask).float()
        sinks = layer.sinks.repeat_interleave(tokens).view(1, key.shape[1], -1, 1).expand(rows, -1, -1, -1)
        output = torch.cat([scores, sinks.float()], -1).softmax(-1)[..., :-1].to(value.dtype) @ value
    return output.reshape(rows, heads, tokens, -1)
