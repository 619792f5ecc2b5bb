"""Put cells to an engine and grade what comes back."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from datedrift_core.engines import Engine, GenerateRequest, Likelihood, Sampling, ScoreRequest, TextRequest
from datedrift_core.engines.protocol import ChatRequest, Reply, RequestError
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.grading import Result, chat_figures, graded_result, raw_letter, text_result
from datedrift_core.sweep.plan import Cell
from datedrift_core.sweep.tokens import Encoder
from datedrift_core.tasks.harness import HarnessKind
from datedrift_core.tasks.user_code import UserCodeError

TOOL_CALL_TOKENS = 64
_RARE_SPELLINGS = 0.03  # in log-probability: half of a step of bfloat16 at a logit of 8 to 16


def letter_log_probs(spellings: Sequence[float], starts: Sequence[int]) -> list[float]:
    """Each letter's log-probability, from those of its spellings. The one at its start is what a harness reads."""
    first, summed = [spellings[start] for start in starts], np.logaddexp.reduceat(spellings, starts).tolist()
    # In half precision two letters often tie exactly. A rare spelling must not settle that: a harness sees the tie.
    tied = first.count(max(first)) > 1 and max(summed) - max(first) < _RARE_SPELLINGS
    return first if tied else summed


@dataclass
class Requests:
    """The different prompts of some cells, ready for an engine."""

    sampling: Sampling | None
    batch_size: int
    requests: list[Any] = field(default_factory=list)  # where texts are scored, a list of one for each option
    askers: list[list[Cell]] = field(default_factory=list)  # for each request, the cells that have its prompt
    refused: list[tuple[Cell, RequestError]] = field(default_factory=list)
    letter_starts: list[int] = field(default_factory=list)  # where each letter's spellings start among the candidates

    def answers(self, engine: Engine) -> Iterator[tuple[Cell, Any]]:
        """For each cell a generation, each letter's log-probability, each text's likelihood, a reply or an error."""
        yield from self.refused
        for number, answer in self._ask(engine) if self.requests else ():
            for cell in self.askers[number]:
                yield cell, answer

    def _ask(self, engine: Engine) -> Iterator[tuple[int, Any]]:
        if self.sampling:
            yield from engine.generate(self.requests, self.sampling, self.batch_size)
        elif self.letter_starts:
            for number, values in engine.score(self.requests, self.batch_size):
                starts = self.letter_starts[: len(self.askers[number][0].question.item.options)]
                yield number, letter_log_probs(values, starts) if isinstance(values, list) else values
        else:
            owners = [(number, option) for number, texts in enumerate(self.requests) for option in range(len(texts))]
            found: dict[int, dict[int, Likelihood]] = defaultdict(dict)
            for place, likelihood in engine.likelihood(list(chain(*self.requests)), self.batch_size):
                number, option = owners[place]
                found[number][option] = likelihood
                if len(found[number]) == len(self.requests[number]):
                    yield number, [each for _, each in sorted(found.pop(number).items())]


