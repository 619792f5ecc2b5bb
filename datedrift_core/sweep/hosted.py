"""Put cells to a served model. A request without a sound answer gives a failed cell, never a score."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from itertools import accumulate
from string import ascii_uppercase, whitespace
from typing import Generic, TypeVar

import numpy as np

from datedrift_core.engines import Sampling
from datedrift_core.engines.http.client import RequestError, ServerError
from datedrift_core.engines.http.engine import HttpEngine
from datedrift_core.engines.http.replies import Listed, Reply
from datedrift_core.store.parts import FAILED
from datedrift_core.sweep.cells import Cell, kind_of
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.hosted_model import ChatCheckpoint
from datedrift_core.sweep.measure import Result, graded_result, letter_result
from datedrift_core.tasks.kinds.thinking import final_text

Prompt = TypeVar("Prompt")

#: A figure is kept if the letters that the server did not list can change it by at most this share.
_NEGLIGIBLE = 1e-3
_TOOL_CALL_TOKENS = 64
_EMPTY = "the reply is empty. A model that thinks first needs `reasoning_effort: none`, or more `decoding.max_tokens`"
#: A letter that is given as the answer: it opens the reply and is no article, or it follows "Answer:" or "answer is".
_GIVEN = re.compile(r"(?:\A\W*(?=[A-Z](?! \w))|(?i:answer(?: is|\W{0,2}:))\W*)([A-Z])\b")
_DECLINES = re.compile(r"(?i)\W*(I(['’]m| am) (sorry|unable|not able)|sorry\b|I (can['’]t|cannot|won['’]t))")


def open_hosted(checkpoint: Checkpoint, unsafe_code: bool) -> "ChatMeasurer | RawMeasurer":
    if isinstance(checkpoint, ChatCheckpoint):
        return ChatMeasurer(checkpoint, unsafe_code)
    return RawMeasurer(checkpoint, unsafe_code)


def listed_result(listed: Sequence[Listed], letters: Sequence[int | None], answer: int, options: int) -> Result | None:
    """From the likeliest tokens, of which `letters` says the option that each stands for. None if there is no letter.

    An unlisted letter is less likely than any listed one, so the choice is exact even where the rest is unknown.
    """
    values = np.full(options, -np.inf)
    for each, letter in zip(listed, letters, strict=True):
        if letter is not None:
            values[letter] = np.logaddexp(values[letter], each.log_prob)
    if np.isinf(values).all():
        return None
    with np.errstate(invalid="ignore"):
        result = letter_result(values.tolist(), answer)
    shares = [math.exp(each.log_prob) for each in listed]
    unseen = min(np.isinf(values).sum() * min(shares), max(1 - sum(shares), 0))
    known = np.exp(values)
    sound = {
        "confidence": unseen <= _NEGLIGIBLE * known.sum(),
        "letter_mass": unseen <= _NEGLIGIBLE,
        "log_odds": unseen <= _NEGLIGIBLE * np.delete(known, answer).sum() and math.isfinite(result["log_odds"]),
        "margin": np.isfinite(values).sum() > 1,
    }
    result["log_probs"] = [value if math.isfinite(value) else None for value in result["log_probs"]]
    return {name: value for name, value in result.items() if sound.get(name, True)}


class HostedMeasurer(ABC, Generic[Prompt]):
    """Threads only wait for the server: prompts are built, and answers graded, in the caller's."""

    def __init__(self, checkpoint: Checkpoint, unsafe_code: bool) -> None:
        self._checkpoint, self._unsafe_code = checkpoint, unsafe_code
        self._engine = HttpEngine(checkpoint.spec)
        self._server = self._engine.server
        self._pool = ThreadPoolExecutor(checkpoint.spec.concurrency)

    def measure(self, cells: list[Cell]) -> Iterator[tuple[Cell, Result]]:
        stopped = None
        asked = {self._pool.submit(self._ask, cell, self._prompt(cell)): cell for cell in cells}
        for future in as_completed(asked):
            cell = asked[future]
            try:
                reply, called = future.result()
                result = {**self._read(cell, reply), "tool_called": called}
                result["called_at"] = reply.called_at.isoformat(timespec="milliseconds")
                result["fingerprint"] = self._server.quote(reply.fingerprint) or None
            except RequestError as error:
                result = {"status": FAILED, "output": str(error)}
            except ServerError as error:
                stopped = error  # the replies that are still on their way are paid for, so they are kept
                continue
            yield cell, {**result, "n_options": len(cell.item.options) or None, "device": f"http/{self._server.host}"}
        if stopped:
            raise stopped

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._server.close()

    @abstractmethod
    def _prompt(self, cell: Cell) -> Prompt: ...

    @abstractmethod
    def _ask(self, cell: Cell, prompt: Prompt) -> tuple[Reply, bool | None]:
        """The reply, and whether the model called the date tool."""

    @abstractmethod
    def _letter(self, cell: Cell, reply: Reply) -> Result: ...

    def _read(self, cell: Cell, reply: Reply) -> Result:
        return self._graded(cell, reply) if cell.setting.sampling else self._letter(cell, reply)

    def _graded(self, cell: Cell, reply: Reply) -> Result:
        if not reply.text.strip():
            raise RequestError(_EMPTY)
        (grade,) = kind_of(cell.setting.arm).grade([cell.item], [reply.text], unsafe_code=self._unsafe_code)
        if not grade.parsed and _DECLINES.match(reply.text):
            raise RequestError("the model declined to answer")
        return {**graded_result(grade, reply.cut_off), "output": self._server.without_key(reply.text)}


