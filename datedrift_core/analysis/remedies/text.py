"""Sentences about the remedies for the date, and the commands that carry them out."""

import json
import shlex
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from datedrift_core.analysis.phrases import count, listing
from datedrift_core.analysis.remedies.options import NO_DATE, PINNED

if TYPE_CHECKING:
    from datedrift_core.store import Run

_DATES = "Add `dates: {from: 2024-01-01, to: 2024-12-31, sample: 24}` to the study."


def stability(options: pd.DataFrame) -> list[str]:
    """The least steady series, and what each option does to it."""
    references = options[(options["kind"] == "reference") & (options["days"] > 1) & (options["option"] != NO_DATE)]
    if len(options) and (options["option"] == NO_DATE).all():
        return ["No prompt in this run has a date. To see what one would do, add `factors: {date_via: [auto, none]}`."]
    if references.empty:
        return [f"Stability needs at least two dates. {_DATES}"]
    top = references.loc[references["sd"].idxmax()]
    own = options[(options["model"] == top["model"]) & (options["task"] == top["task"])]
    if top["sd"] > 0:
        mean = own[own["kind"] == "derived"].iloc[-1]
        pinning = "Its provider's date cannot be pinned"
        if (own["option"] == PINNED).any():
            pinning = "With a deterministic engine, a pinned date makes that 0 at no extra cost"
        sentences = [
            f"With the {top['option']}, {top['model']} on {top['task']} has a day-to-day standard deviation of "
            f"{top['sd']:.2f} points{', the largest in this run' * (len(references) > 1)}. {pinning}; the "
            f"{mean['option']} leaves {mean['sd']:.2f}, and takes a run for each date."
        ]
    else:
        sentences = [f"No score moved over {count(top['days'], 'day')}, which does not show that none ever will."]
    for row in own[own["kind"].isin(["channel", "shots"])].to_dict("records"):
        ratio = ""
        if row["sd"] > 0 and np.isfinite(row["ratio"]):
            ratio = f", {row['ratio']:.2f} times as much"
            if row["ratio_low"] >= 0:
                verdict = "steadier" if row["ratio_high"] < 1 else "less steady" if row["ratio_low"] > 1 else ""
                high = f"{row['ratio_high']:.2f}" if np.isfinite(row["ratio_high"]) else "no upper limit"
                ratio += f" (95% interval {row['ratio_low']:.2f} to {high}: {verdict or 'no clear difference'})"
        if row["days"] < 2:
            continue
        sentence = f"With {_phrase(row['option'])} it is {row['sd']:.2f} points{ratio}."
        if (row["items"], row["days"]) != (top["items"], top["days"]):
            sentence += (
                f" That is on only {count(row['days'], 'day')} and {count(row['items'], 'item')}, where "
                f"{_phrase(top['option'])} gives {row['reference_sd']:.2f}."
            )
        sentences.append(sentence)
    return sentences


def costs(options: pd.DataFrame) -> list[str]:
    """The changes in score that are more than chance, and the study lines for the options that were not run."""
    run = options[options["kind"].isin(["channel", "shots"])]
    clear = run[(run["change_low"] > 0) | (run["change_high"] < 0)].sort_values("change", key=abs, ascending=False)
    sentences = [
        f"With {_phrase(row['option'])}, {row['model']} scores {abs(row['change']):.2f} points "
        f"{'higher' if row['change'] > 0 else 'lower'} on {row['task']} {_interval(row)}."
        for row in clear.head(5).to_dict("records")
    ]
    if len(run):
        sentences.append(
            f"The score clearly changes in {len(clear)} of {count(len(run), 'comparison')}. "
            "These intervals are not adjusted for their number."
        )
    tried = set(options["option"])
    lacking = (NO_DATE, "date after the question", "date tool on offer")
    if names := [option for option in lacking if option not in tried]:
        line = "factors: {date_via: [auto, none, user, tool_result, tool]}"
        sentences.append(f"To compare {listing(map(_phrase, names))}, add `{line}`.")
    if not (options["kind"] == "shots").any():
        sentences.append("To see whether examples steady the score, add `factors: {shots: [0, 5]}`.")
    return sentences


