"""Time the whole command for a screened year, beside lm-evaluation-harness on the same prompts.

    python benchmarks/year.py [--data-dir DIR] [--shots 0 5]

datedrift's time is that of `datedrift sweep`, from its start to its end. The harness would take hours, so it is timed
already loaded, on each item once, spread over a few days; its year is 366 times that. Exits 1 if an answer differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import ascii_uppercase

import numpy as np
from speed_harness import Harness

import datedrift_core as dd
from datedrift_core.engines import ScoreRequest

COLUMNS = [
    "Shots",
    "Cells computed",
    "datedrift, s",
    "lm-eval, s a day",
    "Its year, estimated s",
    "Speed-up",
    "Agreement",
]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, help="the benchmarks' files; without it they come from the Hub")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--shots", type=int, nargs="+", default=[0, 5])
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--timed-days", type=int, default=3, help="over which the harness's items are spread")
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    return parser.parse_args()


def command(name, study, folder, *flags):
    (folder / "study.yaml").write_text(json.dumps(study))
    line = [sys.executable, "-m", "datedrift_core", name, folder / "study.yaml", *flags]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(work, *given):
    start = time.perf_counter()
    result = work(*given)
    return time.perf_counter() - start, result


def row(args, harness, shots, folder):
    folder.mkdir(parents=True)
    study = {
        "models": [{"id": args.model, "dtype": "float32", "device": "cpu", "engine": "torch"}],
        "tasks": [{"source": "arc_challenge", "limit": args.items}],
        "dates": {"from": "2024-01-01", "to": "2024-12-31"},
        "factors": {"shots": [shots]},
        "screen": True,
        "keep_text": False,
        "data_dir": args.data_dir and str(args.data_dir.resolve()),
    }
    ours, _ = timed(command, "sweep", study, folder, "--out", folder / "run")
    cells = dd.load_run(folder / "run").cells.set_index(["date", "item"])
    # Days with inferred answers, so that the comparison checks the screening too.
    screened = cells[~cells["measured"]].index.unique("date")
    days = [str(day) for day in np.random.default_rng(0).choice(screened, args.timed_days, replace=False)]
    prompts = [json.loads(line) for line in command("prompts", {**study, "dates": days}, folder).splitlines()]
    prompts = [prompts[number % len(days) * args.items + number] for number in range(args.items)]
    asked = cells.loc[[(prompt["date"], prompt["item"]) for prompt in prompts]]
    letters = [harness.tok_encode(f" {letter}")[0] for letter in ascii_uppercase]
    requests = [
        ScoreRequest(harness.tok_encode(prompt["prompt"], add_special_tokens=False), letters[:options])
        for prompt, options in zip(prompts, asked["n_options"], strict=True)
    ]
    sizes = [1, 2] if shots else [1, 4, 16]
    trial = sorted(requests, key=lambda request: len(request.tokens))[len(requests) // 2 :][: sizes[-1]]
    size = min(sizes, key=lambda size: timed(harness.score, trial, size)[0])
    theirs, scores = timed(harness.score, requests, size)
    same = sum(ascii_uppercase[np.argmax(each)] == ours for each, ours in zip(scores, asked["prediction"], strict=True))
    year = theirs * len(cells.index.unique("date"))
    figures = [f"{cells['measured'].mean():.1%}", f"{ours:,.0f}", f"{theirs:.1f}", f"{year:,.0f}"]
    return [str(shots), *figures, f"{year / ours:.0f}×", f"{same} of {len(asked)} answers"], same == len(asked)


def main():
    args = arguments()
    harness = Harness(args.model, dtype="float32", device="cpu")
    harness.score([ScoreRequest(range(1, 65), [1])], 1)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    agreed = []
    with tempfile.TemporaryDirectory() as scratch:
        for shots in args.shots:
            figures, same = row(args, harness, shots, (args.out or Path(scratch)) / f"{shots}-shots")
            print(f"| {' | '.join(figures)} |", flush=True)
            agreed.append(same)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
