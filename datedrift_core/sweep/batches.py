"""The ways to put cells to an engine and read its answers. A batch is one call of the engine."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, cast

from datedrift_core.engines import Likelihood, Reply, RequestError, Sampling, ScoreRequest, TextRequest
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.cells import Cell
from datedrift_core.sweep.grading import Answer, Row
from datedrift_core.sweep.letters import chat_figures, letter_log_probs, raw_letter
from datedrift_core.sweep.models import Checkpoint
from datedrift_core.sweep.models.hosted import LETTER_REPLY_TOKENS
from datedrift_core.tasks.kinds import Asks
from datedrift_core.tasks.replies import without_thinking

TOOL_CALL_TOKENS = 64


class Batch(ABC):
    """Making one renders and tokenises its prompts, so that can be done while the engine has another."""

    def __init__(self, cells: list[Cell], accept_blank: bool) -> None:
        self.setting = cells[0].setting  # the cells share its model, kind, sampling and batch size
        self.model = self.setting.model
        self.kind = self.setting.arm.kind
        self.accept_blank = accept_blank
        self.again: list[Cell] = []  # cells that need a second request
        self.blank: list[Cell] = []  # cells whose reply was empty, with no reason given
        self.answered: Cell | None = None  # one whose reply was not
        alike: dict[tuple[str, object], list[Cell]] = defaultdict(list)
        for cell in cells:
            # A server may answer one prompt in two ways, so it gets each cell's.
            alike[cell.prompt(), self.variant(cell) if self.model.deterministic else id(cell)].append(cell)
        self._askers = list(alike.values())
        self._requests = self.requests([prompt for prompt, _ in alike], [askers[0] for askers in self._askers])

    def results(self, engine: Any) -> Iterator[tuple[Cell, Row]]:
        """Each cell with the columns of its result, as the answers come."""
        refusals = list(map(self.refusal, self._requests))
        sendable = [number for number, error in enumerate(refusals) if not error]
        for askers, error in zip(self._askers, refusals, strict=True):
            if error:
                yield from ((cell, _failed(error)) for cell in askers)
        if not sendable:
            return
        requests = [self._requests[number] for number in sendable]
        for place, answer in self.send(engine, requests, self.setting.arm.levels["batch_size"]):
            for cell in self._askers[sendable[place]]:
                result = _failed(answer) if isinstance(answer, RequestError) else self.result(cell, answer)
                if result:
                    result["device"] = engine.device
                    result["tool_called"] = cell.tool_called
                    yield cell, result

    @abstractmethod
    def variant(self, cell: Cell) -> object:
        """What an answer depends on beside the prompt. Cells that agree in both share a request."""

    @abstractmethod
    def requests(self, prompts: list[str], cells: list[Cell]) -> list[Any]: ...

    def refusal(self, request: Any) -> RequestError | None:
        return self.model.refusal(request, 0)

    @abstractmethod
    def send(self, engine: Any, requests: list[Any], batch_size: int) -> Any:
        """Yields each request's position and its answer."""

    @abstractmethod
    def result(self, cell: Cell, answer: Any) -> Row | None:
        """None for a cell that has gone into `again` or `blank`."""

    def tokens(self, prompts: list[str], cells: list[Cell]) -> list[list[int]]:
        return cast(Checkpoint, self.model).prompt_tokens(prompts, _questions(cells), self.kind.as_harness)

    def graded(self, cell: Cell, reply: Reply) -> Row | None:
        if not reply.blank:
            self.answered = cell
        elif not (self.model.deterministic or self.accept_blank):
            self.blank.append(cell)
            return None
        thinking = self.model.thinking
        text = reply.text if self.kind.as_harness else thinking.opened + reply.text
        answer = Answer(self.kind, cell.item, cell.setting.day, text, reply.cut_off, thinking.markers)
        (row,) = self.setting.plan.grader(self.setting.arm.task).grade([answer])
        return row | _origin(reply)


