"""The plain path: padded batches through the model as transformers runs it. The fast path must agree with this."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from datedrift_core.engines.pytorch.rows import Advance, Row
from datedrift_core.engines.pytorch.tree import Prompt


def batches(prompts: Sequence[Sequence[int]], exactly: int, tokens: int, rows: int) -> Iterator[list[int]]:
    """The prompts' numbers: `exactly` at a time in the order given or, if that is 0, by length within both limits."""
    numbers = list(range(len(prompts)))
    if not exactly:
        numbers.sort(key=lambda number: -len(prompts[number]))
    at = 0
    while at < len(numbers):
        size = exactly or max(1, min(rows, tokens // len(prompts[numbers[at]])))
        yield numbers[at : at + size]
        at += size


@torch.inference_mode()
def logits(model: Any, prompts: Sequence[Prompt], reads: Sequence[int] | None = None) -> Tensor:
    """The logits after the last token of each prompt, or after each of its last `reads` tokens."""
    # Padding on the right cannot reach a prompt in any causal model, even one that ignores the mask.
    tokens, mask = _pad(prompts, "right", model.device)
    wanted = enumerate(zip(map(len, prompts), reads or [1] * len(prompts), strict=True))
    places = [(row, place) for row, (length, read) in wanted for place in range(length - read, length)]
    rows, last = torch.tensor(places, device=model.device).T
    options = {}
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        options["logits_to_keep"], last = torch.unique(last, return_inverse=True)
    output: Tensor = model(input_ids=tokens, attention_mask=mask, use_cache=False, **options).logits
    return output[rows, last]


@torch.inference_mode()
def generate(model: Any, rows: Sequence[Row], advance: Advance, steps: int) -> None:
    """Add up to `steps` tokens to each row. transformers runs the loop and the cache; `advance` picks the tokens."""

    def force(_tokens: Tensor, scores: Tensor) -> Tensor:
        going = [place for place, row in enumerate(rows) if row.result is None]
        advance([rows[place] for place in going], scores[going])
        chosen = torch.tensor([[row.tokens[-1]] for row in rows], device=scores.device)
        return torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0.0)

    def finished(tokens: Tensor, _scores: Tensor) -> Tensor:
        return torch.tensor([row.result is not None for row in rows], device=tokens.device)

    tokens, mask = _pad([row.tokens for row in rows], "left", model.device)
    model.generate(
        input_ids=tokens,
        attention_mask=mask,
        max_new_tokens=steps,
        logits_processor=[force],
        stopping_criteria=[finished],
    )


def _pad(prompts: Sequence[Sequence[int]], side: str, device: torch.device) -> tuple[Tensor, Tensor]:
    rows = [torch.tensor(prompt) for prompt in prompts]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side).to(device)
    return tokens.clamp(min=0), (tokens >= 0).long()
