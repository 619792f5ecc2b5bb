"""The process that holds vLLM, and the only code that imports it.

vLLM reads its settings from the environment once, writes to standard output, and gives all of a GPU's memory back only
when its process ends. In a process of its own, none of that reaches the next model, a notebook's kernel or a Ray actor.
"""

import math
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from multiprocessing.connection import Connection
from typing import Any

import psutil

from datedrift_core.engines.devices import describe_device
from datedrift_core.engines.protocol import GenerateRequest, Generation, Sampling, ScoreRequest
from datedrift_core.engines.vllm.settings import FIXED
from datedrift_core.errors import InputError

_ADDED_PER_STEP = 1024  # taking requests in costs time too, so the GPU starts on the first ones meanwhile


class Worker:
    def __init__(self, arguments: dict[str, Any], length: int, invariant: bool) -> None:
        from vllm import LLM, EngineArgs
        from vllm.platforms import current_platform as platform

        if not platform.device_type:
            raise InputError("vLLM finds no GPU. `datedrift doctor` says why; or set `engine: torch`.")
        if invariant and not (platform.is_cuda_alike() and platform.has_device_capability(80)):
            raise InputError("batch invariance needs a GPU of compute capability 8.0. Set `batch_invariant: false`.")
        defaults: dict[str, Any] = {"enable_prefix_caching": True, "language_model_only": True}
        if platform.is_cpu():
            defaults |= {
                "enforce_eager": True,  # compiling takes minutes and a C++ compiler
                "kv_cache_memory_bytes": psutil.virtual_memory().total // 16,  # or vLLM takes nearly all there is
                "enable_chunked_prefill": False,  # it rewinds a seed's generator, which a CPU's cannot do
            }
        arguments = defaults | arguments | FIXED
        most = EngineArgs(**arguments).create_model_config().max_model_len
        self.engine = LLM(**{"max_model_len": min(length, most), **arguments}).llm_engine
        config = self.engine.vllm_config
        self.rows: int = config.scheduler_config.max_num_seqs
        self.salts = count()
        self.facts = {
            "device": describe_device(platform.device_type),
            "length": config.model_config.max_model_len,
            "most": most,
            "keyed_by_answer": not config.use_v2_model_runner,
        }

    def answer(
        self, requests: Sequence[Any], sampling: Sampling | None, batch_size: int
    ) -> Iterator[list[tuple[int, Any, int]]]:
        """For each of vLLM's steps, the requests that ended: position, result, and prompt tokens found in the cache."""
        from vllm.inputs import tokens_input

        if batch_size > self.rows:
            raise InputError(
                f"batch_size {batch_size} is more than the {self.rows} requests that vLLM runs at once. "
                "Raise `max_num_seqs` in `engine_options`."
            )
        # Only prompts with the same salt share the cache. What an earlier call left there would make a repeat a copy.
        salt, waiting = next(self.salts), enumerate(requests)
        while True:
            if not (batch_size and self.engine.has_unfinished_requests()):
                for number, request in islice(waiting, batch_size or _ADDED_PER_STEP):
                    prompt = tokens_input(list(request.tokens), cache_salt=f"{salt}/{number if batch_size else ''}")
                    self.engine.add_request(str(number), prompt, _parameters(request, sampling))
            if not self.engine.has_unfinished_requests():
                return
            ended = [(int(output.request_id), output) for output in self.engine.step() if output.finished]
            yield [(n, _result(out.outputs[0], requests[n], sampling), out.num_cached_tokens or 0) for n, out in ended]


def _parameters(request: ScoreRequest | GenerateRequest, sampling: Sampling | None) -> Any:
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    common = {"output_kind": RequestOutputKind.FINAL_ONLY, "ignore_eos": True}
    if isinstance(request, ScoreRequest):
        letters = list(dict.fromkeys(request.candidates))
        return SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=letters, detokenize=False, **common)
    assert sampling
    return SamplingParams(
        max_tokens=sampling.max_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        top_k=sampling.top_k,
        seed=request.stream if sampling.temperature else None,
        stop_token_ids=list(sampling.stop_tokens),
        stop=list(sampling.stop_text),
        detokenize=bool(sampling.stop_text),
        logprobs=0,  # the chosen token's own, which shows an output that is not finite
        flat_logprobs=True,
        **common,
    )


def _result(output: Any, request: Any, sampling: Sampling | None) -> list[float] | Generation:
    if output.finish_reason not in ("stop", "length"):
        raise RuntimeError(f"a request ended with the reason {output.finish_reason}")
    # The likeliest of several NaNs is the first, which would pass for an answer.
    if not math.isfinite(output.cumulative_logprob):
        raise InputError(
            "the model's output is not finite. Some models overflow in float16: set dtype to bfloat16 or float32. "
            "Otherwise its weights are damaged."
        )
    if sampling is None:
        return [output.logprobs[0][token].logprob for token in request.candidates]
    tokens = list(output.token_ids)
    return Generation(tokens[:-1] if tokens[-1] in sampling.stop_tokens else tokens, output.finish_reason == "length")


def serve(connection: Connection) -> None:
    """Reply with ("ready", facts), then to each call with any number of ("results", list) and one ("end", None)."""
    worker = None
    try:
        worker = Worker(*connection.recv())
        connection.send(("ready", worker.facts))
        while True:
            for results in worker.answer(*connection.recv()):
                if connection.poll():  # nothing is sent during a call, so the other end has closed
                    return
                if results:
                    connection.send(("results", results))
            connection.send(("end", None))
    except Exception as error:  # vLLM raises many kinds; the engine words them
        traceback.print_exc()
        with suppress(OSError):  # a closed connection is the way to say stop
            refused = isinstance(error, InputError)
            connection.send(("refused", str(error)) if refused else ("failed", f"{type(error).__name__}: {error}"))
    finally:
        if worker:
            worker.engine.model_executor.shutdown()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)  # taking vLLM's objects apart one by one would hold the GPU for seconds longer
