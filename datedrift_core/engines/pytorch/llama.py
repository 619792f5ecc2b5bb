"""Llama's blocks in float32, on the model's own weights, with every step in place.

transformers makes a new tensor for each step of a norm, a rotation or a gate. In a small model on a CPU, those passes
over memory and their page faults take a quarter of the time.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu


def fits(model: Any) -> bool:
    config = model.config
    if config.model_type != "llama" or config.hidden_act != "silu" or model.dtype != torch.float32:
        return False
    # A bias, a hook, or a quantised or adapted layer does more than these blocks do.
    parts = list(model.model.layers.modules())
    plain = sum(type(part) is torch.nn.Linear and part.bias is None for part in parts)
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in parts)
    return plain == 7 * len(model.model.layers) and not hooked


def logits(model: Any, attention: Callable[..., Any], tokens: Tensor, positions: Tensor, keep: Tensor) -> Tensor:
    """The logits at the places `keep` of each row. `attention` is called as transformers calls it."""
    read = (keep + tokens.shape[1] * torch.arange(len(tokens), device=keep.device)[:, None]).flatten()
    body = model.model
    hidden = body.embed_tokens(tokens).flatten(0, 1)
    cos, sin = (table[:, :, None] for table in body.rotary_emb(hidden, positions))
    scratch: dict[str, Tensor] = {}

    def buffer(name: str, rows: int, width: int) -> Tensor:
        if name not in scratch:
            scratch[name] = hidden.new_empty(tokens.numel(), width)
        return scratch[name][:rows]

    def normed(norm: Any, values: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(values, dim=-1, keepdim=True).square_().div_(values.shape[-1])
        scale.add_(norm.variance_epsilon).rsqrt_()
        return torch.mul(values, scale, out=buffer("normed", *values.shape)).mul_(norm.weight)

    def product(name: str, linear: Any, values: Tensor) -> Tensor:
        return torch.mm(values, linear.weight.T, out=buffer(name, len(values), linear.out_features))

    def rotated(name: str, heads: Tensor) -> Tensor:
        out = torch.mul(heads, cos, out=buffer(name, tokens.numel(), heads[0, 0].numel()).view(heads.shape))
        half = heads.shape[-1] // 2
        out[..., :half].addcmul_(heads[..., half:], sin[..., :half], value=-1)
        out[..., half:].addcmul_(heads[..., :half], sin[..., half:])
        return out

    for block in body.layers:
        own, mlp = block.self_attn, block.mlp
        given = normed(block.input_layernorm, hidden)
        query, key, value = (
            product(name, getattr(own, name), given).view(*tokens.shape, -1, own.head_dim)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        heads = (each.transpose(1, 2) for each in (rotated("query", query), rotated("key", key), value))
        seen = attention(own, *heads, None, scaling=own.scaling)[0].reshape(len(hidden), -1)
        if block is body.layers[-1]:
            hidden, seen = hidden[read], seen[read]  # no other token depends on the rest of this block
        hidden.addmm_(seen, own.o_proj.weight.T)
        given = normed(block.post_attention_layernorm, hidden)
        gate = silu(product("gate", mlp.gate_proj, given), inplace=True)
        hidden.addmm_(gate.mul_(product("up", mlp.up_proj, given)), mlp.down_proj.weight.T)
    output: Tensor = model.lm_head(normed(body.norm, hidden))
    return output.view(len(tokens), len(keep), -1)
