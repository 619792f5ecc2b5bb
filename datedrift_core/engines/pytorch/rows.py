"""An answer while it is being written, and when it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from datedrift_core.engines.protocol import Generation, Sampling
from datedrift_core.engines.pytorch.sampling import choose


@dataclass(eq=False)
class Row:
    """All that is needed to go on, so a row can start again from `tokens` in another batch."""

    tokens: list[int]  # the prompt and the answer so far
    stream: int = 0
    asked_by: list[int] = field(default_factory=list)
    written: int = 0
    result: Generation | None = None
    prefix: int = 0  # where a pool holds the start of its prompt


@dataclass(frozen=True)
class Decoder:
    sampling: Sampling
    decode: Callable[[Sequence[int]], str]
    accelerated: bool

    def choose(self, logits: Tensor, streams: Tensor, positions: Tensor) -> Tensor:
        """Each row's next token, or -1 where its logits are not finite."""
        tokens = choose(logits, streams, positions, self.sampling, sort=self.accelerated)
        return tokens.masked_fill_(~logits.amax(-1).isfinite(), -1)

    def advance(self, rows: Sequence[Row], logits: Tensor) -> None:
        streams, positions = torch.tensor([(row.stream, row.written) for row in rows], device=logits.device).T
        self.add(rows, self.choose(logits, streams, positions)[:, None])

    def add(self, rows: Sequence[Row], tokens: Tensor) -> None:
        """Give each row its line of `tokens`, as far as the end of its answer."""
        for row, line in zip(rows, tokens.tolist(), strict=True):
            for token in line:
                if token < 0:
                    raise FloatingPointError
                if not (stopped := token in self.sampling.stop_tokens):
                    row.tokens.append(token)
                    row.written += 1
                    stopped = bool(self.sampling.stop_text) and self._has_stop_text(row)
                if stopped or row.written >= self.sampling.max_tokens:
                    row.result = Generation(row.tokens[len(row.tokens) - row.written :], cut_off=not stopped)
                    break

    def _has_stop_text(self, row: Row) -> bool:
        # A token has a byte at least; one token more, since decoders drop a space at the very start.
        reach = max(len(text.encode()) for text in self.sampling.stop_text) + 1
        tail = self.decode(row.tokens[-min(reach, row.written) :])
        return any(text in tail for text in self.sampling.stop_text)
