"""What a sweep asks of an engine: tokens in, log-probabilities or tokens out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class ScoreRequest:
    tokens: Sequence[int]
    candidates: Sequence[int]  # the next tokens whose log-probabilities are wanted


@dataclass(frozen=True)
class TextRequest:
    tokens: Sequence[int]  # a context and its continuation
    scored: int  # how many of the last tokens are the continuation


@dataclass(frozen=True)
class Likelihood:
    log_prob: float  # summed over the continuation's tokens
    greedy: bool  # whether each of them was the likeliest in its place


@dataclass(frozen=True)
class GenerateRequest:
    tokens: Sequence[int]
    stream: int = 0  # a 63-bit key; with the position, it alone decides the sampling noise


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    stop_tokens: tuple[int, ...]
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int = 0  # 0 is no limit
    stop_text: tuple[str, ...] = ()  # for a base model, which has no token that ends its turn


@dataclass(frozen=True)
class Generation:
    tokens: Sequence[int]  # without the stop token
    cut_off: bool


class Engine(Protocol):
    """The methods yield (position in `requests`, result) as each batch ends, in any order, so work is saved early.

    With `batch_size` 0 the engine shares and packs the work as it likes. Any other value is an experiment: plain
    padded batches of exactly that many prompts, in the order given, with nothing shared.
    """

    device: str

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Iterator[tuple[int, list[float]]]:
        """The candidates' log-probabilities, normalised over the whole vocabulary."""
        ...

    def likelihood(self, requests: Sequence[TextRequest], batch_size: int = 0) -> Iterator[tuple[int, Likelihood]]: ...

    def generate(
        self, requests: Sequence[GenerateRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Generation]]: ...

    def close(self) -> None:
        """Free the weights."""
        ...
