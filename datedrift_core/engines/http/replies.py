"""Read a completion. Whatever is not plainly an answer is a failure."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from datedrift_core.engines.http.client import RequestError

_UNLISTED = -9999  # OpenAI's word for "very unlikely", which is no measurement


@dataclass(frozen=True)
class Listed:
    """One of the likeliest tokens at a position."""

    text: str
    log_prob: float
    token: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool
    steps: list[tuple[str, list[Listed]]]  # each token written, and the likeliest in its place
    prompt_tokens: int | None
    fingerprint: str
    called_at: datetime


def read_reply(reply: Any, called_at: datetime) -> Reply:
    try:
        (choice,) = reply["choices"]
        message, finish = choice.get("message") or {}, choice.get("finish_reason")
        if message.get("refusal") or finish == "content_filter":
            raise RequestError("the provider refused the request")
        if reply.get("error") or choice.get("error") or finish in ("error", "abort", "insufficient_system_resource"):
            raise RequestError("the server broke off its reply")
        if reply.get("truncated"):
            raise RequestError("the server cut the prompt to fit its context. Give it a longer one")
        text = (message["content"] if message else choice["text"]) or ""
        if not isinstance(text, str):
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