class Letters(Batch):
    """The probability of each option's letter as the next token."""

    def variant(self, cell: Cell) -> object:
        return len(cell.question.item.options)

    def requests(self, prompts: list[str], cells: list[Cell]) -> list[Any]:
        model = cast(Checkpoint, self.model)
        counts = [len(cell.question.item.options) for cell in cells]
        lead, usual = model.letter_tokens(cells[0].question.prefill, max(counts))
        spellings = zip(usual, model.spellings.values(), strict=False)
        letters = [list(dict.fromkeys([token, *others])) for token, others in spellings]
        candidates = list(accumulate(letters, initial=list[int]()))  # for each number of options
        starts = list(map(len, candidates))  # of each letter's spellings among the candidates
        self._starts = {count: starts[:count] for count in set(counts)}
        counted = zip(self.tokens(prompts, cells), counts, strict=True)
        return [ScoreRequest(tokens + lead, candidates[count]) for tokens, count in counted]

    def send(self, engine: Any, requests: list[Any], batch_size: int) -> Any:
        return engine.score(requests, batch_size)

    def result(self, cell: Cell, answer: Any) -> Row | None:
        return {"log_probs": letter_log_probs(answer, self._starts[len(cell.question.item.options)])}


class ServedLetters(Letters):
    """The same from a server, which lists only its likeliest tokens."""

    def result(self, cell: Cell, answer: Any) -> Row | None:
        try:
            figures = raw_letter(answer, cell.item, cast(Checkpoint, self.model).spellings)
        except RequestError as error:
            return _failed(error)
        if not figures:
            return self.graded(cell, answer)
        self.answered = cell
        return figures | _origin(answer)


class Likelihoods(Batch):
    """The probability of each option's text. A cell's request is a list, with one for each option."""

    def variant(self, cell: Cell) -> object:
        return tuple(self.kind.continuations(cell.question.item))

    def requests(self, prompts: list[str], cells: list[Cell]) -> list[Any]:
        """As in lm-evaluation-harness, a text's tokens are those of context and text, beyond the context's own."""
        options = [self.kind.continuations(cell.question.item) for cell in cells]
        texts = [(cell, each) for cell, own in zip(cells, options, strict=True) for each in own]
        owners = [cell for cell, _ in texts]
        pairs = [(cell.prompt(each.option) + each.lead, each.text) for cell, each in texts]
        contexts = self.tokens([context.rstrip() for context, _ in pairs], owners)
        wholes = self.tokens([context + text for context, text in pairs], owners)
        requests = (
            TextRequest([*context, *whole[len(context) :]], max(len(whole) - len(context), 1))
            for context, whole in zip(contexts, wholes, strict=True)
        )
        return [list(islice(requests, len(own))) for own in options]

    def refusal(self, request: Any) -> RequestError | None:
        return super().refusal(max(request, key=lambda option: len(option.tokens)))

    def send(self, engine: Any, requests: list[Any], batch_size: int) -> Any:
        owners = [(number, option) for number, texts in enumerate(requests) for option in range(len(texts))]
        found: dict[int, dict[int, Likelihood]] = defaultdict(dict)
        for place, likelihood in engine.likelihood(list(chain(*requests)), batch_size):
            number, option = owners[place]
            found[number][option] = likelihood
            if len(found[number]) == len(requests[number]):
                yield number, [each for _, each in sorted(found.pop(number).items())]

    def result(self, cell: Cell, answer: Any) -> Row | None:
        if not self.kind.picks_option:
            score = self.kind.score_texts(cell.item, [(each.log_prob, each.greedy) for each in answer])
            return {"score": score, "status": "ok"}
        texts = zip(answer, self.kind.continuations(cell.item), strict=True)
        return {"log_probs": [found.log_prob / text.length for found, text in texts], "letter_mass": None}


