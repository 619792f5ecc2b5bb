"""A run beside the paper. No sentence holds figures of both: each names either this run or the paper."""

import pandas as pd

from datedrift_core.analysis.paper.comparison import PAPER_DAYS
from datedrift_core.analysis.phrases import Names, count, factor_name, listing, number


def ranges(beside: pd.DataFrame) -> str:
    """Of the ranges that the paper has too, the one that was measured most."""
    for top in beside.dropna(subset="paper_median").sort_values(["days", "items", "range"])[-1:].itertuples():
        return (
            f"In this run, {Names(beside['model']).one(top)} has a range of {number(top.range)} points of {top.metric} "
            f"({count(top.items, 'item')}, {count(top.days, 'day')}, widest setting). The paper reports "
            f"{top.paper_lowest:.2f} to {top.paper_highest:.2f} for its nine models over {PAPER_DAYS} days"
            + (f", and {top.paper_same_model:.2f} for this one." if pd.notna(top.paper_same_model) else ".")
        )
    return ""


def no_date(beside: pd.DataFrame) -> str:
    for top in beside[beside["metric"] == "accuracy"].sort_values("paper_same_model")[:1].itertuples():
        theirs = f"{top.paper_lowest:.1f} to {top.paper_highest:.1f} for its nine models"
        theirs = f"{top.paper_same_model:.1f} for this model" if pd.notna(top.paper_same_model) else theirs
        ours = f"{Names(beside['model']).one(top)} scores {top.score:.1f} with no date ({count(top.items, 'item')})"
        return f"In this run, {ours}. The paper reports {theirs}."
    return ""


def factors(cv: pd.DataFrame) -> str:
    if cv.empty:
        return "This run has no multiple-choice score that is above 0 at two levels of one of the paper's factors."
    same_items = (block for _, block in cv.groupby(["model", "task", "items"]))
    own = max(same_items, key=lambda one: (len(one), one["levels"].sum()))
    rows = list(own.itertuples())
    here = (f"{number(row.accuracy_cv)}% for {factor_name(row.factor)} ({row.levels:,} levels)" for row in rows)
    theirs = (f"{row.paper_accuracy_cv:.2f}% for {factor_name(row.factor)}" for row in rows)
    return (
        f"In this run, the accuracy of {Names(cv['model']).one(rows[0])} ({count(rows[0].items, 'item')}) varies by "
        f"{listing(here)}. The paper reports {listing(theirs)}, for Llama 3.1 8B on MMLU."
    )


def departures(differences: pd.DataFrame) -> list[str]:
    caution = "This run departs from the paper's protocol, so it can neither confirm nor refute a figure."
    return [caution] * bool((differences["differs_from_the_paper"] != "none known").any())
