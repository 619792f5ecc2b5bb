"""A Python function of chat messages as an engine."""

from collections.abc import Callable, Iterator, Sequence

from datedrift_core.engines.protocol import ChatRequest, Reply, RequestError, Sampling
from datedrift_core.errors import InputError
from datedrift_core.tasks.user_code import UserCodeError, user_code


class FunctionEngine:
    device = "function"

    def __init__(self, reply: Callable[[list[dict[str, str]]], str]) -> None:
        self._reply = reply

    def generate(
        self, requests: Sequence[ChatRequest], sampling: Sampling, batch_size: int = 0
    ) -> Iterator[tuple[int, Reply | RequestError]]:
        for number, request in enumerate(requests):
            try:
                with user_code("`reply`"):
                    if not isinstance(text := self._reply(request.messages), str):
                        raise InputError(f"it gave {text!r:.80}, and must give the text of the reply")
            except UserCodeError as error:
                yield number, RequestError(str(error))
            else:
                yield number, Reply(text.encode(errors="replace").decode())

    def close(self) -> None:
        pass