class Generation(Batch):
    """A text, which the task's kind grades."""

    @cached_property
    def sampling(self) -> Sampling:
        return self.setting.sampling or Sampling(TOOL_CALL_TOKENS, self.model.stop_tokens)

    def variant(self, cell: Cell) -> int:
        return cell.stream if self.sampling.temperature else 0

    def requests(self, prompts: list[str], cells: list[Cell]) -> list[Any]:
        streams = [self.variant(cell) for cell in cells]
        requests = self.model.generation_requests(prompts, _questions(cells), streams, self.kind.as_harness)
        if isinstance(self.model, Checkpoint):
            return [replace(request, series=cell.series) for request, cell in zip(requests, cells, strict=True)]
        return requests

    def refusal(self, request: Any) -> RequestError | None:
        return self.model.refusal(request, self.sampling.max_tokens)

    def send(self, engine: Any, requests: list[Any], batch_size: int) -> Any:
        return engine.generate(requests, self.sampling, batch_size)

    def reply(self, answer: Any, as_harness: bool) -> Reply:
        reply = self.model.reply(answer, as_harness)
        for stop in self.sampling.stop_text:
            reply = replace(reply, text=reply.text.partition(stop)[0])
        return reply

    def result(self, cell: Cell, answer: Any) -> Row | None:
        return self.graded(cell, self.reply(answer, self.kind.as_harness))


class ToolOffer(Generation):
    """The model opens its turn freely and may ask for the date. The question itself takes a second request."""

    def result(self, cell: Cell, answer: Any) -> Row | None:
        cell.tool_called = cell.frame.calls_tool(self.reply(answer, as_harness=False).text)
        self.again.append(cell)
        return None


class ChatReply(Generation):
    """A reply to chat messages, which holds a letter or any other answer.

    Nothing says beforehand whether such a model thinks, and a server with a short context refuses a high limit. So a
    model gets room to think from the first reply that runs out of tokens before its answer.
    """

    def __init__(self, cells: list[Cell], accept_blank: bool) -> None:
        setting = cells[0].setting
        given = setting.plan.given_limit(setting.arm)
        usual = setting.sampling or Sampling(given or LETTER_REPLY_TOKENS, ())
        room = setting.added_room
        self.sampling = replace(usual, max_tokens=usual.max_tokens + room)
        self._may_get_room = not (room or given)
        super().__init__(cells, accept_blank)

    def requests(self, prompts: list[str], cells: list[Cell]) -> list[Any]:
        wants_letter = self.kind.asks is Asks.LETTERS
        return [replace(request, logprobs=wants_letter) for request in super().requests(prompts, cells)]

    def result(self, cell: Cell, answer: Any) -> Row | None:
        row = super().result(cell, answer)
        if row is None:
            return None
        if self.kind.asks is Asks.LETTERS:
            row |= chat_figures(answer, cell.item, row["prediction"])
            needs_room = row["status"] == "cut_off"
        else:
            needs_room = answer.cut_off and not without_thinking(answer.text).strip()
        if needs_room and self._may_get_room:
            self.model.thinks = True
            self.again.append(cell)
            return None
        return row


def batch_of(cells: list[Cell], accept_blank: bool = False) -> Batch:
    """The one place that chooses how cells are asked."""
    setting = cells[0].setting
    ways: dict[Asks, type[Batch]] = {
        Asks.LETTERS: Letters if setting.model.deterministic else ServedLetters,
        Asks.LIKELIHOODS: Likelihoods,
        Asks.GENERATION: Generation,
    }
    if setting.model.takes_messages:
        return ChatReply(cells, accept_blank)
    if cells[0].may_call_tool:
        return ToolOffer(cells, accept_blank)
    return ways[setting.arm.kind.asks](cells, accept_blank)


def _failed(error: RequestError) -> Row:
    return {"status": FAILED, "error": str(error)}


def _questions(cells: list[Cell]) -> list[str]:
    return [cell.question.text if isinstance(cell.question.text, str) else "" for cell in cells]


def _origin(reply: Reply) -> Row:
    """When a server was asked, and what it called itself."""
    called_at = reply.called_at and reply.called_at.isoformat(timespec="milliseconds")
    return {"called_at": called_at, "fingerprint": reply.fingerprint or None, "reported_name": reply.model}
