"""The sentences of the provider notebook."""

import pandas as pd

from datedrift_core.analysis.phrases import count, listing

NO_DAYS = (
    "This run has no days of a hosted model. To get some, give a study's model a `url`, leave out `dates`, "
    "and call `datedrift watch STUDY` once a day."
)


def distance_sentences(days: pd.DataFrame) -> list[str]:
    sentences = []
    for (model, task, metric), block in days.groupby(["model", "task", "metric"], sort=False):
        start = f"On {task} ({count(block['items'].max(), 'item')}), the {metric} of {model}"
        worst, best = block.loc[block["score"].idxmin()], block.loc[block["score"].idxmax()]
        if len(block) == 1:
            sentences.append(f"{start} was {best['score']:.2f} on {best['date']}. A comparison needs a second day.")
        elif best["score"] == worst["score"]:
            sentences.append(f"{start} was {best['score']:.2f} on all {len(block)} days.")
        else:
            noise = f"; noise alone would give about {best['noise_sd']:.2f}" if pd.notna(best["noise_sd"]) else ""
            sentences.append(
                f"{start} averaged {block['score'].mean():.2f} over {len(block)} days, and lay between "
                f"{worst['distance']:+.2f} ({worst['date']}) and {best['distance']:+.2f} points ({best['date']}) from "
                f"that. The days' standard deviation is {block['score'].std():.2f}{noise}."
            )
    return sentences


def drift_headline(drift: pd.DataFrame) -> str:
    tested = drift[drift["least_p"] * drift["p"].count() <= 0.05]
    found = tested[tested["p_adjusted"] <= 0.05]
    if len(found):
        series = listing(found["model"] + " on " + found["task"])
        return f"Answers change from day to day by more than the noise within a day: {series}."
    return (
        f"No drift shows beyond the noise within a day for {listing(tested['model'].unique())}." if len(tested) else ""
    )


def drift_sentences(drift: pd.DataFrame, days: pd.DataFrame) -> list[str]:
    if drift.empty and len(days):
        return ["No item was asked twice on one day, so noise cannot be told from drift. Set `watch: {repeats: 2}`."]
    sentences = []
    for row in drift.itertuples():
        text = f"{row.model} on {row.task}: two calls on one day differ on {row.within:.1f}% of {row.items:,} items"
        if row.days == 1:
            sentences.append(f"{text}. Drift needs a second day.")
            continue
        if row.least_p * drift["p"].count() > 0.05:
            verdict = "These are too few days and repeats for the test to find drift"
        elif row.p_adjusted <= 0.05:
            verdict = f"That is more than noise (p = {row.p_adjusted:.2g})"
        else:
            verdict = f"Noise could explain that (p = {row.p_adjusted:.2g}), which does not rule out a small drift"
        sentences.append(f"{text}, and on different days on {row.between:.1f}%. {verdict}.")
    return sentences


def fingerprint_sentences(table: pd.DataFrame) -> list[str]:
    sentences = []
    for model, calls in table.groupby("model", sort=False):
        seen = calls.groupby("date")["fingerprint"].agg(frozenset)
        changed = seen.index[1:][seen.to_numpy()[1:] != seen.to_numpy()[:-1]]
        if len(changed):
            sentences.append(
                f"The fingerprints of {model} changed on {listing(changed)}, so a difference between days may come "
                "from another model or back end, and not from the date."
            )
        elif len(names := seen.iloc[0]) > 1:
            sentences.append(f"{model} answered under the same {len(names)} fingerprints on every day.")
        elif name := min(names):
            sentences.append(f'Every reply of {model} was marked "{name}". A provider need not mark every change.')
        else:
            sentences.append(f"The provider of {model} gave no fingerprint, so a change of model would go unseen.")
    return sentences


def left_out_sentences(watched: pd.DataFrame, days: pd.DataFrame) -> list[str]:
    """What the comparison of like with like had to drop."""
    sentences = []
    for (model, task), cells in watched.groupby(["model", "task"], observed=True):
        kept = days[(days["model"] == model) & (days["task"] == task)]
        lost = sorted(set(cells["date"]) - set(kept["date"]))
        items = cells["item"].nunique() - kept["items"].max() if len(kept) else 0
        if lost or items:
            what = listing([*lost, *([count(items, "item")] if items else [])])
            sentences.append(f"Left out for {model} on {task}, because some answers are missing: {what}.")
    return sentences
