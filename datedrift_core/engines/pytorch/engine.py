"""Choose a path for each request, batch the work, and go on when memory runs out."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Sized
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from transformers import AutoTokenizer

from datedrift_core.engines import GenerateRequest, Generation, Likelihood, Sampling, ScoreRequest, TextRequest
from datedrift_core.engines.devices import describe_device, resolve_device
from datedrift_core.engines.protocol import NOT_FINITE
from datedrift_core.engines.pytorch import checks, products
from datedrift_core.engines.pytorch.decoding import Pool
from datedrift_core.engines.pytorch.drafts import Drafts
from datedrift_core.engines.pytorch.packed import Walker
from datedrift_core.engines.pytorch.plain import Plain
from datedrift_core.engines.pytorch.sampling import Decoder, Row
from datedrift_core.engines.pytorch.tree import READS_PER_ROW, Prompt, best_prefix, pack, walk
from datedrift_core.engines.pytorch.weights import SMALLER, Inference, load_model, out_of_memory, rows_that_fit
from datedrift_core.errors import InputError, log

T = TypeVar("T")
#: For each wanted token, its log-probability and whether it is the likeliest in its place.
LogProbs = list[tuple[float, bool]]


class _Read(NamedTuple):
    prompt: Prompt
    wanted: Sequence[Sequence[int]]  # after each of the prompt's last few tokens


class _Pass(NamedTuple):
    """One prompt through the model, for all the reads that have that prompt."""

    prompt: Prompt
    outputs: int  # how many of the last tokens are read
    copy: int  # with a `batch_size`, equal prompts are computed apart


def load(model: str, *, dtype: str, device: str, head_dtype: str | None, **source: Any) -> "TorchEngine":
    loaded = load_model(model, dtype=dtype, device=resolve_device(device), **source)
    # Another architecture may read a layer's weights without calling it.
    packed = checks.architecture(loaded) in checks.TESTED and products.pack_weights(loaded)
    engine = TorchEngine(loaded, head_dtype=head_dtype, **source)
    if packed:
        engine.tokens = products.BEST_ROWS
    return engine


class TorchEngine:
    """Runs a loaded transformers model, and leaves it as it was. Only `stop_text` needs the tokenizer."""

    def __init__(self, model: Any, tokenizer: Any = None, head_dtype: str | None = None, **source: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.head_dtype = head_dtype
        self.source = source
        self.kind: str = model.device.type
        self.device = f"torch/{describe_device(str(model.device))}"
        #: Whether to spend arithmetic to save launches and waits. That path gives the same results on a CPU.
        self.accelerated = self.kind != "cpu"
        self.packs, self.resumes = Inference(model, head_dtype).run(checks.sharing, model, self.accelerated)
        self.switch = checks.rope_switch(model)
        # The most new tokens and rows in a batch. A CPU gains little from more, and should save every few seconds.
        self.tokens = 8192 if self.accelerated else 1280
        self.rows = 256 if self.accelerated else 128
        self._drafts = Drafts()

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Iterator[tuple[int, list[float]]]:
        reads = [_Read(tuple(request.tokens), [request.candidates]) for request in requests]
        for number, found in self._log_probs(reads, batch_size):
            yield number, [log_prob for log_prob, _ in found]

    def likelihood(self, requests: Sequence[TextRequest], batch_size: int = 0) -> Iterator[tuple[int, Likelihood]]:
        pieces = []  # a long text is read in pieces, since each token takes a whole vocabulary of logits
        owners = []
        for number, request in enumerate(requests):
            tokens = tuple(request.tokens)
            in_one_piece = batch_size or len(tokens) > self.switch
            size = request.scored if in_one_piece else READS_PER_ROW * self.rows
            for at in range(len(tokens) - request.scored, len(tokens), size):
                pieces.append(_Read(tokens[: at + size][:-1], [[token] for token in tokens[at : at + size]]))
                owners.append(number)
        texts: dict[int, LogProbs] = defaultdict(list)
        for piece, found in self._log_probs(pieces, batch_size):
            number = owners[piece]
            texts[number] += found
            if len(texts[number]) == requests[number].scored:
                yield number, Likelihood.of(texts.pop(number))

    def generate(
        self, requests: Sequence[GenerateRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Generation]]:
        checks.check_length(self.model, max((len(r.tokens) + sampling.max_tokens for r in requests), default=0))
        distinct: dict[tuple[Prompt, int], Row] = {}
        for number, request in enumerate(requests):
            noise = request.stream if sampling.temperature else 0
            key = (tuple(request.tokens), number if batch_size else noise)
            distinct.setdefault(key, Row(list(request.tokens), request.stream, request.series)).asked_by.append(number)
        left = dict.fromkeys(distinct.values())
        decoder = Decoder(sampling, self._decode, self.accelerated)
        drafting = self._checks_drafts and not batch_size

        def attempt() -> Iterator[Row]:
            yield from [row for row in left if row.result]  # those that ended just before memory ran out
            rows = list(left)
            if drafting:
                rows = self._drafts.hand_out(rows, longest=min(sampling.max_tokens, READS_PER_ROW * self.rows) - 1)
            # A row that outgrows the switch stops there, and starts again among the long ones.
            if short := [row for row in rows if len(row.tokens) <= self.switch]:
                yield from self._write(short, decoder, self.switch, batch_size)
            elif rows:
                yield from self._write(rows, decoder, checks.UNLIMITED, batch_size)

        inference = Inference(self.model, self.head_dtype, products.unpacked_products(self.model))
        for row in self._until_done(left, attempt, inference, batch_size):
            if row.result:
                del left[row]
                if drafting and row.series is not None:
                    self._drafts.remember(row.series, row.result.tokens)
                yield from ((number, row.result) for number in row.asked_by)

    def close(self) -> None:
        self.model = None
        self._release()

    def _log_probs(self, reads: list[_Read], batch_size: int) -> Iterator[tuple[int, LogProbs]]:
        checks.check_length(self.model, max((len(read.prompt) for read in reads), default=0))
        left: dict[_Pass, dict[int, _Read]] = defaultdict(dict)
        for number, read in enumerate(reads):
            left[_Pass(read.prompt, len(read.wanted), number if batch_size else 0)][number] = read

        def attempt() -> Iterator[list[tuple[int, LogProbs]]]:
            passes = [each for each in left if len(each.prompt) <= self.switch] or list(left)
            for numbers, logits in self._logits(passes, batch_size):
                done = {passes[number]: left[passes[number]] for number in numbers}
                found = _look_up(logits, done)
                for each in done:
                    del left[each]
                yield found

        inference = Inference(self.model, self.head_dtype)
        yield from chain.from_iterable(self._until_done(left, attempt, inference, batch_size))

    def _logits(self, passes: list[_Pass], batch_size: int) -> Iterator[tuple[list[int], Tensor]]:
        """Prompts that are shorter than the shared prefix are left for the next attempt, as they are in `_write`."""
        prompts = [each.prompt for each in passes]
        reads = [each.outputs for each in passes]
        longest = max(map(len, prompts))
        if self.packs and not batch_size:
            walker = Walker(self.model, longest, self.accelerated)
            for batch in pack(walk(prompts, reads), self.tokens, self.rows):
                yield [branch.number for branch in batch], walker.logits(batch)
            return
        shared = best_prefix(walk(prompts, reads), longest)[0] if self.resumes and not batch_size else 0
        long = [number for number, prompt in enumerate(prompts) if len(prompt) - reads[number] >= shared]
        rows = min(self.rows, READS_PER_ROW * self.rows // max(reads), rows_that_fit(self.model, longest)) or 1
        plain = Plain(self.model, shared)
        for places in plain.batches([prompts[n] for n in long], batch_size, self.tokens, rows, writing=False):
            numbers = [long[place] for place in places]
            yield numbers, plain.logits([prompts[n] for n in numbers], [reads[n] for n in numbers])

    def _write(self, rows: list[Row], decoder: Decoder, until: int, batch_size: int) -> Iterator[Row]:
        """Yield each row once its answer has ended, or it is longer than `until`."""
        steps = decoder.sampling.max_tokens
        longest = max(len(row.tokens) - row.written for row in rows) + steps
        shared = saved = 0
        if (self.packs or self.resumes) and not batch_size:
            shared, saved = best_prefix(walk([tuple(row.tokens) for row in rows]), longest)
        rows = [row for row in rows if len(row.tokens) > shared]
        cached_tokens = longest - saved // len(rows) if self.packs else longest
        places = min(self.rows, len(rows), rows_that_fit(self.model, cached_tokens))
        if self.packs and not batch_size:
            walker = Walker(self.model, max(len(row.tokens) + len(row.draft) for row in rows), self.accelerated)
            yield from Pool(walker, decoder, places, shared).generate(rows, self.tokens, until)
            return
        if batch_size > 1 and not self._pads_left:
            raise InputError(
                f"{self.model.name_or_path}: padding changes this model's answers, so it cannot generate in batches. "
                "Remove the factor batch_size."
            )
        if not (batch_size or shared or self._pads_left):
            places = 1
        plain = Plain(self.model, shared)
        # Steps are many and the prompt is read once, so a batch here may hold more tokens than one that is scored.
        for numbers in plain.batches([row.tokens for row in rows], batch_size, 16 * self.tokens, places, writing=True):
            batch = [rows[number] for number in numbers]
            plain.generate(batch, decoder.advance, min(steps, until + 1 - max(len(row.tokens) for row in batch)))
            yield from batch

    def _until_done(
        self, left: Sized, attempt: Callable[[], Iterator[T]], inference: Inference, batch_size: int
    ) -> Iterator[T]:
        """Run `attempt` until nothing is `left`. When memory runs out, the next one has smaller batches."""
        while left:
            try:
                # Between results the model is as it was found, since the caller may use it there.
                yield from iter(partial(inference.run, next, attempt(), None), None)
                continue
            except FloatingPointError:
                raise InputError(f"{self.model.name_or_path}: in {self.model.dtype}, {NOT_FINITE}") from None
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
            self._shrink(batch_size)  # only past the handler does the traceback let go of the failed batch's tensors

    def _shrink(self, batch_size: int) -> None:
        self._release()
        place = f"{self.model.name_or_path}: {self.kind} ran out of memory"
        if batch_size > 1:
            raise InputError(
                f"{place} at batch_size {batch_size}. The batch size is a factor of this study, so it was not "
                "lowered. Remove that level, or use a device with more memory."
            )
        if batch_size or self.rows == 1:
            raise InputError(f"{place} on a single prompt. Use fewer shots or a lower max_tokens. {SMALLER}")
        self.tokens = max(1, self.tokens // 2)
        self.rows //= 2
        log.warning("%s; going on with batches of at most %d tokens and %d prompts.", place, self.tokens, self.rows)

    def _decode(self, tokens: Sequence[int]) -> str:
        if self.tokenizer is None:
            self.tokenizer = AutoTokenizer.from_pretrained(self.model.name_or_path, **self.source)
        return str(self.tokenizer.decode(tokens))

    @property
    def _checks_drafts(self) -> bool:
        """Not in half precision: checking and writing round differently, which would be mistaken for a date effect."""
        on_cpu_in_float32 = not self.accelerated and self.model.dtype == torch.float32
        return on_cpu_in_float32 and self.packs and self.switch == checks.UNLIMITED

    @cached_property
    def _pads_left(self) -> bool:
        return checks.can_pad_left(self.model)

    def _release(self) -> None:
        gc.collect()
        if self.kind != "cpu":
            getattr(torch, self.kind).empty_cache()


def _look_up(logits: Tensor, passes: dict[_Pass, dict[int, _Read]]) -> list[tuple[int, LogProbs]]:
    """The wanted tokens of each read, by its number. `logits` holds the outputs of one pass after another."""
    most, likeliest = logits.max(-1)
    if not most.isfinite().all():  # the likeliest of several NaNs would pass for the answer A
        raise FloatingPointError
    places = {}
    first = 0
    for each, reads in passes.items():
        for number, read in reads.items():
            places[number] = [(row, token) for row, wanted in enumerate(read.wanted, first) for token in wanted]
        first += each.outputs
    rows, tokens = likeliest.new_tensor([*chain(*places.values())]).view(-1, 2).T
    values = logits.log_softmax(-1, dtype=torch.float32)[rows, tokens].tolist()
    found = zip(values, (likeliest[rows] == tokens).tolist(), strict=True)
    return [(number, list(islice(found, len(own)))) for number, own in places.items()]
