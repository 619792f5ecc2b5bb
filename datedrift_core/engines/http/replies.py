"""A reply in text. One that the model finished is an answer, even if empty; any other is a failure."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

_UNLISTED = -9999  # OpenAI's word for "very unlikely", which is no measurement


class RequestError(Exception):
    """One request has no usable answer. The others may have."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class ChatRequest:
    messages: list[dict[str, str]]
    stream: int = 0
    logprobs: bool = False


@dataclass(frozen=True)
class Listed:
    """One of the likeliest tokens at a position."""

    text: str
    log_prob: float
    token: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    steps: list[tuple[str, list[Listed]]] = field(default_factory=list)  # each token, and the likeliest in its place
    prompt_tokens: int | None = None
    fingerprint: str = ""
    called_at: datetime | None = None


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
