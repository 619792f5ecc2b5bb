"""Put cells to an engine and grade what comes back."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from datedrift_core.engines import Engine, GenerateRequest, Sampling, ScoreRequest
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.cells import Cell, kind_of
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.rows import Result, letter_columns
from datedrift_core.sweep.tokens import Encoder
from datedrift_core.tasks.kinds import Grade

__all__ = ["Measurer", "Requests", "Result", "graded_result", "letter_result"]

_TOOL_CALL_TOKENS = 64


def letter_result(log_probs: Sequence[float], answer: int) -> Result:
    return {name: column[0].as_py() for name, column in letter_columns([log_probs], [answer]).items()}


def graded_result(grade: Grade, cut_off: bool) -> Result:
    columns = {name: getattr(grade, name) for name in ("prediction", "answer", "score", "bleu_stats", "chrf_stats")}
    return {**columns, "status": "cut_off" if cut_off else "ok" if grade.parsed else "unparsed"}


@dataclass
class Requests:
    """The different prompts of some cells, ready for an engine."""

    sampling: Sampling | None
    batch_size: int
    requests: list[Any] = field(default_factory=list)
    askers: list[list[int]] = field(default_factory=list)  # for each request, the cells that have its prompt
    refused: dict[int, str] = field(default_factory=dict)

    def answers(self, engine: Engine) -> Iterator[tuple[int, Any]]:
        if self.requests and self.sampling:
            yield from engine.generate(self.requests, self.sampling, self.batch_size)
        elif self.requests:
            yield from engine.score(self.requests, self.batch_size)


class Measurer:
    """Takes the calls of `schedule.calls` in two steps, so that one is prepared while the engine has another."""

    def __init__(self, checkpoint: Checkpoint, unsafe_code: bool) -> None:
        self._checkpoint, self._unsafe_code = checkpoint, unsafe_code
        self._encoder, self._letter_tokens = Encoder(checkpoint), cache(checkpoint.letter_tokens)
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
                result = self._graded(cells[place], answer) if prepared.sampling else {"log_probs": answer}
                result["device"] = engine.device
                if called:
                    result["tool_called"] = called.get(place)
                yield cells[place], result

    def _requests(
        self, cells: list[Cell], sampling: Sampling | None, prefill: bool = True, called: dict[int, bool] | None = None
    ) -> Requests:
        askers: dict[tuple[str, int], list[int]] = {}
        with self._lock:
            for place, cell in enumerate(cells):
                prompt = cell.prompt(prefill=prefill, tool_called=called.get(place, False) if called else False)
                # Beside the prompt, the answer depends on the number of letters or on the sampling noise.
                other = len(cell.question.item.options) if not sampling else cell.stream if sampling.temperature else 0
                askers.setdefault((prompt, other), []).append(place)
            questions = [cells[places[0]].question.text for places in askers.values()]
            encoded = self._encoder.encode([prompt for prompt, _ in askers], questions)
        lead: list[int] = []
        if not sampling:
            lead, letters = self._letter_tokens(cells[0].question.prefill, max(count for _, count in askers))
        made = Requests(sampling, int(cells[0].setting.arm.levels["batch_size"]))
        context, room = self._checkpoint.context, sampling.max_tokens if sampling else 0
        for ((_, other), places), tokens in zip(askers.items(), encoded, strict=True):
            tokens += lead
            if context and len(tokens) + room > context:
                # Cutting from the left would drop the date, and every day would look the same.
                made.refused |= dict.fromkeys(places, _too_long(len(tokens), room, context))
            else:
                request = GenerateRequest(tokens, other) if sampling else ScoreRequest(tokens, letters[:other])
                made.requests.append(request)
                made.askers.append(places)
        return made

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
