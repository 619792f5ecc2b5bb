"""A run beside the paper. No sentence holds figures of both: each names either this run or the paper."""

from typing import Any

import pandas as pd

from datedrift_core.analysis.date_effect.text import FEW, NO_DAYS, compared, name, names
from datedrift_core.analysis.paper.comparison import PAPER_DAYS, paper_task
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.phrases import count, listing
from datedrift_core.analysis.variance.blocks import factor_name
from datedrift_core.analysis.variance.effects import FEW_CHANGES
from datedrift_core.tasks.benchmarks import BENCHMARKS, canonical_name

_HOW = "`datedrift run paper/multiple-choice --dry-run` sizes the paper's own study."


def overlap(cells: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    tasks = sorted(map(str, cells["task"].unique()))
    shared, others = ([task for task in tasks if bool(paper_task(task)) == wanted] for wanted in (True, False))
    if not shared:
        return [f"The paper has none of this run's tasks ({listing(others)}), so no range has a counterpart. {_HOW}"]
    sentences = [f"Going by their names, the paper has these tasks too: {listing(shared, most=10)}."]
    if others:
        sentences.append(f"It lacks {listing(others)}.")
    if (differences["differs_from_the_paper"] != "none known").any():
        sentences.append("This run departs from the paper's protocol, so it can neither confirm nor refute a figure.")
    return [" ".join(sentences)]


def ranges(beside: pd.DataFrame) -> list[str]:
    """A paragraph for each task, the widest first; with many models, of the widest."""
    if beside.empty:
        return [NO_DAYS]
    shared = beside[beside["paper_median"].notna() & (beside["metric"] != "chrF")]
    tasks = shared.sort_values("range", ascending=False, kind="stable").groupby("task", sort=False)
    paragraphs = []
    for _, rows in tasks:
        shown = list(rows[: FEW if len(rows) <= FEW else 1].itertuples())
        first = shown[0]
        here = "; ".join(f"{row.range:.2f} points for {row.model} ({_size(row.items, row.days)})" for row in shown)
        widest = f"the widest of {len(rows)} ranges" if len(rows) > FEW else "the range"
        same = [f"{row.paper_same_model:.2f} for {row.model}" for row in shown if pd.notna(row.paper_same_model)]
        paragraphs.append(
            f"In this run, {widest} of {first.metric} on {first.task} is {here}. The paper reports "
            f"{first.paper_lowest:.2f} to {first.paper_highest:.2f} points for its nine models over {PAPER_DAYS} days"
            f"{', with ' + listing(same) if same else ''}."
        )
    return paragraphs or ["No range here has a counterpart in the paper, whose own ranges are at the end of this page."]


def forecast(rows: pd.DataFrame, spread: pd.DataFrame) -> list[str]:
    """For the series that were measured most: the fewest items, the run's own, and the whole benchmark or the most."""
    rows, sentences = rows[rows["metric"] != "chrF"], []
    own = rows[rows["items"] == rows["measured_items"]]
    for top in own.sort_values(["measured_days", "items"], ascending=False, kind="stable")[:FEW].itertuples():
        sizes = rows[(rows["model"] == top.model) & (rows["task"] == top.task)]
        benchmark = BENCHMARKS.get(canonical_name(top.task) or "")
        most = benchmark.size if benchmark and benchmark.size in set(sizes["items"]) else sizes["items"].max()
        shown = sizes[sizes["items"].isin([sizes["items"].min(), top.items, most])]
        sentence = (
            f"From this run ({name(top)}, {_size(top.items, top.measured_days)}), the range over "
            f"{count(top.days, 'day')} would be {'; '.join(map(_expected, shown.itertuples()))}."
        )
        if top.measured_days < FEWEST_DAYS:
            sentence += f" A forecast for a larger study needs at least {FEWEST_DAYS} measured days."
        elif top.changing < FEW_CHANGES:
            year = f" or to forecast {PAPER_DAYS} days" * int(top.days < PAPER_DAYS)
            sentence += (
                f" The score changes on only {count(top.changing, 'item')}, too few to tell how much would average "
                f"out{year}, and the limits are rough."
            )
        sentences.append(sentence)
    if len(still := compared(spread).query("range == 0")):
        sentences.append(f"The score of {names(still)} never moved, which predicts nothing about other items or days.")
    return sentences or ["A forecast needs two dates and two items."]


def factors(cv: pd.DataFrame) -> list[str]:
    if cv.empty:
        return ["This run has no multiple-choice score that is above 0 at two levels of one of the paper's factors."]
    series = cv.groupby(["model", "task"], sort=False)
    rows = max((block for _, block in series), key=lambda block: (len(block), block["levels"].sum()))
    first = next(rows.itertuples())
    here = (
        f"{row.accuracy_cv:.2f}% for {factor_name(row.factor)} ({row.levels:,} levels)" for row in rows.itertuples()
    )
    theirs = (f"{row.paper_accuracy_cv:.2f}% for {factor_name(row.factor)}" for row in rows.itertuples())
    return [
        f"In this run, the accuracy of {name(first)} ({count(first.items, 'item')}) varies by {listing(here)}. "
        f"The paper reports {listing(theirs)}, for Llama 3.1 8B on MMLU."
    ]


def no_date(beside: pd.DataFrame) -> list[str]:
    rows = beside[beside["metric"] == "accuracy"]
    if rows.empty:
        return [
            "This run has no score with no date on MMLU, GPQA or ARC-Challenge, where the paper gives one. "
            "Add `date_via: [system, none]` under `factors:` in a study of one of them."
        ]
    return [
        f"In this run, {name(row)} scores {row.score:.1f} with no date ({count(row.items, 'item')}). "
        + (
            f"The paper reports {row.paper_same_model:.1f} for this model."
            if pd.notna(row.paper_same_model)
            else f"The paper reports {row.paper_lowest:.1f} to {row.paper_highest:.1f} for its nine models."
        )
        for row in rows[:FEW].itertuples()
    ]


def _size(items: int, days: int) -> str:
    return f"{count(items, 'item')}, {count(days, 'day')}"


def _expected(row: Any) -> str:
    value = f"{row.range:.2f}" if pd.notna(row.range) else f"between {row.if_churn:.2f} and {row.if_shift:.2f}"
    basis = "subsets of the run" if (row.items, row.days) != (row.measured_items, row.measured_days) else "as run"
    basis = "an extrapolation" if row.extrapolated else basis
    if pd.notna(row.range) and pd.notna(row.if_shift):
        basis += f", whose limits are {row.if_churn:.2f} and {row.if_shift:.2f}"
    return f"{value} points on {count(row.items, 'item')} ({basis})"
