"""Time the torch engine beside a baseline on the same prompts, and check that both give the same results.

    python benchmarks/speed.py [--data-dir DIR] [--only arc0 arc5 mmlu5 gsm8k large-arc large-gsm8k]

The baseline is lm-evaluation-harness or, in the rows of the large model, the same engine with torch's own matrix
products. Exits 1 if the results differ by more than rounding. The method is in docs/performance.md.
"""

import argparse
import gc
import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from string import ascii_uppercase
from unittest import mock

import torch
from speed_work import prompts, useful_flops
from transformers import AutoModelForCausalLM, AutoTokenizer

from datedrift_core.engines import GenerateRequest, Sampling, ScoreRequest, load_engine
from datedrift_core.engines.pytorch import products
from datedrift_core.engines.pytorch.tree import shared_length
from datedrift_core.errors import InputError

TOLERANCE = 1e-4
WARM_UP = [ScoreRequest(range(1, 65), [1])]
COLUMNS = ["Work", "Size", "Baseline", "Its s", "datedrift, s", "Speed-up", "Target", "Useful GFLOP/s", "Agreement"]


@dataclass(frozen=True)
class Work:
    title: str
    source: str
    shots: int = 0
    batch_sizes: tuple[int, ...] = ()  # for the harness to try; with none, the large model meets plain products
    target: float | None = None


WORK = {
    "arc0": Work("ARC-Challenge, no shots", "arc_challenge", 0, (1, 4, 16)),
    "arc5": Work("ARC-Challenge, five shots", "arc_challenge", 5, (1, 2, 4)),
    "mmlu5": Work("MMLU, five shots", "mmlu", 5, (1, 2, 4)),
    "gsm8k": Work("GSM8K, greedy", "gsm8k", 0, (24, 32, 48), target=5),
    "large-arc": Work("ARC-Challenge, large model", "arc_challenge", target=1),
    "large-gsm8k": Work("GSM8K, greedy, large model", "gsm8k", target=1.8),
}


@dataclass(frozen=True)
class Measurement:
    size: str
    baseline: str
    their_seconds: float
    our_seconds: float
    agreement: str
    agrees: bool
    flops: float | None = None  # useful ones, a second


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, help="the benchmarks' files; without it they come from the Hub")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a dense Llama-like chat model")
    parser.add_argument("--large-model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="another; loaded twice")
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--items", type=int, default=32, help="for multiple choice")
    parser.add_argument("--gsm8k-items", type=int, default=16)
    parser.add_argument("--gsm8k-dates", type=int, default=24)
    parser.add_argument("--large-rows", type=int, default=12, help="the large model's GSM8K items, on one date")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="for the harness to try, in place of each row's own")
    parser.add_argument("--cpu-time", action="store_true", help="CPU time on one thread, for a busy machine")
    return parser.parse_args()