def knowing_the_date(useful: pd.DataFrame, options: pd.DataFrame) -> list[str]:
    sentences = []
    for model, own in useful.groupby("model", sort=False):
        scores = listing((f"{row.useful:.0f}% with {_phrase(row.option)}" for row in own.itertuples()), 8)
        sentence = f"On questions that need today's date, {model} gets {scores}"
        sentence += f"; guessing gets {own['chance'].iloc[0]:.0f}%." if own["chance"].notna().all() else "."
        sentences.append(sentence + " No channel clearly helps it." * (not own["helps"].any()))
    for model, own in options.dropna(subset="tool_called").query("kind != 'derived'").groupby("model", sort=False):
        sentence = f"{model} calls the date tool on {own['tool_called'].mean():.0f}% of benchmark questions"
        needed = useful.loc[useful["model"] == model, "tool_called"].dropna()
        sentences.append(sentence + (f" and on {needed.iloc[0]:.0f}% of those that need it." if len(needed) else "."))
    if useful.empty:
        sentences.append("To see what each option costs in usefulness, add `- calendar` under `tasks:`.")
    return sentences


def advice(choices: pd.DataFrame) -> list[str]:
    """A few sentences, for the report's first page."""
    if choices.empty:
        return [
            "This run has no dated prompts to compare. `datedrift audit MODEL` says whether a template adds a date."
        ]
    sentences = []
    if len(remove := choices[choices["action"] == "remove"]):
        loss = remove["loss"].max()
        doubt = f", though this run cannot rule out a loss of up to {loss:.2f} points" * bool(loss > 0)
        sentences.append(
            f"Evaluate {listing(remove['model'], 3)} with no date: no score was measurably lower without it{doubt}."
        )
    pins = choices[choices["action"] == "pin"]
    for own_date, pin in pins.groupby(pins["reference"] == "date in the template"):
        models = listing(pin["model"], 3)
        reasons = ["removing it lowered a score"] * bool(pin["hurt"].any())
        reasons += ["removing it was not tested on every task"] * (not pin["tested"].all())
        lead = "The chat template of {} adds a date, so" if own_date else "If the prompt of {} has a date,"
        sentences.append(f"{lead.format(models)} pin it and report it: {' or '.join(reasons)}.")
    if len(hosted := choices[choices["action"] == "report"]):
        sentences.append(unpinnable(listing(hosted["model"], 3)))
    return sentences


def unpinnable(models: str) -> str:
    return (
        f"The prompt of {models} is its provider's, so its date cannot be pinned: report the days on which you ran, "
        "and compare models on the same day."
    )


def steps(choices: pd.DataFrame, options: pd.DataFrame, run: "Run") -> list[str]:
    """For each model, the evidence, the command, and the channel for a product that has to know the date."""
    sentences = []
    for choice in choices[choices["action"] != "report"].to_dict("records"):
        model = choice["model"]
        undated = options[(options["model"] == model) & (options["option"] == NO_DATE)].dropna(subset="change_low")
        parts = [f"{model}:"]
        if len(undated):
            worst = undated.sort_values("change_high" if choice["hurt"] else "change_low").iloc[0]
            change = f"{worst['change']:+z.2f} points {_interval(worst)}"
            parts.append(f"Removing the date changes its score on {worst['task']} by {change}.")
        if choice["action"] == "pin":
            parts.append(f"Of the measured days, {choice['date']} is the most typical.")
        command = f"`{pin_command(choice, run)}`"
        if choice["reference"] in ("date in the template", "date as logged"):
            parts.append(f"Run {command} and evaluate with that template.")
        else:
            fix = "leave that line out" if choice["action"] == "remove" else "keep that line at one date"
            parts.append(f"The study itself added the date, so {fix}. If a template adds one too, run {command}.")
        if choice["channel"]:
            parts.append(f"Where a product must know the date, use {_phrase(choice['channel'])}.")
        sentences.append(" ".join(parts))
    return sentences


def pin_command(choice: dict[str, str], run: "Run") -> str:
    """The command that carries out one row of the recommendation, on the template that the study used."""
    known = run.models[run.models["model"] == choice["model"]].dropna(subset="id")
    source = known["id"].iloc[0] if len(known) else choice["model"]
    entries = (entry for study in run.studies for entry in study.get("models", ()) if isinstance(entry, dict))
    entry = next((e for e in entries if e.get("id") == source and e.get("name") in (None, choice["model"])), {})
    words = ["datedrift", "pin", entry.get("chat_template") or source]
    words += ["--remove"] if choice["action"] == "remove" else ["--date", choice["date"]]
    if entry.get("revision") and not entry.get("chat_template"):
        words += ["--revision", entry["revision"]]
    for name, value in entry.get("template_variables", {}).items():
        words += ["--var", f"{name}:={json.dumps(value)}"]
    return f"{shlex.join(words)} > pinned.jinja"


def _phrase(option: str) -> str:
    return f"the {option}" if option.startswith("date") else f"a {option}" if option == PINNED else option


def _interval(row: pd.Series | dict[str, float]) -> str:
    return f"(95% interval {row['change_low']:+z.2f} to {row['change_high']:+z.2f})"
