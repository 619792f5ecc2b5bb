"""The fast path over answers: a pool of rows that step together, where a finished row gives its place to a new one."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from datedrift_core.engines.pytorch.attention import Layer, Prefixes, attend, causal_mask, forward
from datedrift_core.engines.pytorch.packed import Keeper, Walker, prompt_nodes
from datedrift_core.engines.pytorch.sampling import Decoder, Row
from datedrift_core.engines.pytorch.tree import Branch, pack, walk

GROWTH = 64  # tokens by which the cache grows, so that a generous `max_tokens` costs no memory until it is used
STRIDE = 16  # steps that a GPU takes before the host reads them, sees which rows have ended, and admits new ones
WIDE = 1024  # numbers in a token's key from which reading padding costs a CPU more than a call for each row


class Pool:
    """The rows in progress. Each layer's keys and values are (2, place, head, token, width).

    The first `shared` tokens, which every prompt must exceed, are held apart: once for all the rows that start alike.
    """

    def __init__(self, walker: Walker, decoder: Decoder, places: int, shared: int) -> None:
        self.walker = walker
        self.decoder = decoder
        self.places = places
        self.shared = shared
        self.rows: list[Row] = []
        self.own: dict[int, Tensor] = {}
        self.prefixes: dict[int, Tensor] = {}
        self.latest = 0  # the place of the prefix of the row that entered last

    def generate(self, rows: Sequence[Row], tokens: int, until: int) -> Iterator[Row]:
        """Yield each row once it has ended or is longer than `until`. Prompts enter `tokens` new tokens at a time."""
        waiting = walk([(*row.tokens, *row.draft) for row in rows], [len(row.draft) + 1 for row in rows])
        most = self.decoder.sampling.max_tokens
        while (entering := list(islice(waiting, self.places - len(self.rows)))) or self.rows:
            for batch in pack(entering, tokens, self.places):
                new = [rows[branch.number] for branch in batch]
                self.decoder.advance(new, self.walker.logits(batch, self._admit(batch, new)))
            if not entering:
                room = min(min(most - row.written, until + 1 - len(row.tokens)) for row in self.rows)
                self.decoder.add(self.rows, self._steps(min(room, STRIDE if self.walker.accelerated else 1)).tolist())
            if ended := [row for row in self.rows if row.result or len(row.tokens) > until]:
                yield from ended
                self._drop(set(ended))

    def _admit(self, batch: Sequence[Branch], new: Sequence[Row]) -> Keeper:
        opened: dict[int, int] = {}
        for number, (branch, row) in enumerate(zip(batch, new, strict=True)):
            if branch.start < self.shared:
                used = {row.prefix for row in self.rows}
                self.latest = next(place for place in count() if place not in used)
                opened[self.latest] = number
            row.prefix = self.latest
            self.rows.append(row)
        lines = pad_sequence(prompt_nodes(batch), batch_first=True).to(self.walker.model.device)
        own = lines[:, self.shared :]
        starts = lines[list(opened.values()), : self.shared]
        places = lines.new_tensor(list(opened))

        def keep(layer: int, nodes: Tensor) -> None:
            held = _room(self.own, layer, nodes, self.places, own.shape[1])
            held[:, len(self.rows) - len(new) : len(self.rows)] = nodes[:, :, own].transpose(1, 2)
            if opened:
                held = _room(self.prefixes, layer, nodes, max(opened) + 1, self.shared)
                held[:, places] = nodes[:, :, starts].transpose(1, 2)

        return keep

    def _drop(self, ended: set[Row]) -> None:
        """The last rows move into the places of those that ended."""
        left = len(self.rows) - len(ended)
        holes = [place for place in range(left) if self.rows[place] in ended]
        moved = [place for place in range(left, len(self.rows)) if self.rows[place] not in ended]
        if holes:
            to, origin = torch.tensor([holes, moved], device=self.walker.model.device)
            length = max(len(self.rows[place].tokens) for place in moved) - self.shared
            for held in self.own.values():
                held[:, to, :, :length] = held[:, origin, :, :length]
        for hole, place in zip(holes, moved, strict=True):
            self.rows[hole] = self.rows[place]
        del self.rows[left:]

    def _steps(self, steps: int) -> Tensor:
        """Each row's next tokens, as (row, step). They stay on the device from one step to the next."""
        model = self.walker.model
        shared = self.shared
        members: list[list[int]] = [[] for _ in range(1 + max(row.prefix for row in self.rows))]
        state = []
        for place, row in enumerate(self.rows):
            rank = len(members[row.prefix])
            state.append((place, row.tokens[-1], len(row.tokens) - 1, row.stream, row.written, row.prefix, rank))
            members[row.prefix].append(place)
        places, tokens, positions, streams, written, prefix, ranks = torch.tensor(state, device=model.device).T
        width = max(map(len, members))
        grouped = places.new_tensor([each + [0] * (width - len(each)) for each in members])
        keys = torch.arange(max(len(row.tokens) for row in self.rows) + steps - 1, device=model.device)

        @cache
        def mask(window: int | None, dtype: torch.dtype) -> Tensor:
            return causal_mask(positions[:, None, None], keys, window, dtype)

        def attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            own = _room(self.own, layer.number, key, self.places, len(keys) - shared)[:, : len(places)]
            own[:, places, :, at] = torch.cat([key, value], 2).transpose(1, 2)
            visible = mask(layer.window, query.dtype)
            before = None
            if shared:
                before = Prefixes(self.prefixes[layer.number][:, : len(members), :, :shared], grouped, (prefix, ranks))
            elif not self.walker.accelerated and key[0].numel() >= WIDE:
                return _attend_row_by_row(layer, query, own, visible, (positions + 1).tolist()).transpose(1, 2)
            return attend(layer, query, own[0], own[1], visible, before).transpose(1, 2)

        chosen = []
        for step in range(steps):
            at = positions - shared
            given = (tokens.clamp(min=0)[:, None], positions[:, None], places[:1])
            logits = forward(model, self.walker.own_blocks, attention, *given)[:, 0]
            tokens = self.decoder.choose(logits, streams, written + step)
            positions = positions + 1
            chosen.append(tokens)
            mask.cache_clear()
        return torch.stack(chosen, 1)


def _attend_row_by_row(layer: Layer, query: Tensor, cached: Tensor, mask: Tensor, lengths: list[int]) -> Tensor:
    outputs = []
    for place, length in enumerate(lengths):
        keys, values = cached[:, None, place, :, :length]
        outputs.append(attend(layer, query[None, place], keys, values, mask[None, place, ..., :length]))
    return torch.cat(outputs)


def _room(caches: dict[int, Tensor], layer: int, like: Tensor, places: int, length: int) -> Tensor:
    """A layer's cache up to `length` tokens. It grows with zeros, because a mask does not hide a NaN."""
    old = caches[layer] if layer in caches else like.new_zeros(2, 0, like.shape[1], 0, like.shape[3])
    longer = length + GROWTH - old.shape[3] if old.shape[3] < length else 0
    if longer or old.shape[1] < places:
        caches[layer] = pad(old, (0, 0, 0, longer, 0, 0, 0, max(0, places - old.shape[1])))
    return caches[layer][:, :, :, :length]
