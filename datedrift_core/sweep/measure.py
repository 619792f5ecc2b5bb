"""Put cells to an engine and grade what comes back."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from datedrift_core.engines import Engine, GenerateRequest, Likelihood, Sampling, ScoreRequest, TextRequest
from datedrift_core.engines.http.replies import ChatRequest, Reply, RequestError
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.cells import Cell
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.grading import chat_figures, graded_result, raw_letter
from datedrift_core.sweep.rows import Result
from datedrift_core.sweep.tokens import Encoder
from datedrift_core.tasks.harness import HarnessKind
from datedrift_core.tasks.user_code import UserCodeError

TOOL_CALL_TOKENS = 64
_RARE_SPELLINGS = 0.03  # in log-probability: half of a step of bfloat16 at a logit of 8 to 16


def letter_log_probs(spellings: Sequence[Sequence[float]]) -> list[float]:
    """Each letter's log-probability, from those of its spellings. The first is the one that a harness reads."""
    first, summed = [each[0] for each in spellings], [_log_sum(each) for each in spellings]
    # In half precision two letters often tie exactly. A rare spelling must not settle that: a harness sees the tie.
    tied = first.count(max(first)) > 1 and max(summed) - max(first) < _RARE_SPELLINGS
    return first if tied else summed


def _log_sum(values: Sequence[float]) -> float:
    most = max(values)
    return most + math.log(sum([math.exp(value - most) for value in values])) if most > -math.inf else most


