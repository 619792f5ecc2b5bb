"""Replay screening against finished full runs, with the code that sweeps use: what would it have cost, and missed?

python benchmarks/screening.py RUN...     a row for each model and task; several series of one are pooled
python benchmarks/screening.py --simulate how often the bound on missed flips holds, on simulated logits
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from datedrift_core.analysis.screening import missed_bound, screening_summary
from datedrift_core.columns import CALENDAR_TASK, FACTORS
from datedrift_core.store import load_run
from datedrift_core.sweep.screening import FAR_AUDIT, FEWEST_DAYS, Grid, replay, seed_of

SERIES = ["model", "task", *FACTORS]


def screened(cells):
    """One full series as screening would have stored it, with the `true_prediction` and `true_score` beside it."""
    (item, items), (day, days) = (pd.factorize(cells[name].astype(str), sort=True) for name in ("item", "date"))
    answers, letters = pd.factorize(cells["prediction"], sort=True)
    full = Grid.empty(len(items), len(days))
    full.answers[item, day], full.margins[item, day] = answers, cells["margin"]
    grid, inclusion = replay(full, list(items), list(days), seed_of(cells.iloc[0]), cells["dtype"].iloc[0])
    measured = grid.known[item, day]
    prediction = cells["prediction"].where(measured, np.asarray(letters)[grid.usual()[item]])
    return cells.assign(
        true_prediction=cells["prediction"],
        true_score=cells["score"],
        prediction=prediction,
        score=(prediction == cells["answer"]).astype(float),
        measured=measured,
        inclusion=inclusion[item, day],
        **{name: cells[name].where(measured) for name in ("confidence", "letter_mass", "log_odds", "margin")},
    )


def replayable(path):
    """The run's series, on the days that have every item's margin."""
    cells = load_run(path).cells
    if not cells["measured"].all():
        sys.exit(f"{path} has inferred cells. Complete it with `screen: false` first.")
    cells = cells[(cells["task"] != CALENDAR_TASK) & ~cells["date_via"].isin(["none", "tool"])]
    for (model, task, *_), series in cells[cells["confidence"].notna()].groupby(SERIES, observed=True):
        whole = series[series.groupby("date", observed=True)["margin"].transform("count") == series["item"].nunique()]
        days, planned = whole["date"].nunique(), series["date"].nunique()
        if days < planned:
            print(f"{path}: {planned - days} day(s) of {model} on {task} lack margins or items.", file=sys.stderr)
        if days >= FEWEST_DAYS:
            yield whole


def row(series):
    cells = pd.concat(series)
    by_item = (each.groupby("item", observed=True)["true_prediction"] for each in series)
    flips = pd.concat(each.obj.ne(each.transform(lambda answers: answers.mode()[0])) for each in by_item)
    found = (flips & cells["measured"]).sum()
    error = (cells["score"] - cells["true_score"]).groupby([cells[name] for name in (*SERIES, "date")], observed=True)
    bound = screening_summary(cells)["missed_at_most"].sum()
    grid = f"{cells['item'].nunique():,} × {cells['date'].nunique()}" + f" × {len(series)}" * (len(series) > 1)
    return [
        cells["model"].iloc[0],
        cells["task"].iloc[0],
        grid,
        f"{cells['measured'].mean():.1%}",
        f"{found:,} of {flips.sum():,}" + (f" ({found / flips.sum():.1%})" if flips.any() else ""),
        f"{error.sum().abs().max():.0f}",
        f"{(cells['prediction'] != cells['true_prediction']).sum():,}",
        f"{bound:,}",
    ]


def real(paths):
    yield ["Model", "Task", "Items × days", "Computed", "Flips found", "Worst day, items off", "Missed", "95% bound"]
    for path in paths:
        pooled = {}
        for series in replayable(path):
            pooled.setdefault(tuple(series[["model", "task"]].iloc[0]), []).append(screened(series))
        if not pooled:
            sys.exit(f"{path} has no multiple-choice series with margins on {FEWEST_DAYS} whole days.")
        yield from map(row, pooled.values())


def simulated(repeats):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from screen_cases import flips_of, names, simulate_grid

    yield ["Items × days", "Random answers", "Computed", "Flips found", "Median missed", "Median bound", "Bound holds"]
    rng = np.random.default_rng(0)
    for items, days, freaks in [(100, 366, 0), (500, 30, 0), (100, 366, 0.005), (500, 30, 0.005), (500, 30, 0.02)]:
        figures = []
        for seed in range(repeats):
            full = simulate_grid(rng, items, days, freaks=freaks)
            grid, inclusion = replay(full, *names(items, days), seed)
            flips = flips_of(full.answers)
            missed = (~grid.known & (full.answers != grid.usual()[:, None])).sum()
            bound = missed_bound(int((flips & grid.known & (inclusion < 1)).sum()), FAR_AUDIT)
            figures.append((grid.known.mean(), (flips & grid.known).sum(), flips.sum(), missed, bound))
        share, found, flips, missed, bound = np.array(figures).T
        shares = f"{freaks:.1%}", f"{share.mean():.1%}", f"{found.sum() / flips.sum():.1%}"
        medians = f"{np.median(missed):.0f}", f"{np.median(bound):.0f}"
        yield [f"{items} × {days}", *shares, *medians, f"{np.mean(missed <= bound):.1%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="RUN")
    parser.add_argument("--simulate", type=int, nargs="?", const=100, metavar="GRIDS")
    arguments = parser.parse_args()
    if bool(arguments.runs) == bool(arguments.simulate):
        parser.error("give run folders, or --simulate")
    for number, cells in enumerate(simulated(arguments.simulate) if arguments.simulate else real(arguments.runs)):
        print("| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|") * (number == 0))


if __name__ == "__main__":
    main()
