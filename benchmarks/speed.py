"""Time the torch engine beside lm-evaluation-harness on the same prompts, and check that both give the same results.

    python benchmarks/speed.py [--data-dir DIR] [--only arc0 arc5 mmlu5 gsm8k]

Exits 1 if the results differ. The method is in docs/performance.md.
"""

import argparse
import platform
import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from string import ascii_uppercase

import torch
from speed_harness import Harness
from speed_work import prompts, useful_flops

from datedrift_core.engines import GenerateRequest, Sampling, ScoreRequest, load_engine
from datedrift_core.errors import InputError

# Title, source, shots, and the batch sizes that the harness tries.
ROWS = {
    "arc0": ("ARC-Challenge, no shots", "arc_challenge", 0, [1, 4, 16]),
    "arc5": ("ARC-Challenge, five shots", "arc_challenge", 5, [1, 2, 4]),
    "mmlu5": ("MMLU, five shots", "mmlu", 5, [1, 2, 4]),
    "gsm8k": ("GSM8K, greedy", "gsm8k", 0, [32, 96]),
}
COLUMNS = ["Work", "Size", "lm-eval, s (batch size)", "datedrift, s", "Speed-up", "Useful GFLOP/s", "Agreement"]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, help="the benchmarks' files; without it they come from the Hub")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a dense Llama-like chat model")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--items", type=int, default=32, help="for multiple choice")
    parser.add_argument("--gsm8k-items", type=int, default=16)
    parser.add_argument("--gsm8k-dates", type=int, default=6)
    parser.add_argument("--max-tokens", type=int, default=80)
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="for the harness to try, in place of each row's own")
    parser.add_argument("--cpu-time", action="store_true", help="CPU time on one thread, for a busy machine")
    return parser.parse_args()


class Bench:
    def __init__(self, args):
        self.args = args
        self.clock = time.process_time if args.cpu_time else time.perf_counter
        self.engine = load_engine("torch", args.model, dtype="float32", device="cpu")
        self.harness = Harness(args.model, dtype="float32", device="cpu")
        self.tokenizer = self.harness.tokenizer
        self.peak = 0.0
        warm_up = [ScoreRequest(range(1, 65), [1])]
        self.harness.score(warm_up, 1)
        dict(self.engine.score(warm_up))

    def timed(self, work, *given):
        start = self.clock()
        result = work(*given)
        return self.clock() - start, result

    def measure_peak(self):
        for rows, inner, columns in [(512, 1536, 576), (1024, 1024, 1024), (2048, 2048, 2048)]:
            left, right, out = torch.randn(rows, inner), torch.randn(columns, inner).T, torch.empty(rows, columns)
            best = min(self.timed(partial(torch.mm, out=out), left, right)[0] for _ in range(4))
            self.peak = max(self.peak, 2 * rows * inner * columns / best)

    @torch.inference_mode()
    def ceiling(self):
        """FLOP/s of the blocks' own matrix products with nothing between them, which scoring cannot exceed."""
        weights = [weight for weight in self.engine.model.model.layers.parameters() if weight.ndim == 2]
        rows = self.engine.tokens
        given, out = ({size: torch.randn(rows, size) for weight in weights for size in weight.shape} for _ in range(2))

        def multiply():
            for weight in weights:
                torch.mm(given[weight.shape[1]], weight.T, out=out[weight.shape[0]])

        return 2 * rows * sum(weight.numel() for weight in weights) / min(self.timed(multiply)[0] for _ in range(3))

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def score(self, source, shots, sizes):
        letters = [self.encode(f" {letter}")[0] for letter in ascii_uppercase]
        made = prompts(self.tokenizer, source, self.args.data_dir, self.args.items, shots)
        requests = [ScoreRequest(self.encode(text), letters[:options]) for text, options in made]
        # With shots, a full run at every batch size takes minutes, so the sizes are tried on prompts of median length.
        ranked = sorted(requests, key=lambda request: len(request.tokens))
        pilot = ranked[max(0, len(ranked) - max(sizes)) // 2 :][: max(sizes)] if shots else requests
        runs = {size: self.timed(self.harness.score, pilot, size) for size in sizes}
        size = fastest(runs)
        theirs, expected = self.timed(self.harness.score, requests, size) if shots else runs[size]
        # These take seconds, so one pause of a shared machine would decide the figure.
        timings = [self.timed(lambda: dict(self.engine.score(requests))) for _ in range(3)]
        (best, _), (ours, found), _ = sorted(timings, key=lambda timing: timing[0])
        gap = max(abs(a - b) for number, row in enumerate(expected) for a, b in zip(row, found[number], strict=True))
        tokens = [request.tokens for request in requests]
        work = f"{len(tokens)} prompts of {sum(map(len, tokens)) / len(tokens):.0f} tokens"
        rate = useful_flops(self.engine.model, tokens) / best
        return work, theirs, size, ours, rate, f"within {gap:.0e}", gap <= 1e-4

    def generate(self, source, shots, sizes):
        args = self.args
        made = prompts(self.tokenizer, source, args.data_dir, args.gsm8k_items, shots, args.gsm8k_dates)
        texts = [text for text, _ in made]
        runs = {size: self.timed(self.harness.write, texts, args.max_tokens, size) for size in sizes}
        size = fastest(runs)
        theirs, expected = runs[size]
        requests = [GenerateRequest(self.encode(text)) for text in texts]
        sampling = Sampling(args.max_tokens, (self.tokenizer.eos_token_id,))
        ours, found = self.timed(lambda: dict(self.engine.generate(requests, sampling)))
        same = sum(found[number].tokens == expected[tuple(r.tokens)] for number, r in enumerate(requests))
        mean = sum(len(answer.tokens) for answer in found.values()) / len(found)
        work = f"{len(texts)} answers of {mean:.0f} tokens (limit {args.max_tokens})"
        return work, theirs, size, ours, None, f"{same} of {len(texts)} identical", same == len(texts)


def fastest(runs):
    seconds = {size: took for size, (took, _) in runs.items()}
    print("  lm-eval tried", ", ".join(f"{size}: {took:.1f} s" for size, took in seconds.items()), file=sys.stderr)
    return min(seconds, key=seconds.get)


def main():
    args = arguments()
    if args.cpu_time:
        torch.set_num_threads(1)
    bench = Bench(args)
    results = {}
    for name in args.only:
        title, source, shots, sizes = ROWS[name]
        print(title, file=sys.stderr)
        bench.measure_peak()
        run = bench.generate if name == "gsm8k" else bench.score
        results[title] = run(source, shots, args.batch_sizes or sizes)
    bench.measure_peak()
    table = [COLUMNS, ["---"] * len(COLUMNS)]
    for title, (work, theirs, size, ours, flops, agreement, _) in results.items():
        rate = f"{flops / 1e9:.0f} ({flops / bench.peak:.0%} of peak)" if flops else ""
        table.append([title, work, f"{theirs:.1f} ({size})", f"{ours:.1f}", f"{theirs / ours:.2f}×", rate, agreement])
    print("\n".join(f"| {' | '.join(row)} |" for row in table))
    print(
        f"\n{args.model}, float32, {platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), "
        f"threads: {torch.get_num_threads()}, {'CPU' if args.cpu_time else 'wall'} time, "
        f"matrix-product peak {bench.peak / 1e9:.0f} GFLOP/s, "
        f"of which the model's own products alone reach {bench.ceiling() / bench.peak:.0%}; "
        + ", ".join(f"{package} {version(package)}" for package in ("torch", "transformers", "lm_eval"))
    )
    return 0 if all(result[-1] for result in results.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
