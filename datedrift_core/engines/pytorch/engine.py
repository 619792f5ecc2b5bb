"""Choose a path for each request, batch the work, and go on when memory runs out."""

import gc
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import AutoTokenizer

from datedrift_core.engines.devices import describe_device, resolve_device
from datedrift_core.engines.protocol import GenerateRequest, Generation, Likelihood, Sampling, ScoreRequest, TextRequest
from datedrift_core.engines.pytorch import checks, decoding, plain
from datedrift_core.engines.pytorch.inference import Inference
from datedrift_core.engines.pytorch.packed import Walker
from datedrift_core.engines.pytorch.rows import Advance, Row
from datedrift_core.engines.pytorch.sampling import choose
from datedrift_core.engines.pytorch.tree import Prompt, pack, walk
from datedrift_core.engines.pytorch.weights import SMALLER, capacity, load_model, out_of_memory
from datedrift_core.errors import InputError, log

T = TypeVar("T")
Places = list[tuple[int, int]]  # a request's number, and its first row in a batch


def load(model: str, *, dtype: str, device: str, head_dtype: str | None, **source: Any) -> "TorchEngine":
    loaded = load_model(model, dtype=dtype, device=resolve_device(device), **source)
    return TorchEngine(loaded, head_dtype=head_dtype, **source)


