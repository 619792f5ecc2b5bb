"""The fast path over answers: a pool of rows that step together, where a finished row gives its place to a new one."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from datedrift_core.engines.pytorch.attention import Layer, attend, causal_mask, forward
from datedrift_core.engines.pytorch.packed import Walker
from datedrift_core.engines.pytorch.rows import Advance, Row
from datedrift_core.engines.pytorch.tree import pack, walk

GROWTH = 64  # tokens by which the cache grows, so that a generous `max_tokens` costs no memory until it is used


def generate(model: Any, rows: Sequence[Row], advance: Advance, places: int, tokens: int, until: int) -> Iterator[Row]:
    """Yield each row once it has finished or is longer than `until`. Prompts enter `tokens` new tokens at a time."""
    waiting = walk([tuple(row.tokens) for row in rows])
    walker = Walker(model, max(len(row.tokens) for row in rows))
    pool = Pool(model, min(places, len(rows)))
    while True:
        entering = list(islice(waiting, pool.places - len(pool.rows)))
        for batch in pack(entering, tokens, places):
            new = [rows[branch.number] for branch in batch]
            advance(new, walker.logits(batch, pool.keep))
            pool.rows += new
        if not pool.rows:
            return
        if not entering:
            advance(pool.rows, pool.logits())
        for place, row in reversed(list(enumerate(pool.rows))):
            if row.result or len(row.tokens) > until:
                yield row
                pool.drop(place)


class Pool:
    """The rows in progress, and for each layer their keys and values as (2, place, head, token, width)."""

    def __init__(self, model: Any, places: int) -> None:
        self.model = model
        self.places = places
        self.rows: list[Row] = []
        self.caches: dict[int, Tensor] = {}

    def keep(self, offset: int, layer: int, prompt: Tensor) -> None:
        """Take a prompt's keys and values, for the row that will stand `offset` places after the present ones."""
        length = prompt.shape[2]
        self._cache(layer, prompt, length)[:, len(self.rows) + offset, :, :length] = prompt

    @torch.inference_mode()
    def drop(self, place: int) -> None:
        last = self.rows.pop()
        if place < len(self.rows):
            self.rows[place] = last
            for cache in self.caches.values():
                cache[:, place, :, : len(last.tokens)] = cache[:, len(self.rows), :, : len(last.tokens)]

    @torch.inference_mode()
    def logits(self) -> Tensor:
        """Feed each row its latest token."""
        device, count = self.model.device, len(self.rows)
        tokens = torch.tensor([row.tokens[-1:] for row in self.rows], device=device)
        positions = torch.tensor([[len(row.tokens) - 1] for row in self.rows], device=device)
        places = torch.arange(count, device=device)
        length = max(len(row.tokens) for row in self.rows)
        masks: dict[int | None, Tensor] = {}

        def attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            keys, values = self._cache(layer.number, key, length)[:, :count, :, :length]
            keys[places, :, positions[:, 0]] = key[:, :, 0]
            values[places, :, positions[:, 0]] = value[:, :, 0]
            if layer.window not in masks:
                masks[layer.window] = causal_mask(positions[:, None], length, layer.window, query.dtype)
            return attend(layer, query, keys, values, masks[layer.window]).transpose(1, 2)

        return forward(self.model, attention, tokens, positions, places[:1])[:, 0]

    def _cache(self, layer: int, like: Tensor, length: int) -> Tensor:
        old = self.caches.get(layer)
        if old is None or old.shape[3] < length:
            # Zeros, because a mask does not hide a NaN in unused memory.
            self.caches[layer] = like.new_zeros(2, self.places, like.shape[1], length + GROWTH, like.shape[3])
            if old is not None:
                self.caches[layer][:, :, :, : old.shape[3]] = old
        return self.caches[layer]
