"""What is asked of an engine, the settings that it is given, and the record that describes it before it is loaded."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, ClassVar, Literal, Protocol, Self

from datedrift_core.engines import devices

# What every engine says of the faults that they share.
NOT_FINITE = (
    "the model's output is not finite. Some models overflow in float16: set dtype to bfloat16 or float32. "
    "Otherwise its weights are damaged."
)
GATED = "this model is gated. Accept its terms at https://huggingface.co/{model}, then run `hf auth login`."
OWN_CODE = "this model runs code from its own repository. If you trust it, set trust_remote_code: true for it."


@dataclass(frozen=True)
class ScoreRequest:
    tokens: Sequence[int]
    candidates: Sequence[int]  # the next tokens whose log-probabilities are wanted


@dataclass(frozen=True)
class TextRequest:
    tokens: Sequence[int]  # a context and its continuation
    scored: int  # how many of the last tokens are the continuation

    def __post_init__(self) -> None:
        if not 0 < self.scored < len(self.tokens):
            raise ValueError("A text needs a token to score, and a token of context before it.")


@dataclass(frozen=True)
class Likelihood:
    log_prob: float  # summed over the continuation's tokens
    greedy: bool  # whether each of them was the likeliest in its place

    @classmethod
    def of(cls, tokens: Sequence[tuple[float, bool]]) -> Self:
        return cls(math.fsum(log_prob for log_prob, _ in tokens), all(greedy for _, greedy in tokens))


@dataclass(frozen=True)
class GenerateRequest:
    tokens: Sequence[int]
    stream: int = 0  # a 63-bit key; with the position, it alone decides the sampling noise
    series: int | None = None  # a key for requests that differ in the date alone; it changes the speed, not the answer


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
    #: Of the whole answer, where the engine gives it. It shows a change of rounding that changes no token.
    log_prob: float | None = field(default=None, compare=False)


class RequestError(Exception):
    """One request has no usable answer. The others may have."""


#: One turn of a conversation, as in the OpenAI API: `role` and `content`, and perhaps `tool_calls` or `tool_call_id`.
Message = dict[str, Any]
#: Why a reply ended. "refusal" covers a provider's filter, on the prompt or on the answer.
Ending = Literal["finished", "token_limit", "refusal", "tool_call"]


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Message]
    stream: int = 0
    logprobs: bool = False


@dataclass(frozen=True)
class Listed:
    """One of the likeliest tokens at a position."""

    text: str
    log_prob: float
    token: int | None = None


@dataclass(frozen=True)
class Reply:
    """An answer in text, from a server or a function. Its tool calls follow the text, one a line."""

    text: str
    ending: Ending = "finished"
    steps: list[tuple[str, list[Listed]]] = field(default_factory=list)  # each token, and the likeliest in its place
    prompt_tokens: int | None = None
    model: str = ""  # the name that the server reports, if any
    fingerprint: str = ""  # that name, and the server's `system_fingerprint`
    called_at: datetime | None = None

    @property
    def cut_off(self) -> bool:
        return self.ending == "token_limit"

    @property
    def blank(self) -> bool:
        """Empty with no stated reason, as in an outage."""
        return self.ending == "finished" and not self.text.strip()


class Engine(Protocol):
    """The methods yield (position in `requests`, result) as each batch ends, in any order, so work is saved early.

    With `batch_size` 0 the engine shares and packs the work as it likes. Any other value is an experiment: plain
    padded batches of exactly that many prompts, in the order given, with nothing shared.
    """

    @property
    def device(self) -> str: ...

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Iterator[tuple[int, list[float]]]:
        """The candidates' log-probabilities, normalised over the whole vocabulary."""

    def likelihood(self, requests: Sequence[TextRequest], batch_size: int = 0) -> Iterator[tuple[int, Likelihood]]: ...

    def generate(
        self, requests: Sequence[GenerateRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Generation]]: ...

    def close(self) -> None:
        """Free the weights."""


class Proxy(ABC):
    """An engine that sends each call to another process."""

    @abstractmethod
    def _call(self, method: str, requests: Sequence[Any], **arguments: Any) -> Iterator[tuple[int, Any]]: ...

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Iterator[tuple[int, list[float]]]:
        return self._call("score", requests, batch_size=batch_size)

    def likelihood(self, requests: Sequence[TextRequest], batch_size: int = 0) -> Iterator[tuple[int, Likelihood]]:
        return self._call("likelihood", requests, batch_size=batch_size)

    def generate(
        self, requests: Sequence[GenerateRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Generation]]:
        return self._call("generate", requests, sampling=sampling, batch_size=batch_size)


@dataclass(frozen=True)
class EngineSettings:
    """Which weights to run, and how. The fields are named as a model's keys are in a study file."""

    id: str
    label: str
    engine: str = "auto"
    revision: str | None = None
    dtype: str = "auto"
    device: str = "auto"
    trust_remote_code: bool = False
    tensor_parallel: int = 1
    batch_invariant: bool | Literal["auto"] = "auto"
    engine_options: Mapping[str, Any] = field(default_factory=dict)
    head_dtype: str | None = None
    OPTIONAL: ClassVar = ("tensor_parallel", "batch_invariant", "engine_options", "head_dtype")

    @classmethod
    def of(cls, model: object) -> Self:
        """From any object that has these attributes."""
        return cls(**{each.name: getattr(model, each.name) for each in fields(cls)})


@dataclass(frozen=True)
class Backend:
    """A kind of engine, as far as it must be known before anything is loaded."""

    #: Imported on first use. It has `load(model, *, revision, dtype, device, trust_remote_code) -> Engine`.
    module: str
    #: The further arguments of `load_engine` that `load` takes. A model that sets any other optional one is refused.
    honours: Sequence[str] = ()
    #: What `dtype: auto` means on a device.
    default_dtype: Callable[[str], str] = lambda device: devices.resolve_dtype("auto", device)
    #: The values that it decides for itself, given the arguments of `resolve_settings`.
    decide: Callable[[EngineSettings, Callable[[], Any], bool], dict[str, Any]] = lambda *_: {"batch_invariant": False}
    #: Those of its settings that can change a result, each as "name=value".
    describe: Callable[[EngineSettings], list[str]] = lambda _: []