class TorchEngine:
    """Runs a loaded transformers model, and leaves it as it was. Only `stop_text` needs the tokenizer."""

    def __init__(self, model: Any, tokenizer: Any = None, head_dtype: str | None = None, **source: Any) -> None:
        self.model, self.tokenizer, self.head_dtype, self.source = model, tokenizer, head_dtype, source
        self.kind: str = model.device.type
        self.device = f"torch/{describe_device(str(model.device))}"
        with Inference(model, head_dtype).active():
            self.packs = checks.can_pack(model)
        self.switch = checks.rope_switch(model)
        # The most new tokens and rows in a batch. A CPU gains nothing from more, and should save every few seconds.
        self.tokens, self.rows = (1280, 64) if self.kind == "cpu" else (8192, 256)

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Iterator[tuple[int, list[float]]]:
        for asked, log_probs in self._log_probs([(tuple(request.tokens), 1) for request in requests], batch_size):
            rows = [row for number, row in asked for _ in requests[number].candidates]
            columns = [token for number, _ in asked for token in requests[number].candidates]
            values = iter(log_probs[rows, columns].tolist())
            for number, _ in asked:
                yield number, [next(values) for _ in requests[number].candidates]

    def likelihood(self, requests: Sequence[TextRequest], batch_size: int = 0) -> Iterator[tuple[int, Likelihood]]:
        prompts = [(tuple(request.tokens[:-1]), request.scored) for request in requests]
        for asked, log_probs in self._log_probs(prompts, batch_size):
            rows = [row + step for number, row in asked for step in range(requests[number].scored)]
            columns = [token for number, _ in asked for token in requests[number].tokens[-requests[number].scored :]]
            greedy = (best == token for best, token in zip(log_probs.argmax(-1)[rows].tolist(), columns, strict=True))
            steps = zip(log_probs[rows, columns].tolist(), greedy, strict=True)
            for number, _ in asked:
                values, likeliest = zip(*islice(steps, requests[number].scored), strict=True)
                yield number, Likelihood(sum(values), all(likeliest))

    def generate(
        self, requests: Sequence[GenerateRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Generation]]:
        checks.check_length(self.model, max((len(r.tokens) + sampling.max_tokens for r in requests), default=0))
        distinct: dict[tuple[Prompt, int], Row] = {}
        for number, request in enumerate(requests):
            apart = number if batch_size else request.stream if sampling.temperature else 0
            row = distinct.setdefault((tuple(request.tokens), apart), Row(list(request.tokens), request.stream))
            row.asked_by.append(number)
        left = dict.fromkeys(distinct.values())

        def advance(rows: Sequence[Row], logits: Tensor) -> None:
            streams, positions = [row.stream for row in rows], [row.written for row in rows]
            for row, token in zip(rows, choose(self._finite(logits), streams, positions, sampling), strict=True):
                row.add(token, sampling, self._decode)

        def attempt() -> Iterator[Row]:
            yield from [row for row in left if row.result]  # those that ended just before memory ran out
            # A row that outgrows the switch stops there, and starts again among the long ones.
            short = [row for row in left if len(row.tokens) <= self.switch]
            if left:
                until = self.switch if short else checks.UNLIMITED
                yield from self._write(short or list(left), advance, sampling.max_tokens, until, batch_size)

        while left:
            for row in self._shrinking(attempt, batch_size):
                if row.result:
                    del left[row]
                    yield from ((number, row.result) for number in row.asked_by)

    def close(self) -> None:
        self.model = None
        self._release()

    def _log_probs(self, prompts: list[tuple[Prompt, int]], batch_size: int) -> Iterator[tuple[Places, Tensor]]:
        """Batches of log-probabilities after the last few tokens of each prompt. Equal prompts are computed once."""
        checks.check_length(self.model, max((len(prompt) for prompt, _ in prompts), default=0))
        left: dict[tuple[Prompt, int, int], list[int]] = {}
        for number, (prompt, reads) in enumerate(prompts):
            left.setdefault((prompt, reads, number if batch_size else 0), []).append(number)

        def attempt() -> Iterator[tuple[Places, Tensor]]:
            keys = [key for key in left if len(key[0]) <= self.switch] or list(left)
            for numbers, logits in self._logits([key[0] for key in keys], [key[1] for key in keys], batch_size):
                log_probs = self._finite(logits).float().log_softmax(-1)
                done = [keys[number] for number in numbers]
                rows = accumulate((key[1] for key in done), initial=0)
                yield [(n, row) for key, row in zip(done, rows, strict=False) for n in left.pop(key)], log_probs

        while left:
            yield from self._shrinking(attempt, batch_size)

    def _logits(self, prompts: list[Prompt], reads: list[int], batch_size: int) -> Iterator[tuple[list[int], Tensor]]:
        if self.packs and not batch_size:
            walker = Walker(self.model, max(map(len, prompts)))
            for batch in pack(walk(prompts, reads), self.tokens, self.rows):
                yield [branch.number for branch in batch], walker.logits(batch)
        else:
            for numbers in plain.batches(prompts, batch_size, self.tokens, self.rows):
                yield numbers, plain.logits(self.model, [prompts[n] for n in numbers], [reads[n] for n in numbers])

    def _write(self, rows: list[Row], advance: Advance, steps: int, until: int, batch_size: int) -> Iterator[Row]:
        longest = max(len(row.tokens) - row.written for row in rows) + steps
        places = max(1, min(self.rows, capacity(str(self.model.device)) // 4 // (longest * self._token_bytes())))
        if self.packs and not batch_size:
            yield from decoding.generate(self.model, rows, advance, places, self.tokens, until)
            return
        if batch_size > 1 and not self._pads_left:
            raise InputError(
                f"{self.model.name_or_path}: padding changes this model's answers, so it cannot generate in batches. "
                "Remove the factor batch_size."
            )
        places = places if batch_size or self._pads_left else 1
        # Steps are many and the prompt is read once, so a batch here may hold more tokens than one that is scored.
        for numbers in plain.batches([row.tokens for row in rows], batch_size, 16 * self.tokens, places):
            batch = [rows[number] for number in numbers]
            plain.generate(self.model, batch, advance, min(steps, until + 1 - max(len(row.tokens) for row in batch)))
            yield from batch

    def _shrinking(self, attempt: Callable[[], Iterator[T]], batch_size: int) -> Iterator[T]:
        """Run `attempt` to its end, or until memory runs out; then the next attempt has smaller batches."""
        try:
            yield from Inference(self.model, self.head_dtype).each(attempt())
            return
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
        # Only here, past the handler, does the traceback let go of the failed batch's tensors.
        self._release()
        place = f"{self.model.name_or_path}: {self.kind} ran out of memory"
        if batch_size > 1:
            raise InputError(
                f"{place} at batch_size {batch_size}. The batch size is a factor of this study, so it was not "
                "lowered. Remove that level, or use a device with more memory."
            )
        if batch_size or self.rows == 1:
            raise InputError(f"{place} on a single prompt. Use fewer shots or a lower max_tokens. {SMALLER}")
        self.tokens, self.rows = max(1, self.tokens // 2), self.rows // 2
        log.warning("%s; going on with batches of at most %d tokens and %d prompts.", place, self.tokens, self.rows)

    def _finite(self, logits: Tensor) -> Tensor:
        # The likeliest of several NaNs is the first, which would pass for the answer A.
        if not logits.amax(-1).isfinite().all():
            raise InputError(
                f"{self.model.name_or_path}: the model's output is not finite in {self.model.dtype}. "
                "Some models overflow in float16: set dtype to bfloat16 or float32. Otherwise its weights are damaged."
            )
        return logits

    def _token_bytes(self) -> int:
        """What a token takes in the cache; an overestimate for models that keep less than keys and values."""
        config = self.model.config.get_text_config()
        heads, width = getattr(config, "num_key_value_heads", None), getattr(config, "head_dim", None)
        size = heads * width if isinstance(heads, int) and isinstance(width, int) else getattr(config, "hidden_size", 1)
        return int(2 * getattr(config, "num_hidden_layers", 1) * size * self.model.dtype.itemsize)

    def _decode(self, tokens: Sequence[int]) -> str:
        if self.tokenizer is None:
            self.tokenizer = AutoTokenizer.from_pretrained(self.model.name_or_path, **self.source)
        return str(self.tokenizer.decode(tokens))

    @cached_property
    def _pads_left(self) -> bool:
        return checks.can_pad_left(self.model)

    def _release(self) -> None:
        gc.collect()
        if self.kind != "cpu":
            getattr(torch, self.kind).empty_cache()
