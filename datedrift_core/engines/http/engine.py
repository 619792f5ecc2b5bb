"""Put messages or tokens to a served model, in the dialect that its server accepts, and read its replies."""

import math
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

from datedrift_core.engines.http.client import Endpoint, Server, ServerError
from datedrift_core.engines.protocol import (
    ChatRequest,
    GenerateRequest,
    Listed,
    Reply,
    RequestError,
    Sampling,
    ScoreRequest,
)
from datedrift_core.errors import log

Request = ScoreRequest | GenerateRequest | ChatRequest
Answers = Iterator[tuple[int, Reply | RequestError]]

#: vLLM and llama.cpp would otherwise apply penalties and filters of their own, and reuse a cache that adds noise.
_AS_THE_LOCAL_ENGINES = {
    "cache_prompt": False, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1,
    "skip_special_tokens": False, "return_tokens_as_token_ids": True,
}  # fmt: skip
_SAMPLING = ("temperature", "top_p", "top_k", "seed")
_FEW_LOGPROBS = 5
_SMALLEST_CONTEXT = 200
_OLLAMA_CONTEXT = 2048
_UNLISTED = -9999  # OpenAI's word for "very unlikely", which is no measurement


class HttpEngine:
    """Like a local engine, but each answer is a `Reply`, or the `RequestError` of that one request.

    Chat requests leave out the sampling fields in `unset`. `expired` gives a reason to ask nothing more, if any.
    """

    def __init__(
        self,
        spec: Endpoint,
        unset: Collection[str] = (),
        expired: Callable[[], str | None] = lambda: None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self.spec, self.server, self._unset, self._expired = spec, Server(spec, clock), unset, expired
        self.device = f"http/{self.server.host}"
        # With the date tool a cell takes two requests, and a budget must not go on first ones alone.
        self.cells_per_call = min((spec.max_requests or 1024) // 4 + 1, 256)
        self._lock, self._pool = threading.Lock(), ThreadPoolExecutor(spec.concurrency)
        # What the server has shown that it accepts.
        self._top = spec.top_logprobs
        self._limit_field = "max_completion_tokens" if spec.is_openai else "max_tokens"
        self._extras = {} if spec.is_openai else _AS_THE_LOCAL_ENGINES

    def score(self, requests: Sequence[ScoreRequest], batch_size: int = 0) -> Answers:
        return self.generate(requests, Sampling(1, ()))

    def generate(self, requests: Sequence[Request], how: Sampling, batch_size: int = 0) -> Answers:
        def ask(request: Request) -> Reply:
            if isinstance(request, ChatRequest):
                return self.chat(request.messages, how, request.stream, request.logprobs)
            if isinstance(request, ScoreRequest):
                return self.complete(request.tokens, how, logprobs=True)
            return self.complete(request.tokens, how, request.stream)

        def answer(request: Request) -> Reply:
            reply = None if self._expired() else ask(request)
            if (reason := self._expired()) or not reply:
                raise server.stop(str(reason))
            return replace(reply, text=server.without_key(reply.text), fingerprint=server.quote(reply.fingerprint))

        server, stopped = self.server, None
        numbers = {self._pool.submit(answer, request): number for number, request in enumerate(requests)}
        for future in as_completed(numbers):
            error = future.exception()
            if isinstance(error, ServerError):
                stopped = error  # the replies that are still on their way are paid for, so they are kept
            else:
                yield numbers[future], error if isinstance(error, RequestError) else future.result()
        if stopped:
            raise stopped

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.server.close()

    def chat(self, messages: list[dict[str, str]], how: Sampling, seed: int = 0, logprobs: bool = False) -> Reply:
        reply = self._ask("messages", messages, how, seed, logprobs)
        text = " ".join(message["content"] for message in messages)
        # No tokenizer makes fewer tokens than there are words.
        cut = len(text.split()) > max(reply.prompt_tokens or len(text), _SMALLEST_CONTEXT)
        if reply.fingerprint.endswith("fp_ollama"):
            # Ollama drops messages and text in silence, and counts only what is left, so the length is estimated.
            cut = cut or max(len(text.encode()) / 2.5, (reply.prompt_tokens or 0) + 8) >= self._ollama_context
        if cut:
            raise RequestError("the server may have cut the prompt to fit its context. Give it a longer context")
        return reply

    def complete(self, tokens: Sequence[int], how: Sampling, seed: int = 0, logprobs: bool = False) -> Reply:
        reply = self._ask("prompt", list(tokens), how, seed, logprobs)
        if reply.prompt_tokens not in (None, len(tokens)):
            raise RequestError(
                f"the server read {reply.prompt_tokens:,} tokens of a prompt of {len(tokens):,}, so it cut or changed "
                "it. Give it a longer context, or write `api: chat`"
            )
        return reply

    def check_tokenizer(self, name: str, text: str, tokens: Sequence[int]) -> None:
        """Ids from another model's tokenizer would be answered like any others."""
        body = {"model": self.spec.id, "content": text, "prompt": text, "add_special_tokens": False}
        if (theirs := self.server.peek("/tokenize", body).get("tokens")) and theirs != list(tokens):
            raise self.server.stop(f"its model does not use the tokenizer of {name}. Give the right `tokenizer`")

    @cached_property
    def _ollama_context(self) -> int:
        try:
            loaded = {model["name"]: int(model["context_length"]) for model in self.server.peek("/api/ps")["models"]}
            return loaded.get(self.spec.id) or loaded[f"{self.spec.id}:latest"]
        except (KeyError, TypeError, ValueError):
            return _OLLAMA_CONTEXT

    def _ask(self, field: str, prompt: list[Any], how: Sampling, seed: int, logprobs: bool) -> Reply:
        while True:
            body = self._body(field, prompt, how, seed, logprobs)
            try:
                return read_reply(*self.server.post("/completions" if field == "prompt" else "/chat/completions", body))
            except RequestError as error:
                if error.status not in (400, 403, 422, 500) or not self._adapt(body, str(error)):
                    raise

    def _body(self, field: str, prompt: list[Any], how: Sampling, seed: int, logprobs: bool) -> dict[str, Any]:
        top = self._top if logprobs else 0
        body: dict[str, Any] = {"model": self.spec.id, field: prompt, "temperature": how.temperature}
        if field == "prompt":
            body |= {**self._extras, "max_tokens": how.max_tokens, "logprobs": top or None}
        else:
            body |= {self._limit_field: how.max_tokens, **({"logprobs": True, "top_logprobs": top} if top else {})}
        if how.temperature:
            no_limit = 0 if field == "prompt" and self._extras else None
            body |= {"top_p": how.top_p, "top_k": how.top_k or no_limit, "seed": seed % 2**31}
            # Some providers refuse a seed, or top_p beside a temperature.
            body |= dict.fromkeys(self._unset if field == "messages" else ())
        body |= {"stop": list(how.stop_text) or None, **self.spec.request}
        return {name: value for name, value in body.items() if value is not None}

    def _adapt(self, body: dict[str, Any], refusal: str) -> bool:
        """Give up a field that the server names in its refusal, if the answer does not depend on it."""
        named = [name for name in body if re.search(rf"\b{re.escape(name)}\b", refusal)]
        with self._lock:
            if "max_tokens" in named and "messages" in body and re.search(r"(?i)use .?max_completion_tokens", refusal):
                self._limit_field = "max_completion_tokens"
            elif "logprobs" in body and re.search(r"(?i)log.?prob", refusal):
                asked = body.get("top_logprobs", body["logprobs"])
                if self._top == asked:
                    self._top = _FEW_LOGPROBS if asked > _FEW_LOGPROBS else 0
                    log.warning(f"{self.spec.id} refuses {asked} log-probabilities a token; asking for {self._top}.")
            elif any(name in _AS_THE_LOCAL_ENGINES and name not in self.spec.request for name in named):
                self._extras = {name: value for name, value in self._extras.items() if name not in named}
            elif wrong := next((name for name in named if name in (*_SAMPLING, *self.spec.request)), None):
                raise self.server.stop(
                    f"{refusal}. Change `{wrong}` in the model's `request`, where null leaves a field out. "
                    "A reasoning model may need `reasoning_effort: none`"
                )
            else:
                return False
        return True


def read_reply(reply: Any, called_at: datetime) -> Reply:
    try:
        (choice,) = reply["choices"]
        message, finish = choice.get("message") or {}, choice.get("finish_reason")
        if reply.get("error") or choice.get("error") or finish in ("error", "abort", "insufficient_system_resource"):
            raise RequestError("the server broke off its reply")
        if reply.get("truncated"):
            raise RequestError("the server cut the prompt to fit its context. Give it a longer one")
        refused = message.get("refusal") or finish == "content_filter"
        text = "" if refused else (message.get("content") if message else choice.get("text")) or ""
        if not isinstance(text, str) or not (text or finish or refused):
            raise TypeError
        return Reply(
            text.encode(errors="replace").decode(),  # half of a surrogate pair could not be stored
            finish == "length",
            _steps(choice.get("logprobs") or {}),
            int((reply.get("usage") or {}).get("prompt_tokens") or 0) or None,
            " ".join(str(reply[name]) for name in ("model", "system_fingerprint") if reply.get(name)),
            called_at,
        )
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise RequestError("the reply is malformed: it is not a completion") from None


def _steps(logprobs: dict[str, Any]) -> list[tuple[str, list[Listed]]]:
    if logprobs.get("content"):
        return [(str(step["token"]), _listed(step.get("top_logprobs") or [])) for step in logprobs["content"]]
    # The older form, of `/completions`.
    return [
        (str(token), _listed([{"token": text, "logprob": value} for text, value in (top or {}).items()]))
        for token, top in zip(logprobs.get("tokens") or [], logprobs.get("top_logprobs") or [], strict=False)
    ]


def _listed(entries: list[dict[str, Any]]) -> list[Listed]:
    listed = []
    for entry in entries:
        if entry["logprob"] is not None:  # JSON has no minus infinity
            text = str(entry["token"])
            token = int(text.removeprefix("token_id:")) if text.startswith("token_id:") else entry.get("id")
            listed.append(Listed(text, float(entry["logprob"]), token))
    if not sum(math.exp(each.log_prob) for each in listed) <= 1.02:  # also false for NaN
        raise ValueError
    return [each for each in listed if each.log_prob > _UNLISTED]