@dataclass
class Requests:
    """The different prompts of some cells, ready for an engine."""

    sampling: Sampling | None
    batch_size: int
    requests: list[Any] = field(default_factory=list)  # where texts are scored, a list of one for each option
    askers: list[list[int]] = field(default_factory=list)  # for each request, the cells that have its prompt
    refused: dict[int, str] = field(default_factory=dict)
    letters: list[list[int]] = field(default_factory=list)  # the tokens that spell each letter

    def answers(self, engine: Engine) -> Iterator[tuple[int, Any]]:
        """For each request a generation, each letter's log-probability, each text's likelihood, or a server's reply."""
        if not self.requests:
            return
        if self.sampling:
            yield from engine.generate(self.requests, self.sampling, self.batch_size)
        elif self.letters:
            spans = list(pairwise(accumulate(map(len, self.letters), initial=0)))
            for number, values in engine.score(self.requests, self.batch_size):
                if isinstance(values, list):
                    values = letter_log_probs([values[start:end] for start, end in spans if end <= len(values)])
                yield number, values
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
        self._letter_tokens = cache(self._spelled_letters)
        self._lock = threading.Lock()  # frames and the encoder keep caches

    def prepare(self, cells: list[Cell]) -> Requests:
        """The first round: where a tool is offered, the model opens its turn freely and may ask for the date."""
        sampling = cells[0].setting.sampling
        if offered := _offered(cells):
            sampling = sampling or Sampling(TOOL_CALL_TOKENS, self._checkpoint.stop_tokens)
            return self._requests({place: cells[place] for place in offered}, sampling, {}, prefill=False)
        return self._requests(dict(enumerate(cells)), sampling, {})

    def measure(self, cells: list[Cell], prepared: Requests, engine: Engine) -> Iterator[tuple[Cell, Result]]:
        called: dict[int, bool] = {}
        refused = prepared.refused
        if _offered(cells):
            for number, answer in prepared.answers(engine):
                for place in prepared.askers[number]:
                    if isinstance(answer, RequestError):
                        refused[place] = str(answer)
                    else:
                        called[place] = cells[place].setting.frame.calls_tool(self._text(answer, prepared.sampling))
            left = {place: cell for place, cell in enumerate(cells) if place not in refused}
            prepared = self._requests(left, cells[0].setting.sampling, called) if left else Requests(None, 0)
        for place, reason in (refused | prepared.refused).items():
            yield cells[place], {"status": FAILED, "output": reason}
        for number, answer in prepared.answers(engine):
            for place in prepared.askers[number]:
                try:
                    result = self._result(cells[place], answer, prepared)
                except (RequestError, UserCodeError) as error:
                    result = {"status": FAILED, "output": str(error)}
                result["device"] = engine.device
                if called:
                    result["tool_called"] = called.get(place)
                yield cells[place], result

    def _requests(
        self, cells: Mapping[int, Cell], sampling: Sampling | None, called: Mapping[int, bool], prefill: bool = True
    ) -> Requests:
        checkpoint, first = self._checkpoint, next(iter(cells.values()))
        made, kind = Requests(sampling, int(first.setting.arm.levels["batch_size"])), first.setting.arm.kind
        by_text, unsteady = kind.by_text and not sampling, checkpoint.spec.gives_text_only
        askers: dict[tuple[str, Any], list[int]] = {}
        with self._lock:
            for place, cell in cells.items():
                # Beside the prompt, the answer depends on the options' texts, their number or the sampling noise.
                if unsteady:
                    other: Any = place  # a server may answer one prompt in two ways
                elif by_text:
                    other = tuple(kind.continuations(cell.question.item))
                else:
                    other = sampling.temperature and cell.stream if sampling else len(cell.question.item.options)
                prompt = cell.prompt(prefill=prefill, tool_called=called.get(place, False))
                askers.setdefault((prompt, other), []).append(place)
            prompts, asked = [prompt for prompt, _ in askers], [cells[places[0]] for places in askers.values()]
            if checkpoint.takes_messages:
                made.sampling, pairs = sampling or checkpoint.letter_reply, zip(prompts, asked, strict=True)
                requests: list[Any] = [ChatRequest(json.loads(text), cell.stream, not sampling) for text, cell in pairs]
            elif by_text:
                requests = self._text_requests(asked, [called.get(places[0], False) for places in askers.values()])
            elif sampling:
                encoded = zip(self._encode(prompts, asked), asked, strict=True)
                requests = [
                    GenerateRequest(tokens, cell.stream if sampling.temperature else 0) for tokens, cell in encoded
                ]
            else:
                counts = [len(cell.question.item.options) for cell in asked]
                lead, made.letters = self._letter_tokens(first.question.prefill, max(counts))
                candidates = [list(chain(*made.letters[:count])) for count in range(len(made.letters) + 1)]
                counted = zip(self._encode(prompts, asked), counts, strict=True)
                requests = [ScoreRequest(tokens + lead, candidates[count]) for tokens, count in counted]
        context, room = checkpoint.context, sampling.max_tokens if sampling else 0
        for places, request in zip(askers.values(), requests, strict=True):
            length = context and (max(len(each.tokens) for each in request) if by_text else len(request.tokens))
            if context and length and length + room > context:
                # Cutting from the left would drop the date, and every day would look the same.
                made.refused |= dict.fromkeys(places, _too_long(length, room, context))
            else:
                made.requests.append(request)
                made.askers.append(places)
        return made

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._checkpoint)

    def _encode(self, prompts: Sequence[str], cells: Sequence[Cell]) -> list[list[int]]:
        encoded = self._encoder.encode(prompts, [cell.question.text for cell in cells])
        if isinstance(cells[0].setting.arm.kind, HarnessKind) and (start := self._checkpoint.added_start):
            # The harness lets the tokenizer add its BOS where the template wrote none.
            return [tokens if tokens[:1] == start else start + tokens for tokens in encoded]
        return encoded

    def _text_requests(self, cells: Sequence[Cell], called: Sequence[bool]) -> list[list[TextRequest]]:
        """As in lm-evaluation-harness, a text's tokens are those of context and text, beyond the context's own."""
        options = [cell.setting.arm.kind.continuations(cell.question.item) for cell in cells]
        owners = [cell for cell, texts in zip(cells, options, strict=True) for _ in texts]
        pairs = [
            (cell.prompt(tool_called=after_call, option=each.option) + each.lead, each.text)
            for cell, after_call, texts in zip(cells, called, options, strict=True)
            for each in texts
        ]
        contexts = self._encode([context.rstrip() for context, _ in pairs], owners)
        wholes = self._encode([context + text for context, text in pairs], owners)
        requests = (
            TextRequest([*context, *whole[len(context) :]], max(len(whole) - len(context), 1))
            for context, whole in zip(contexts, wholes, strict=True)
        )
        return [list(islice(requests, len(texts))) for texts in options]

    def _spelled_letters(self, prefill: str, count: int) -> tuple[list[int], list[list[int]]]:
        lead, usual = self._checkpoint.letter_tokens(prefill, count)
        spellings = zip(usual, self._checkpoint.spellings.values(), strict=False)
        return lead, [list(dict.fromkeys([token, *others])) for token, others in spellings]

    def _result(self, cell: Cell, answer: Any, prepared: Requests) -> Result:
        if isinstance(answer, list):
            return {"log_probs": answer} if prepared.letters else self._of_texts(cell, answer)
        if isinstance(answer, RequestError):
            raise answer
        if not isinstance(answer, Reply):
            return self._graded(cell, answer)
        result = raw_letter(answer, cell.item, self._checkpoint.spellings) if prepared.letters else None
        result = result or self._graded(cell, answer)
        if not cell.setting.sampling and not prepared.letters:
            result |= chat_figures(answer, cell.item, result["prediction"])
        called_at = answer.called_at and answer.called_at.isoformat(timespec="milliseconds")
        return {**result, "called_at": called_at, "fingerprint": answer.fingerprint or None}

    def _of_texts(self, cell: Cell, likelihoods: list[Likelihood]) -> Result:
        kind = cell.setting.arm.kind
        if not kind.picks_option:
            score = kind.score_texts(cell.item, [(each.log_prob, each.greedy) for each in likelihoods])
            return {"score": score, "status": "ok"}
        texts = zip(likelihoods, kind.continuations(cell.item), strict=True)
        return {"log_probs": [found.log_prob / text.length for found, text in texts], "letter_mass": None}

    def _graded(self, cell: Cell, answer: Any) -> Result:
        arm = cell.setting.arm
        text = self._text(answer, cell.setting.sampling, isinstance(arm.kind, HarnessKind))
        try:
            (grade,) = arm.kind.grade([cell.item], [text], unsafe_code=self._unsafe_code)
        except UserCodeError as error:
            return {"status": FAILED, "output": str(error), "prediction": text, "answer": "cut_off" * answer.cut_off}
        return graded_result(arm.task, arm.kind, grade, text, answer.cut_off)

    def _text(self, answer: Any, sampling: Sampling | None, as_harness: bool = False) -> str:
        text = answer.text if isinstance(answer, Reply) else self._checkpoint.decode(answer.tokens, as_harness)
        for stop in sampling.stop_text if sampling else ():
            text = text.partition(stop)[0]
        return text


def _offered(cells: list[Cell]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.setting.frame.channel == "tool"]


def _too_long(tokens: int, room: int, context: int) -> str:
    answer, remedy = (f" and its answer up to {room:,}", "lower `max_tokens`, ") if room else ("", "")
    return (
        f"its prompt has {tokens:,} tokens{answer}, over the model's context of {context:,}. "
        f"Use fewer shots, {remedy}or list the item in the task's `exclude`"
    )
