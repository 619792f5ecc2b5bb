"""Try an engine on a few prompts, against transformers' forward pass over each prompt alone."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from datedrift_core.engines import GenerateRequest, Sampling, ScoreRequest, load_engine, resolve_device
from datedrift_core.engines.pytorch.weights import load_model
from datedrift_core.tasks.sources import load_items

# In log-probability. bfloat16 stores a logit of 20 in steps of 0.125, and two sound implementations differ by a few.
TOLERANCE = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.5}
_EXAMPLES, _QUESTIONS, _STEPS = 4, 4, 8


@dataclass(frozen=True)
class Trial:
    device: str
    tolerance: float
    score_gap: float  # the most by which a letter's log-probability differs
    greedy_gap: float  # the most by which a generated token falls short of the likeliest; a near tie may go either way
    batch_gap: float | None  # the same prompts together and alone, where the engine promises no difference

    @property
    def agrees(self) -> bool:
        return self.score_gap <= self.tolerance and self.greedy_gap <= self.tolerance and not self.batch_gap


def try_engine(arguments: dict[str, Any], tokenizer: Any) -> Trial:
    """`arguments` are those of `load_engine`. The engine is closed before the reference loads, so both need not fit."""
    prompts = tokenizer(_prompts())["input_ids"]
    letters = [tokenizer.encode(f"Answer: {letter}", add_special_tokens=False)[-1] for letter in "ABCD"]
    requests = [ScoreRequest(prompt, letters) for prompt in prompts]
    with closing(load_engine(**arguments)) as engine:
        scores = dict(engine.score(requests))
        alone = dict(engine.score(requests, 1)) if arguments["batch_invariant"] else None
        answers = dict(engine.generate([GenerateRequest(prompt) for prompt in prompts], Sampling(_STEPS, ())))
    source = {name: arguments[name] for name in ("revision", "dtype", "trust_remote_code")}
    model = load_model(arguments["model"], device=resolve_device(arguments["device"]), **source)
    score_gaps, greedy_gaps = [], []
    for number, prompt in enumerate(prompts):
        written = list(answers[number].tokens)
        expected = _log_probs(model, [*prompt, *written[:-1]])[len(prompt) - 1 :]
        score_gaps.append(expected[0, letters] - torch.tensor(scores[number]))
        greedy_gaps.append(expected.amax(-1) - expected[range(len(written)), written])
    batch_gap = _largest([torch.tensor(scores[n]) - torch.tensor(alone[n]) for n in scores]) if alone else None
    return Trial(engine.device, TOLERANCE[arguments["dtype"]], _largest(score_gaps), _largest(greedy_gaps), batch_gap)


def save_random_model(folder: Path) -> None:
    """A small Llama that needs no download. Its weights are large enough that a wrong mask or position shows."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(alphabet),
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=8,  # so that up to eight GPUs can share it
        num_key_value_heads=2,
        head_dim=64,
        initializer_range=0.1,
    )
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        transformers.LlamaForCausalLM(config).save_pretrained(folder)


def _prompts() -> list[str]:
    """They share their examples, as a day's prompts do, so the sharing is tried too."""
    asked = []
    items = load_items("starter").items[: _EXAMPLES + _QUESTIONS]
    for item in items:
        options = [f"{letter}. {option}" for letter, option in zip("ABCD", item.options, strict=False)]
        asked.append("\n".join([f"Question: {item.question}", *options, "Answer:"]))
    examples = "".join(f"{asked[n]} {'ABCD'[int(items[n].answer)]}\n\n" for n in range(_EXAMPLES))
    return [examples + question for question in asked[_EXAMPLES:]]


@torch.inference_mode()
def _log_probs(model: Any, tokens: Sequence[int]) -> torch.Tensor:
    logits: torch.Tensor = model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
    return logits.float().log_softmax(-1).cpu()


def _largest(gaps: list[torch.Tensor]) -> float:
    return float(torch.cat(gaps).abs().nan_to_num(torch.finfo().max).max())
