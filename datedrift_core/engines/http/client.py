"""One server: its key, its retries and its budget of requests."""

import json
import os
import random
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Protocol

import httpx

from datedrift_core.engines.protocol import RequestError
from datedrift_core.errors import InputError

_LONGEST_WAIT = 120.0
_FAILURES_IN_A_ROW = 8
_REFUSALS_IN_A_ROW = 50
_KEY_FRAGMENT = 8
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_CHECK_MODEL = "Check `url` and the model's name; if a sweep's server takes no raw prompts, write `api: chat`"
_SPENT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance")


class Endpoint(Protocol):
    """A model on a server. docs/models.md explains each."""

    id: str
    url: str | None
    request: dict[str, Any]
    top_logprobs: int
    concurrency: int
    retries: int
    timeout: float
    max_requests: int | None

    @property
    def is_openai(self) -> bool: ...
    @property
    def key_variable(self) -> str | None: ...


class ServerError(InputError):
    """No further request can succeed until the user acts."""


class Server:
    """Safe to share between threads. Nothing that it raises holds the key."""

    def __init__(self, spec: Endpoint, clock: Callable[[], datetime] | None = None) -> None:
        self.spec, self.url, self._clock = spec, str(spec.url), clock or (lambda: datetime.now(UTC))
        self.host, self._key = httpx.URL(self.url).host, _read_key(spec)
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._sent, self._why_stopped = 0, ""
        self._failures, self._refusals = 0, Counter[str]()  # since the last reply
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if spec.is_openai:
            headers |= {header: os.environ[name] for header, name in _OPENAI_ACCOUNT.items() if name in os.environ}
        proxied = self.host not in ("localhost", "127.0.0.1", "::1")  # a proxy would reach its own loopback
        unlimited = httpx.Limits(max_connections=None)
        self._client = httpx.Client(headers=headers, timeout=spec.timeout, trust_env=proxied, limits=unlimited)

    def post(self, path: str, body: Mapping[str, Any]) -> tuple[Any, datetime]:
        """The reply's JSON, and when the request that got it was sent."""
        for attempt in range(self.spec.retries + 1):
            self._count_request()
            sent, wait = self._clock(), min(0.5 * 2**attempt, 30) * random.uniform(0.75, 1)
            try:
                reply = json.loads(self._client.post(self.url + path, json=body).raise_for_status().text)
            except httpx.HTTPStatusError as error:
                failure = self._passing_failure(error.response.status_code, error.response.text)
                asked = error.response.headers.get("retry-after", "")
                wait = float(asked) if re.fullmatch(r"\d+(\.\d+)?", asked) else wait
            except httpx.TimeoutException:
                failure = RequestError(f"no reply came within the `timeout` of {self.spec.timeout:g} s")
            except (httpx.HTTPError, OSError, UnicodeError) as error:  # the last is for a malformed host name
                failure = RequestError(f"the connection failed ({self.quote(str(error))})")
            except (ValueError, RecursionError):
                failure = RequestError("the reply is not JSON")
            else:
                self._failures, self._refusals = 0, Counter()
                return reply, sent
            if wait > _LONGEST_WAIT:
                raise self.stop(f"it asks for a wait of {wait:,.0f} s. Run the command again after that")
            if attempt < self.spec.retries:
                self._pause(wait)
        with self._lock:
            self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW:
            self.stop(f"{_FAILURES_IN_A_ROW} requests in a row failed; the last time, {failure}. Check the server")
        raise failure

    def peek(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Try once an endpoint that only some servers have, beside `/v1`. Empty if this one lacks it."""
        if self.spec.is_openai and not path.startswith("/v1"):
            return {}
        url = self.url + path.removeprefix("/v1") if path.startswith("/v1") else self.url.removesuffix("/v1") + path
        with suppress(httpx.HTTPError, OSError, ValueError, RecursionError):
            response = self._client.request("GET" if body is None else "POST", url, json=body).raise_for_status()
            if isinstance(reply := json.loads(response.text), dict):
                return reply
        return {}

    def stop(self, reason: str) -> ServerError:
        """Send nothing more. The first reason given is the one that counts."""
        with self._lock:
            self._why_stopped = self._why_stopped or f"{self.url}: {reason}."
        self._stopped.set()
        return ServerError(self._why_stopped)

    def close(self) -> None:
        self.stop("the connection is closed")
        self._client.close()

    def without_key(self, text: str) -> str:
        """Servers echo keys in part too, so every word that holds a piece of the key goes."""
        pieces = [self._key[start : start + _KEY_FRAGMENT] for start in range(len(self._key) - _KEY_FRAGMENT + 1)]
        if not any(piece in text for piece in pieces):
            return text
        return re.sub(r"\S+", lambda word: "[key]" if any(piece in word[0] for piece in pieces) else word[0], text)

    def quote(self, text: str) -> str:
        """A server's words, fit for a message."""
        text = self.without_key(text)
        if self._key:
            text = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)|\S*\*{{3}}\S*", "[key]", text)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")

    def _count_request(self) -> None:
        with self._lock:
            if not self._why_stopped and self._sent != self.spec.max_requests:
                self._sent += 1
                return
        # If it was stopped before, that reason stands.
        raise self.stop(f"the budget of {self._sent:,} requests is spent. Run it again, or raise `max_requests`")

    def _pause(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def _passing_failure(self, status: int, body: str) -> RequestError:
        """Gives the error of a request that is worth sending again, and raises any other."""
        message = body
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            error = json.loads(body)["error"]
            message = str(error["message"] if isinstance(error, dict) else error)
        said = f"HTTP {status}: {self.quote(message)}".removesuffix(": ")
        if status == 401:
            remedy = f"Check ${self.spec.key_variable}" if self._key else "Name its variable in `api_key_env`"
            raise self.stop(f"it wants a valid key (HTTP 401). {remedy}") from None
        if status == 402 or (status in (400, 403, 429) and _SPENT.search(body)):
            raise self.stop(f"the quota is spent ({said}). Add credit, and run the command again") from None
        if status in (404, 405) or status < 400:
            raise self.stop(f"it answered {said}. {_CHECK_MODEL}") from None
        failure = RequestError(f"the server answered {said}", status)
        if status >= 500 or status in (408, 409, 429):
            return failure
        # A few items may be refused for what they hold; so many alike are refused for another reason.
        self._refusals[said] += 1
        if self._refusals[said] >= _REFUSALS_IN_A_ROW:
            self.stop(f"{_REFUSALS_IN_A_ROW} times in a row, {failure}. {_CHECK_MODEL}")
        raise failure from None


def _read_key(spec: Endpoint) -> str:
    name = spec.key_variable
    key = os.environ.get(name, "").strip() if name else ""
    if name and not re.fullmatch(r"[!-~]+", key):
        problem = "holds a space or an unusual character" if key else "is not set"
        raise ServerError(f"{spec.url}: the environment variable {name} {problem}. Set it to the key; under cron too.")
    return key
