"""Write answers token by token, until they end.

A token is drawn by the Gumbel-max trick, with noise that is a function of stream, position and token alone. The same
stream thus meets the same noise in any batch, on any date and after a resume, and two close distributions pick the same
token nearly always. A generator with state could promise neither.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from datedrift_core.engines.protocol import Generation, Sampling
from datedrift_core.engines.pytorch.tree import shared_length

# SplitMix64's constants (Steele, Lea and Flood, 2014; Stafford's mix 13), as the signed integers that torch has.
_STEP, _FIRST, _SECOND = (n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_AT_ONCE = 256  # tokens to draw, since each takes several copies of its logits


@dataclass(eq=False)
class Row:
    """All that is needed to go on, so a row can start again from `tokens` in another batch."""

    tokens: list[int]  # the prompt and the answer so far
    stream: int = 0
    series: int | None = None
    draft: Sequence[int] = ()  # a guess at the next tokens, which is checked together with the prompt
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
        """`logits` holds, row after row, those after its last token and after each token of its draft."""
        places = [(row.stream, row.written + ahead) for row in rows for ahead in range(len(row.draft) + 1)]
        streams, positions = torch.tensor(places, device=logits.device).T
        parts = zip(*(torch.split(each, _AT_ONCE) for each in (logits, streams, positions)), strict=True)
        chosen = (token for part in parts for token in self.choose(*part).tolist())
        lines = []
        for row in rows:
            line = list(islice(chosen, len(row.draft) + 1))
            lines.append(line[: shared_length(line, row.draft) + 1])  # the rest follow a token that was not chosen
            row.draft = ()
        self.add(rows, lines)

    def add(self, rows: Sequence[Row], lines: Sequence[Sequence[int]]) -> None:
        """Give each row its line of tokens, as far as the end of its answer."""
        for row, line in zip(rows, lines, strict=True):
            for token in line:
                if token < 0:
                    raise FloatingPointError
                stopped = token in self.sampling.stop_tokens
                if not stopped:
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


def choose(logits: Tensor, streams: Tensor, positions: Tensor, sampling: Sampling, sort: bool = False) -> Tensor:
    """One token for each row. Temperature comes first, then top-k, then top-p, as in transformers.

    Top-p gives the same token either way. To `sort` is slow on a CPU, but a GPU then never waits for the host.
    """
    if sampling.temperature == 0:
        return logits.argmax(-1)
    scores = logits.float() / sampling.temperature
    if 0 < sampling.top_k < scores.shape[1]:
        scores.masked_fill_(scores < scores.topk(sampling.top_k).values[:, -1:], -torch.inf)
    if sampling.top_p < 1 and sort:
        ranked = scores.sort(descending=True).values
        least = (ranked.softmax(-1).cumsum(-1)[:, :-1] < sampling.top_p).sum(-1, keepdim=True)
        scores.masked_fill_(scores < ranked.gather(1, least), -torch.inf)
    noisy = scores + gumbel(streams, positions, scores.shape[1])
    chosen = noisy.argmax(-1, keepdim=True)
    if sampling.top_p < 1 and not sort:
        # A winner outside the nucleus is struck out, with all below it.
        probabilities = scores.softmax(-1)
        while True:
            likelier = scores > scores.gather(1, chosen)
            above = (probabilities * likelier).sum(-1, keepdim=True)
            outside = (above >= sampling.top_p) & (above > 0)
            if not outside.any():
                break
            chosen = noisy.masked_fill_(outside & ~likelier, -torch.inf).argmax(-1, keepdim=True)
    return chosen[:, 0]


def gumbel(streams: Tensor, positions: Tensor, tokens: int) -> Tensor:
    """Standard Gumbel noise for each row and token id, from integer arithmetic that is the same on every device."""
    keys = _mix(_mix(streams) + (positions + 1) * _STEP)
    steps = torch.arange(1, tokens + 1, device=keys.device) * _STEP
    # On a CPU, one row at a time stays in the cache.
    parts = torch.split(keys[:, None], 1 if keys.is_cpu else len(keys))
    uniform = torch.cat([_mix(part + steps).bitwise_and_(2**63 - 1).float() for part in parts]).mul_(2.0**-63)
    # Small numbers give the large noise, because that is where floats are dense: rare tokens keep their true chance.
    return uniform.clamp_(2.0**-64, 1 - 2.0**-24).neg_().log1p_().neg_().log_().neg_()


def _mix(bits: Tensor) -> Tensor:
    for shift, factor in ((30, _FIRST), (27, _SECOND), (31, 1)):
        bits = (bits >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(bits).mul_(factor)
    return bits
