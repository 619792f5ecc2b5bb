"""Put cells to an engine and grade what comes back."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from datedrift_core.engines import Engine, GenerateRequest, Likelihood, Sampling, ScoreRequest, TextRequest
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.cells import Cell, kind_of
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.rows import Result, letter_columns
from datedrift_core.sweep.tokens import Encoder
from datedrift_core.tasks.kinds import Grade

__all__ = ["Measurer", "Requests", "Result", "graded_result", "letter_result"]

_TOOL_CALL_TOKENS = 64
_RARE_SPELLINGS = 0.03  # in log-probability: half of a step of bfloat16 at a logit of 8 to 16


def letter_result(log_probs: Sequence[float], answer: int) -> Result:
    return {name: column[0].as_py() for name, column in letter_columns([log_probs], [answer]).items()}


def graded_result(grade: Grade, cut_off: bool) -> Result:
    columns = {name: getattr(grade, name) for name in ("prediction", "answer", "score", "bleu_stats", "chrf_stats")}
    return {**columns, "status": "cut_off" if cut_off else "ok" if grade.parsed else "unparsed"}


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
        """For each request a generation, each letter's log-probability, or each text's likelihood."""
        if not self.requests:
            return
        if self.sampling:
            yield from engine.generate(self.requests, self.sampling, self.batch_size)
        elif self.letters:
            spans = list(pairwise(accumulate(map(len, self.letters), initial=0)))
            for number, values in engine.score(self.requests, self.batch_size):
                yield number, letter_log_probs([values[start:end] for start, end in spans if end <= len(values)])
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
        self._encoder, self._letter_tokens = Encoder(checkpoint), cache(self._spelled_letters)
        self._lock = threading.Lock()  # frames and the encoder keep caches

    def prepare(self, cells: list[Cell]) -> Requests:
        """The first round: where a tool is offered, the model opens its turn freely and may ask for the date."""
        sampling = cells[0].setting.sampling
        if offered := _offered(cells):
            sampling = sampling or Sampling(_TOOL_CALL_TOKENS, self._checkpoint.stop_tokens)
            return self._requests([cells[place] for place in offered], sampling, prefill=False)
        return self._requests(cells, sampling)

    def measure(self, cells: list[Cell], prepared: Requests, engine: Engine) -> Iterator[tuple[Cell, Result]]:
        called: dict[int, bool] = {}
        if offered := _offered(cells):
            called = dict.fromkeys(offered, True)  # a refused cell gets the longer prompt, and is refused again
            for number, answer in prepared.answers(engine):
                text = self._text(answer.tokens, prepared.sampling)
                for place in (offered[asker] for asker in prepared.askers[number]):
                    called[place] = cells[place].setting.frame.calls_tool(text)
            prepared = self._requests(cells, cells[0].setting.sampling, called=called)
        for place, reason in prepared.refused.items():
            yield cells[place], {"status": FAILED, "output": reason}
        for number, answer in prepared.answers(engine):
            for place in prepared.askers[number]:
                result = self._result(cells[place], answer, prepared)
                result["device"] = engine.device
                if called:
                    result["tool_called"] = called.get(place)
                yield cells[place], result

    def _requests(
        self, cells: list[Cell], sampling: Sampling | None, prefill: bool = True, called: dict[int, bool] | None = None
    ) -> Requests:
        made, kind = Requests(sampling, int(cells[0].setting.arm.levels["batch_size"])), kind_of(cells[0].setting.arm)
        by_text = not sampling and bool(kind.continuations(cells[0].question.item))
        askers: dict[tuple[str, Any], list[int]] = {}
        with self._lock:
            for place, cell in enumerate(cells):
                prompt = cell.prompt(prefill=prefill, tool_called=called.get(place, False) if called else False)
                # Beside the prompt, the answer depends on the options' texts, their number or the sampling noise.
                if by_text:
                    other: Any = tuple(kind.continuations(cell.question.item))
                else:
                    other = len(cell.question.item.options) if not sampling else sampling.temperature and cell.stream
                askers.setdefault((prompt, other), []).append(place)
            asked = [(*key, cells[places[0]].question.text) for key, places in askers.items()]
            if by_text:
                requests: list[Any] = self._text_requests(asked)
            elif sampling:
                requests = [GenerateRequest(tokens, int(stream)) for tokens, stream in self._encoded(asked)]
            else:
                lead, made.letters = self._letter_tokens(cells[0].question.prefill, max(count for _, count in askers))
                candidates = [list(chain(*made.letters[:count])) for count in range(len(made.letters) + 1)]
                requests = [ScoreRequest(tokens + lead, candidates[count]) for tokens, count in self._encoded(asked)]
        context, room = self._checkpoint.context, sampling.max_tokens if sampling else 0
        for places, request in zip(askers.values(), requests, strict=True):
            length = max(len(each.tokens) for each in request) if by_text else len(request.tokens)
            if context and length + room > context:
                # Cutting from the left would drop the date, and every day would look the same.
                made.refused |= dict.fromkeys(places, _too_long(length, room, context))
            else:
                made.requests.append(request)
                made.askers.append(places)
        return made

    def _encoded(self, asked: Sequence[tuple[str, Any, str]]) -> Iterator[tuple[list[int], Any]]:
        prompts, others, questions = zip(*asked, strict=True)
        return zip(self._encoder.encode(prompts, questions), others, strict=True)

    def _text_requests(self, asked: Sequence[tuple[str, Any, str]]) -> list[list[TextRequest]]:
        """As in lm-evaluation-harness, a text's tokens are those of context and text, beyond the context's own."""
        pairs = [(prompt + each.lead, each.text, question) for prompt, texts, question in asked for each in texts]
        contexts = self._encoded([(context.rstrip(), None, question) for context, _, question in pairs])
        wholes = self._encoded([(context + text, None, question) for context, text, question in pairs])
        requests = (
            TextRequest([*context, *whole[len(context) :]], max(len(whole) - len(context), 1))
            for (context, _), (whole, _) in zip(contexts, wholes, strict=True)
        )
        return [list(islice(requests, len(texts))) for _, texts, _ in asked]

    def _spelled_letters(self, prefill: str, count: int) -> tuple[list[int], list[list[int]]]:
        lead, usual = self._checkpoint.letter_tokens(prefill, count)
        spellings = zip(usual, self._checkpoint.spellings.values(), strict=False)
        return lead, [list(dict.fromkeys([token, *others])) for token, others in spellings]

    def _result(self, cell: Cell, answer: Any, prepared: Requests) -> Result:
        if prepared.sampling:
            return self._graded(cell, answer)
        if prepared.letters:
            return {"log_probs": answer}
        texts = zip(answer, kind_of(cell.setting.arm).continuations(cell.item), strict=True)
        return {"log_probs": [found.log_prob / text.length for found, text in texts], "letter_mass": None}

    def _graded(self, cell: Cell, answer: Any) -> Result:
        text = self._text(answer.tokens, cell.setting.sampling)
        (grade,) = kind_of(cell.setting.arm).grade([cell.item], [text], unsafe_code=self._unsafe_code)
        return {**graded_result(grade, answer.cut_off), "output": text}

    def _text(self, tokens: Sequence[int], sampling: Sampling | None) -> str:
        text = self._checkpoint.decode(tokens)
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
