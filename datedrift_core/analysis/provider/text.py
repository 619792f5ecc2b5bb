"""Sentences about a hosted model's days."""

import pandas as pd

from datedrift_core.analysis.patterns.trends import p_value
from datedrift_core.analysis.phrases import count, listing, number
from datedrift_core.analysis.selection import SERIES

NO_DAYS = (
    "This run has no days of a hosted model. To get some, give a study's model a `url`, leave out `dates`, "
    "and call `datedrift watch STUDY` once a day."
)


def distance_sentences(days: pd.DataFrame) -> list[str]:
    """One for each score, the one that moves most first."""
    sentences, days = [], days.sort_values("distance", key=abs, ascending=False)
    for (model, task, metric), own in days.groupby([*SERIES, "metric"], sort=False):
        worst, best = own.loc[own["score"].idxmin()], own.loc[own["score"].idxmax()]
        text = f"On {task} ({count(best['items'], 'item')}), the {metric} of {model} "
        if best["score"] - worst["score"] < 1e-9:
            when = f"all {len(own)} days" if len(own) > 1 else f"{best['date']}; a comparison needs a second day"
            text += f"was {number(best['score'])} on {when}"
        else:
            text += f"ran from {number(worst['score'])} to {number(best['score'])} over {len(own)} days"
            text += f"; its standard deviation is estimated at {number(best['sd'])} points" * pd.notna(best["sd"])
            text += f", where noise alone would give about {number(best['noise_sd'])}" * pd.notna(best["noise_sd"])
        sentences.append(f"{text}.")
    return sentences


def drift_headline(drift: pd.DataFrame) -> str:
    """The clearest case of drift, or why there is none."""
    if (tested := drift[drift["least_p"] * drift["p"].count() <= 0.05].sort_values("p")).empty:
        few = "These are too few days and repeats for the test to find drift."
        return few if len(drift) else "No item was asked twice on one day, so noise cannot be told from drift."
    top, found = next(tested.itertuples()), tested[tested["p_adjusted"] <= 0.05]
    verdict = f"Answers drift by more than noise for {listing(found['model'] + ' on ' + found['task'])}"
    return (
        f"{verdict if len(found) else 'No drift shows beyond noise, which does not rule out a small one'}: "
        f"{'in the clearest case, ' * (len(tested) > 1)}two calls differ on {top.within:.1f}% of "
        f"{count(top.items, 'item')} within a day and on {top.between:.1f}% between days ({p_value(top.p_adjusted)})."
    )


def fingerprint_sentences(table: pd.DataFrame) -> list[str]:
    sentences = []
    for model, calls in table.groupby("model", sort=False):
        seen = calls.groupby("date")["fingerprint"].agg(frozenset)
        if len(changed := seen.index[1:][seen.to_numpy()[1:] != seen.to_numpy()[:-1]]):
            sentences.append(
                f"The fingerprints of {model} changed on {listing(changed)}, so a difference between days may come "
                "from another model or back end, and not from the date."
            )
        elif names := listing(f'"{name}"' for name in sorted(seen.iloc[0]) if name):
            sentences.append(f"The replies of {model} were marked {names} every day. Not every change need be marked.")
        else:
            sentences.append(f"The provider of {model} gave no fingerprint, so a change of model would go unseen.")
    return sentences


def left_out_sentences(watched: pd.DataFrame, days: pd.DataFrame) -> list[str]:
    """What the comparison of like with like had to drop."""
    sentences = []
    for (model, task), cells in watched.groupby(SERIES, observed=True):
        kept = days[(days["model"] == model) & (days["task"] == task)]
        items = cells["item"].nunique() - kept["items"].max() if len(kept) else 0
        if lost := [*sorted(set(cells["date"]) - set(kept["date"])), *[count(items, "item")] * bool(items)]:
            sentences.append(f"Left out for {model} on {task}, because some answers are missing: {listing(lost)}.")
    return sentences
