"""The fast path over prompts: each node of their prefix tree once, in one row with no padding."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from datedrift_core.engines.pytorch import llama
from datedrift_core.engines.pytorch.attention import Layer, attend, causal_mask, forward
from datedrift_core.engines.pytorch.tree import Branch

# Architectures whose tokens meet in attention alone, and which tell the attention function all that their masks hold.
# Each is tested against a plain forward pass; any other takes the plain path.
PACKABLE = frozenset(
    {"gemma3", "gemma3_text", "gpt2", "gpt_oss", "granite", "granitemoe", "llama", "mistral", "phi3"}
    | {"qwen2", "qwen3", "qwen3_moe", "smollm3"}
)

CPU_QUERIES = 128  # a masked score costs a CPU as much as a visible one, so a long prompt attends in slices

# Gets a branch's place in its batch, a layer's number, and the prompt's keys and values as (2, head, token, width).
Keeper = Callable[[int, int, Tensor], None]


class Walker:
    """Follows one `tree.walk`, batch by batch, holding the keys and values of the latest prompt."""

    def __init__(self, model: Any, longest: int) -> None:
        self.model = model
        self.longest = longest
        self.paths: dict[int, Tensor] = {}
        self.last_layer = model.config.get_text_config().num_hidden_layers - 1
        self.queries = CPU_QUERIES if model.device.type == "cpu" else longest
        self.tail = [] if llama.fits(model) else _tail(model, self.last_layer)

    @torch.inference_mode()
    def logits(self, batch: Sequence[Branch], keep: Keeper | None = None) -> Tensor:
        """The logits after each token that is read, branch after branch."""
        device = self.model.device
        tokens = torch.tensor([[token for _, prompt, start, _ in batch for token in prompt[start:]]], device=device)
        positions = torch.cat([torch.arange(start, len(prompt)) for _, prompt, start, _ in batch]).to(device)
        ends = list(accumulate(len(prompt) - start for _, prompt, start, _ in batch))
        masks: dict[tuple[int, int, int | None], Tensor] = {}
        outputs: dict[torch.Size, Tensor] = {}  # each layer has used its output before the next one writes

        def attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            if layer.number not in self.paths:
                self.paths[layer.number] = key.new_empty(2, key.shape[1], self.longest, key.shape[3])
            if query.shape not in outputs:
                outputs[query.shape] = query.new_zeros(query.transpose(1, 2).shape)
            path, output = self.paths[layer.number], outputs[query.shape]
            for place, ((_, prompt, start, reads), end) in enumerate(zip(batch, ends, strict=True)):
                length = len(prompt)
                begin = end - (length - start)
                path[:1, :, start:length] = key[:, :, begin:end]
                path[1:, :, start:length] = value[:, :, begin:end]
                if keep:
                    keep(place, layer.number, path[:, :, :length])
                if layer.number == self.last_layer:
                    begin = end - reads
                for first in range(begin, end, self.queries):
                    last = min(first + self.queries, end)
                    known = length - (end - last)
                    shape = (last - first, known, layer.window)
                    if shape not in masks:
                        asking = positions[first:last].repeat(1, 1, query.shape[1] // key.shape[1])
                        masks[shape] = causal_mask(asking, known, layer.window, query.dtype)
                    seen = attend(
                        layer, query[:, :, first:last], path[:1, :, :known], path[1:, :, :known], masks[shape]
                    )
                    output[:, first:last] = seen.transpose(1, 2)
            return output

        places = [place for branch, end in zip(batch, ends, strict=True) for place in range(end - branch.reads, end)]
        read = torch.tensor(places, device=device)
        with ExitStack() as stack:
            for module in self.tail:
                stack.enter_context(_only_at(module, read, ends[-1]))
            return forward(self.model, attention, tokens, positions[None], read)[0]


def _tail(model: Any, last_layer: int) -> list[Any]:
    """The parts of the last block that come after its attention: no other token depends on them."""
    names = tuple(f".{last_layer}.{part}" for part in ("self_attn.o_proj", "mlp", "block_sparse_moe"))
    return [module for name, module in model.named_modules() if name.endswith(names)]


@contextmanager
def _only_at(module: Any, read: Tensor, length: int) -> Iterator[None]:
    """Have a module that treats each token alone compute the tokens `read`, and give zeros for the others."""

    def spread(_module: Any, _inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return spread(_module, _inputs, output[0]), *output[1:]
        whole = output.new_zeros(1, length, output.shape[-1])
        whole[:, read] = output
        return whole

    with module.register_forward_pre_hook(lambda _, inputs: inputs[0][:, read]), module.register_forward_hook(spread):
        yield