class Bench:
    """One row of the table."""

    def __init__(self, work, args):
        self.work = work
        self.args = args
        self.clock = time.process_time if args.cpu_time else time.perf_counter
        self.model = args.model if work.batch_sizes else args.large_model
        self.sizes = args.batch_sizes or work.batch_sizes
        # A small model is quick, so one pause of a shared machine would decide the figure.
        self.repeats = 3 if work.batch_sizes else 1
        self.tokenizer = AutoTokenizer.from_pretrained(self.model)

    def timed(self, function, *given):
        start = self.clock()
        result = function(*given)
        return self.clock() - start, result

    def on_engine(self, function, repeats=1):
        """The median time of `function(engine)`, its results in order, and the engine's model."""
        times = []
        for _ in range(repeats):
            gc.collect()  # two copies of the large model may not fit
            # A used engine would have the answers as drafts.
            engine = load_engine("torch", self.model, dtype="float32", device="cpu")
            dict(engine.score(WARM_UP))
            seconds, found = self.timed(dict, function(engine))  # the engine works as its results are read
            times.append(seconds)
        print("  the engine took", ", ".join(f"{seconds:.1f} s" for seconds in times), file=sys.stderr)
        return statistics.median(times), [found[number] for number in sorted(found)], engine.model

    def on_plain_products(self, function):
        with mock.patch.object(products, "SMALLEST", {}):
            return self.on_engine(function)[:2]

    def harness(self):
        from speed_harness import Harness

        harness = Harness(self.model, dtype="float32", device="cpu")
        harness.score(WARM_UP, 1)
        return harness

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def score(self):
        letters = [self.encode(f" {letter}")[0] for letter in ascii_uppercase]
        made = prompts(self.tokenizer, self.work.source, self.args.data_dir, self.args.items, self.work.shots)
        requests = [ScoreRequest(self.encode(text), letters[:options]) for text, options in made]
        if self.work.batch_sizes:
            baseline, theirs, expected = self.score_on_harness(requests)
        else:
            baseline = "plain products"
            theirs, expected = self.on_plain_products(lambda engine: engine.score(requests))
        ours, found, model = self.on_engine(lambda engine: engine.score(requests), self.repeats)
        gap = max(abs(a - b) for pair in zip(expected, found, strict=True) for a, b in zip(*pair, strict=True))
        tokens = [request.tokens for request in requests]
        size = f"{len(tokens)} prompts of {statistics.mean(map(len, tokens)):.0f} tokens"
        flops = useful_flops(model, tokens) / ours
        return Measurement(size, baseline, theirs, ours, f"within {gap:.0e}", gap <= TOLERANCE, flops)

    def score_on_harness(self, requests):
        harness = self.harness()
        pilot = requests
        if self.work.shots:  # a full run at every batch size takes minutes, so prompts of median length choose it
            ranked = sorted(requests, key=lambda request: len(request.tokens))
            pilot = ranked[max(0, len(ranked) - max(self.sizes)) // 2 :][: max(self.sizes)]
        runs = {size: self.timed(harness.score, pilot, size) for size in self.sizes}
        size = fastest(runs)
        seconds, scores = self.timed(harness.score, requests, size) if self.work.shots else runs[size]
        return f"lm-eval, batches of {size}", seconds, scores

    def generate(self):
        args = self.args
        items, dates = (args.gsm8k_items, args.gsm8k_dates) if self.work.batch_sizes else (args.large_rows, 1)
        texts = [text for text, _ in prompts(self.tokenizer, self.work.source, args.data_dir, items, 0, dates)]
        requests = [GenerateRequest(self.encode(text), series=number % items) for number, text in enumerate(texts)]
        sampling = Sampling(args.max_tokens, (self.tokenizer.eos_token_id,))
        if self.work.batch_sizes:
            baseline, theirs, by_prompt = self.generate_on_harness(texts)
            expected = [by_prompt[tuple(request.tokens)] for request in requests]
        else:
            baseline = "plain products"
            theirs, answers = self.on_plain_products(lambda engine: engine.generate(requests, sampling))
            expected = [answer.tokens for answer in answers]
        ours, found = self.on_engine(lambda engine: engine.generate(requests, sampling), self.repeats)[:2]
        gaps = [
            self.gap_at_parting(request.tokens, answer.tokens, tokens)
            for request, answer, tokens in zip(requests, found, expected, strict=True)
            if answer.tokens != tokens
        ]
        agreement = f"{len(texts) - len(gaps)} of {len(texts)} identical"
        if gaps:
            agreement += f"; the rest first differ at a margin of at most {max(gaps):.0e}"
        mean = statistics.mean(len(answer.tokens) for answer in found)
        size = f"{len(texts)} answers of {mean:.0f} tokens (limit {args.max_tokens})"
        return Measurement(size, baseline, theirs, ours, agreement, all(gap <= TOLERANCE for gap in gaps))

    @torch.inference_mode()
    def gap_at_parting(self, prompt, ours, theirs):
        """How far apart in log-probability the first differing tokens of two answers are, by a pass in float64."""
        end = self.tokenizer.eos_token_id
        ours = [*ours, end]
        theirs = [*theirs, end]
        place = shared_length(ours, theirs)
        gc.collect()  # the large model takes 14 GB
        model = AutoModelForCausalLM.from_pretrained(self.model, dtype=torch.float64)
        logits = model(torch.tensor([[*prompt, *ours[:place]]])).logits[0, -1]
        our, their = logits[[ours[place], theirs[place]]].tolist()
        print(f"  at token {place}, float64 puts the engine's choice {our - their:+.1e} ahead", file=sys.stderr)
        return abs(our - their)

    def generate_on_harness(self, texts):
        harness = self.harness()
        runs = {size: self.timed(harness.write, texts, self.args.max_tokens, size) for size in self.sizes}
        size = fastest(runs)
        return f"lm-eval, batches of {size}", *runs[size]

    def peak_flops(self):
        rates = []
        for rows, inner, columns in [(512, 1536, 576), (1024, 1024, 1024), (2048, 2048, 2048)]:
            multiply = partial(torch.mm, torch.randn(rows, inner), torch.randn(columns, inner).T)
            multiply = partial(multiply, out=torch.empty(rows, columns))
            rates.append(2 * rows * inner * columns / min(self.timed(multiply)[0] for _ in range(4)))
        return max(rates)


def fastest(runs):
    seconds = {size: took for size, (took, _) in runs.items()}
    print("  lm-eval tried", ", ".join(f"{size}: {took:.1f} s" for size, took in seconds.items()), file=sys.stderr)
    return min(seconds, key=seconds.get)


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    args = arguments()
    if args.cpu_time:
        torch.set_num_threads(1)
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    agree = True
    peak = 0.0
    for work in map(WORK.get, args.only):
        bench = Bench(work, args)
        found = bench.generate() if work.source == "gsm8k" else bench.score()
        peak = max(peak, bench.peak_flops())
        agree &= found.agrees
        times = [f"{found.their_seconds:.1f}", f"{found.our_seconds:.1f}"]
        ratios = [f"{found.their_seconds / found.our_seconds:.2f}×", f"{work.target:g}×" if work.target else ""]
        flops = f"{found.flops / 1e9:.0f}" if found.flops else ""
        print_row([work.title, found.size, found.baseline, *times, *ratios, flops, found.agreement])
    print(
        f"\n{args.model} and {args.large_model}, float32, {torch.backends.cpu.get_cpu_capability()}, "
        f"threads: {torch.get_num_threads()}, {'CPU' if args.cpu_time else 'wall'} time, "
        f"matrix-product peak {peak / 1e9:.0f} GFLOP/s; "
        + ", ".join(f"{package} {version(package)}" for package in ("torch", "transformers", "lm_eval"))
    )
    return 0 if agree else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