class ChatMeasurer(HostedMeasurer[list[dict[str, str]]]):
    _checkpoint: ChatCheckpoint

    def _prompt(self, cell: Cell) -> list[dict[str, str]]:
        return list(json.loads(cell.prompt()))

    def _ask(self, cell: Cell, prompt: list[dict[str, str]]) -> tuple[Reply, None]:
        sampling = cell.setting.sampling
        self._check_day(cell)
        reply = self._engine.chat(prompt, sampling or self._checkpoint.letter_reply, cell.stream, not sampling)
        self._check_day(cell)  # a reply from after midnight may have been dated either way
        return reply, None

    def _check_day(self, cell: Cell) -> None:
        if (watch := self._checkpoint.watch) and watch.today() != cell.setting.day:
            raise self._server.stop(f"it is no longer {cell.setting.day}, and a past day cannot be asked")

    def _letter(self, cell: Cell, reply: Reply) -> Result:
        """The text decides, so that the score means the same whether or not log-probabilities come with it."""
        if not final_text(reply.text).strip():
            raise RequestError(_EMPTY)
        result, names = self._graded(cell, reply), list(ascii_uppercase[: len(cell.item.options)])
        if (letter := result["prediction"]) is None:
            return result
        given = [found.start(1) for found in _GIVEN.finditer(reply.text) if found[1] == letter]
        if reply.cut_off and not given:
            # It may have been going through the options when it was stopped.
            return {**result, "prediction": None, "score": 0.0}
        result["status"] = "ok"
        ends = accumulate(len(token) for token, _ in reply.steps)
        steps = zip(reply.steps, ends, strict=True)
        places = [listed for (token, listed), end in steps if token.strip() == letter and end - 1 in given]
        if len(places) == 1:
            letters = [names.index(each.text.strip()) if each.text.strip() in names else None for each in places[0]]
            figures = listed_result(places[0], letters, int(cell.item.answer), len(names))
            if figures and figures["prediction"] == result["prediction"]:
                result |= figures
        return result


class RawMeasurer(HostedMeasurer[list[list[int]]]):
    def __init__(self, checkpoint: Checkpoint, unsafe_code: bool) -> None:
        super().__init__(checkpoint, unsafe_code)
        sample = "Which answer is right, A or B?"
        self._engine.check_tokenizer(sample, checkpoint.tokenizer.encode(sample, add_special_tokens=False))
        self._letter_tokens = cache(checkpoint.letter_tokens)

    def _prompt(self, cell: Cell) -> list[list[int]]:
        """Where a tool is offered, also the prompt after its call, and the one that lets the model decide."""
        texts = [cell.prompt()]
        if cell.setting.frame.channel == "tool":
            texts += [cell.prompt(tool_called=True), cell.prompt(prefill=False)]
        prompts = self._checkpoint.encode(texts)
        if not cell.setting.sampling:
            lead, _ = self._letter_tokens(cell.question.prefill, len(cell.item.options))
            prompts[:2] = [[*tokens, *lead] for tokens in prompts[:2]]
        return prompts

    def _ask(self, cell: Cell, prompt: list[list[int]]) -> tuple[Reply, bool | None]:
        sampling, called = cell.setting.sampling, None
        if len(prompt) > 1:
            opening = self._engine.complete(prompt[2], sampling or Sampling(_TOOL_CALL_TOKENS, ()), cell.stream)
            called = cell.setting.frame.calls_tool(opening.text)
        return self._engine.complete(
            prompt[bool(called)], sampling or Sampling(1, ()), cell.stream, not sampling
        ), called

    def _letter(self, cell: Cell, reply: Reply) -> Result:
        item = cell.item
        names = list(ascii_uppercase[: len(item.options)])
        by_text = {name: place for place, name in enumerate(names)}
        by_token = {token: place for name, place in by_text.items() for token in self._checkpoint.spellings[name]}
        listed = reply.steps[0][1] if reply.steps else []
        letters = [
            by_text.get(each.text.strip(whitespace + "Ġ▁")) if each.token is None else by_token.get(each.token)
            for each in listed
        ]
        if result := listed_result(listed, letters, int(item.answer), len(names)):
            return result
        # The greedy token, if it is a letter, is the likeliest of the letters too.
        if not listed and reply.text.strip() in names:
            return {**self._graded(cell, reply), "status": "ok"}
        if listed:
            raise RequestError(f"no answer letter is among the {len(listed)} likeliest tokens. Raise `top_logprobs`")
        raise RequestError("the server gave no log-probabilities, and its next token is no letter. Try `api: chat`")