class Measurer:
    """Takes the calls of `schedule.calls` in two steps, so that one is prepared while the engine has another."""

    def __init__(self, checkpoint: Checkpoint, unsafe_code: bool) -> None:
        self._checkpoint, self._unsafe_code = checkpoint, unsafe_code
        self._lock = threading.Lock()  # frames and the encoder keep caches

    def prepare(self, cells: list[Cell]) -> Requests:
        """Where a tool is offered, this is a first round: the model opens its turn freely and may ask for the date."""
        sampling = cells[0].setting.sampling
        if offered := [cell for cell in cells if cell.may_call_tool]:
            cells, sampling = offered, sampling or Sampling(TOOL_CALL_TOKENS, self._checkpoint.stop_tokens)
        with self._lock:
            return self._requests(cells, sampling)

    def measure(self, cells: list[Cell], prepared: Requests, engine: Engine) -> Iterator[tuple[Cell, Result]]:
        second_round = any(cell.may_call_tool for cell in cells)
        for cell, answer in prepared.answers(engine):
            if isinstance(answer, RequestError):
                yield cell, {"status": FAILED, "output": str(answer)}
            elif second_round:
                cell.tool_called = cell.setting.frame.calls_tool(self._text(cell, answer))
            else:
                try:
                    result = self._result(cell, answer)
                except (RequestError, UserCodeError) as error:
                    result = {"status": FAILED, "output": str(error)}
                yield cell, {**result, "device": engine.device, "tool_called": cell.tool_called}
        if second_round and (left := [cell for cell in cells if not cell.may_call_tool]):
            yield from self.measure(left, self.prepare(left), engine)

    def _requests(self, cells: list[Cell], sampling: Sampling | None) -> Requests:
        checkpoint, arm = self._checkpoint, cells[0].setting.arm
        made = Requests(sampling, arm.levels["batch_size"])
        by_text, unsteady = arm.kind.by_text and not sampling, checkpoint.spec.gives_text_only
        alike: dict[tuple[str, object], list[Cell]] = defaultdict(list)
        for cell in cells:
            # Beside the prompt, the answer depends on the options' texts, their number or the sampling noise.
            if unsteady:
                other: object = id(cell)  # a server may answer one prompt in two ways
            elif by_text:
                other = tuple(arm.kind.continuations(cell.question.item))
            else:
                other = sampling.temperature and cell.stream if sampling else len(cell.question.item.options)
            alike[cell.prompt(), other].append(cell)
        prompts, asked = [prompt for prompt, _ in alike], [askers[0] for askers in alike.values()]
        if checkpoint.takes_messages:
            made.sampling, pairs = sampling or checkpoint.letter_reply, zip(prompts, asked, strict=True)
            requests: list[Any] = [ChatRequest(json.loads(text), cell.stream, not sampling) for text, cell in pairs]
        elif by_text:
            requests = self._text_requests(asked)
        elif sampling:
            streams = (cell.stream if sampling.temperature else 0 for cell in asked)
            requests = list(map(GenerateRequest, self._encode(prompts, asked), streams))
        else:
            requests, made.letter_starts = self._letter_requests(prompts, asked)
        context, room = checkpoint.context, sampling.max_tokens if sampling else 0
        for askers, request in zip(alike.values(), requests, strict=True):
            length = context and (max(len(each.tokens) for each in request) if by_text else len(request.tokens))
            if context and length and length + room > context:
                # Cutting from the left would drop the date, and every day would look the same.
                made.refused += [(cell, _too_long(length, room, context)) for cell in askers]
            else:
                made.requests.append(request)
                made.askers.append(askers)
        return made

    def _letter_requests(self, prompts: list[str], cells: list[Cell]) -> tuple[list[ScoreRequest], list[int]]:
        counts = [len(cell.question.item.options) for cell in cells]
        lead, usual = self._checkpoint.letter_tokens(cells[0].question.prefill, max(counts))
        spellings = zip(usual, self._checkpoint.spellings.values(), strict=False)
        letters = [list(dict.fromkeys([token, *others])) for token, others in spellings]
        candidates = list(accumulate(letters, initial=list[int]()))  # for each number of options
        counted = zip(self._encode(prompts, cells), counts, strict=True)
        return [ScoreRequest(tokens + lead, candidates[count]) for tokens, count in counted], list(map(len, candidates))

    def _text_requests(self, cells: list[Cell]) -> list[list[TextRequest]]:
        """As in lm-evaluation-harness, a text's tokens are those of context and text, beyond the context's own."""
        options = [cell.setting.arm.kind.continuations(cell.question.item) for cell in cells]
        texts = [(cell, each) for cell, own in zip(cells, options, strict=True) for each in own]
        owners = [cell for cell, _ in texts]
        pairs = [(cell.prompt(each.option) + each.lead, each.text) for cell, each in texts]
        contexts = self._encode([context.rstrip() for context, _ in pairs], owners)
        wholes = self._encode([context + text for context, text in pairs], owners)
        requests = (
            TextRequest([*context, *whole[len(context) :]], max(len(whole) - len(context), 1))
            for context, whole in zip(contexts, wholes, strict=True)
        )
        return [list(islice(requests, len(own))) for own in options]

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._checkpoint)

    def _encode(self, prompts: list[str], cells: list[Cell]) -> list[list[int]]:
        encoded = self._encoder.encode(prompts, [cell.question.text for cell in cells])
        if not isinstance(cells[0].setting.arm.kind, HarnessKind):
            return encoded
        # The harness lets the tokenizer add its BOS where the template wrote none.
        tokenizer = self._checkpoint.tokenizer
        start = [token for token in tokenizer.encode("a")[:1] if token == tokenizer.bos_token_id]
        return [tokens if tokens[:1] == start else start + tokens for tokens in encoded]

    def _result(self, cell: Cell, answer: Any) -> Result:
        if isinstance(answer, list):
            return text_result(cell, answer) if isinstance(answer[0], Likelihood) else {"log_probs": answer}
        if not isinstance(answer, Reply):
            return self._graded(cell, answer)
        checkpoint, wants_letter = self._checkpoint, not cell.setting.sampling
        raw = wants_letter and not checkpoint.takes_messages
        result = (raw and raw_letter(answer, cell.item, checkpoint.spellings)) or self._graded(cell, answer)
        if wants_letter and checkpoint.takes_messages:
            result |= chat_figures(answer, cell.item, result["prediction"])
        called_at = answer.called_at and answer.called_at.isoformat(timespec="milliseconds")
        return {**result, "called_at": called_at, "fingerprint": answer.fingerprint or None}

    def _graded(self, cell: Cell, answer: Any) -> Result:
        arm = cell.setting.arm
        text = self._text(cell, answer, isinstance(arm.kind, HarnessKind))
        try:
            (grade,) = arm.kind.grade([cell.item], [text], unsafe_code=self._unsafe_code)
        except UserCodeError as error:
            return {"status": FAILED, "output": str(error), "prediction": text, "answer": "cut_off" * answer.cut_off}
        return graded_result(arm.task, arm.kind, grade, text, answer.cut_off)

    def _text(self, cell: Cell, answer: Any, as_harness: bool = False) -> str:
        text = answer.text if isinstance(answer, Reply) else self._checkpoint.decode(answer.tokens, as_harness)
        for stop in cell.setting.sampling.stop_text if cell.setting.sampling else ():
            text = text.partition(stop)[0]
        return text


def _too_long(tokens: int, room: int, context: int) -> RequestError:
    answer, remedy = (f" and its answer up to {room:,}", "lower `max_tokens`, ") if room else ("", "")
    return RequestError(
        f"its prompt has {tokens:,} tokens{answer}, over the model's context of {context:,}. "
        f"Use fewer shots, {remedy}or list the item in the task's `exclude`"
    )
