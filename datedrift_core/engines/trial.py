"""Try an engine on a few prompts, against transformers' forward pass over each prompt alone."""

from contextlib import closing
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from datedrift_core.engines import GenerateRequest, Sampling, ScoreRequest, load_engine, resolve_device
from datedrift_core.engines.pytorch.weights import load_model

# In log-probability. bfloat16 stores a logit of 20 in steps of 0.125, and two sound implementations differ by a few.
TOLERANCE = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.5}
_QUESTIONS = [f"Question: What is {n} + 7?\nA. {n + 7}\nB. {n * 7}\nC. {n}\nD. 7\nAnswer:" for n in range(2, 400, 57)]
# They share their examples, as a day's prompts do, so the sharing is tried too.
_PROMPTS = [" A\n\n".join([*_QUESTIONS[:3], question]) for question in _QUESTIONS[3:]]


def try_engine(arguments: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    """`arguments` are those of `load_engine`. The engine is closed before the reference loads, so both need not fit."""
    prompts = tokenizer(_PROMPTS)["input_ids"]
    letters = [tokenizer.encode(f"Answer: {letter}", add_special_tokens=False)[-1] for letter in "ABCD"]
    requests = [ScoreRequest(prompt, letters) for prompt in prompts]
    with closing(load_engine(**arguments)) as engine:
        scores = dict(engine.score(requests))
        alone = dict(engine.score(requests, 1)) if arguments["batch_invariant"] else None
        answers = dict(engine.generate([GenerateRequest(prompt) for prompt in prompts], Sampling(8, ())))
    source = {name: arguments[name] for name in ("revision", "dtype", "trust_remote_code")}
    model = load_model(arguments["model"], device=resolve_device(arguments["device"]), **source).requires_grad_(False)
    score_gaps, greedy_gaps = [], []
    for number, prompt in enumerate(prompts):
        written = list(answers[number].tokens)
        logits = model(torch.tensor([prompt + written[:-1]], device=model.device), use_cache=False).logits
        expected = logits[0, len(prompt) - 1 :].float().log_softmax(-1).cpu()
        score_gaps.append(expected[0, letters] - torch.tensor(scores[number]))
        greedy_gaps.append(expected.amax(-1) - expected[range(len(written)), written])  # a near tie may go either way
    return {
        "device": engine.device,
        "tolerance": TOLERANCE[arguments["dtype"]],
        "score_gap": _largest(score_gaps),
        "greedy_gap": _largest(greedy_gaps),
        "batch_gap": _largest([torch.tensor(scores[n]) - torch.tensor(alone[n]) for n in scores]) if alone else None,
    }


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


def _largest(gaps: list[torch.Tensor]) -> float:
    return float(torch.cat(gaps).abs().nan_to_num(torch.finfo().max).max())
