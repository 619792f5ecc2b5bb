"""Sentences about the remedies for the date."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from datedrift_core.analysis.patterns.trends import with_holm
from datedrift_core.analysis.phrases import FEW, Names, count, interval, listing, number
from datedrift_core.analysis.remedies.options import LOGGED, NO_DATE, PINNED, PROVIDER
from datedrift_core.analysis.variance.charts import RESPONSES

_ADVICE = {
    "pin": "Pin the date of {models} and report it: `{command}`.",
    "remove": "Remove the date from {models}, which costs at most {loss} points (95% interval): `{command}`.",
    "report": "The provider's date for {models} cannot be pinned: report your days, and compare on the same day.",
    "audit": "Check the template of {models} with `datedrift audit`; if it adds a date, run `{command}`.",
    "none": "There is nothing to pin for {models}: only the study added a date.",
}


def advice(choices: pd.DataFrame, commands: Mapping[str, str] | None = None) -> str:
    """A sentence for each action. `commands` has the exact `datedrift pin` line of each model that has one."""
    if choices.empty:
        return "This run has no dated prompts. `datedrift audit MODEL` says whether a template adds a date."
    sentences, names, day = [], Names(choices["model"]), choices["date"].iloc[0]
    for action, sentence in _ADVICE.items():
        if len(own := choices[choices["action"] == action]):
            command = f"datedrift pin MODEL {'--remove' if action == 'remove' else f'--date {day}'} --out pinned"
            command = (commands or {}).get(own["model"].iloc[0], command) if len(own) == 1 else command
            models, loss = listing(map(names.model, own["model"]), FEW), number(own["loss"].max())
            sentences.append(sentence.format(models=models, command=command, loss=loss))
    if (choices["action"] == "none").all():
        sentences.append(f"Where a template adds one, run `datedrift pin MODEL --date {day} --out pinned`.")
    return " ".join(sentences)


def evidence(choices: pd.DataFrame, options: pd.DataFrame) -> list[str]:
    """For each model, what removing the date does at worst, and the channel for a product that must know the date."""
    sentences, names = [], Names(options["model"])
    for choice in choices.itertuples():
        undated = options[(options["model"] == choice.model) & (options["option"] == NO_DATE)].dropna(
            subset="change_low"
        )
        sentences += [_change(row, names) for row in undated.sort_values("change_low")[:1].itertuples()]
        if choice.action == "pin":
            why = (
                f"a loss of {number(choice.loss)} points is not ruled out"
                if choice.tested
                else "some task lacks a test"
            )
            sentences.append(f"Removing the date of {names.model(choice.model)} is not advised, since {why}.")
        if choice.channel:
            sentences.append(f"Where {names.model(choice.model)} must know the date, use {_phrase(choice.channel)}.")
    return sentences


def stability(options: pd.DataFrame) -> list[str]:
    """The least steady score, and what each option that was run does to any score's spread."""
    references = options[(options["kind"] == "reference") & (options["option"] != NO_DATE)].dropna(subset="sd")
    if references.empty:
        return ["Stability needs a score on two different dates."]
    names, top = Names(options["model"]), references.loc[references["sd"].idxmax()]
    own = options[
        (options["model"] == top["model"]) & (options["task"] == top["task"]) & (options["kind"] == "derived")
    ]
    pinning = {
        LOGGED: "Logs also differ by sampling and hardware, so what pinning would leave of that is not known",
        PROVIDER: "Its provider's date cannot be pinned",
    }.get(top["option"], "With a deterministic engine and a fixed seed, a pinned date makes that 0")
    article = "an estimated" if top["sd_low"] < top["sd_high"] else "a"
    sentences = [
        f"{names.one(top)} has {article} day-to-day standard deviation of {number(top['sd'])} points "
        f"({count(top['items'], 'item')}){', the largest here' * (len(references) > 1)}. {pinning}; the "
        f"{own['option'].iloc[-1]} leaves {number(own['sd'].iloc[-1])}, and takes a run for each date."
    ]
    if not top["sd"]:
        sentences = [f"No score moved over {count(top['days'], 'day')}, which does not show that none ever will."]
    tried = options[options["kind"].isin(["channel", "shots", "precision"]) & (options["option"] != NO_DATE)]
    for row in tried.dropna(subset="ratio").sort_values("ratio")[: 2 * FEW].itertuples():
        verdict = "steadier" if row.ratio_high < 1 else "less steady" if row.ratio_low > 1 else "no clear difference"
        bounds = f" ({interval(row.ratio_low, row.ratio_high)}: {verdict})" if row.ratio_high < 1e3 else ""
        still = "did not move, which does not show that it is steadier"
        size = f"has {number(row.ratio)} times the spread{bounds}" if row.ratio else still
        where = f"{count(row.items, 'item')} and {count(row.days, 'day')}"
        sentences.append(f"With {_phrase(row.option)}, on the same {where}, {names.one(row)} {size}.")
    return sentences


def rounding(ratios: pd.DataFrame) -> list[str]:
    """What higher precision gains, from the margins in `precision_ratios`, which see more than the scores."""
    rows, names = ratios[ratios["response"].isin(["margin", "log_odds"])].dropna(subset="high"), Names(ratios["model"])
    return [
        f"The date moves the {RESPONSES[row.response]} of {names.one(row)} {number(row.ratio)} times as far in "
        f"{row.dtype} as in {row.against} ({count(row.items, 'item')}; {interval(row.low, row.high)})."
        + f" So {row.against} removes about {1 - 1 / max(row.ratio, 1):.0%} of that movement."
        * (row.low > 1)
        for row in rows[:FEW].itertuples()
    ]


def costs(options: pd.DataFrame) -> list[str]:
    """The changes in score that are more than chance, and the study lines for the options that were not run."""
    tried, names = with_holm(options).dropna(subset="p"), Names(options["model"])
    clear = tried[tried["p_adjusted"] <= 0.05].sort_values("change", key=abs, ascending=False)
    told = f"After Holm's correction, the score clearly changes in {len(clear) or 'none'} of {len(tried)} comparisons."
    sentences = [told] * (len(tried) > 1)
    sentences += [_change(row, names) for row in (clear[:5] if len(tried) > 1 else tried).itertuples()]
    # `watch` sends no date, and refuses `date_via`.
    if not options["kind"].eq("channel").any() and not options["option"].eq(PROVIDER).any():
        line = "factors: {date_via: [auto, none, user, tool_result, tool]}"
        sentences.append(f"To compare no date and other channels, run a study with `{line}`.")
    if not options["kind"].eq("shots").any():
        sentences.append("To see whether examples steady the score, run a study with `factors: {shots: [0, 5]}`.")
    return sentences


def knowing_the_date(useful: pd.DataFrame, options: pd.DataFrame) -> list[str]:
    sentences, names = [], Names([*options["model"], *useful["model"]])
    for model, own in useful.groupby("model", sort=False):
        scores = listing((f"{row.useful:.0f}% with {_phrase(row.option)}" for row in own.itertuples()), 8)
        sentence = f"On questions that need today's date, {names.model(model)} gets {scores}"
        sentence += f"; guessing gets {own['chance'].iloc[0]:.0f}%." if own["chance"].notna().all() else "."
        sentences.append(sentence + " No channel clearly helps it." * (not own["helps"].any()))
    for model, own in options.dropna(subset="tool_called").query("kind != 'derived'").groupby("model", sort=False):
        sentence = (
            f"{names.model(model)} calls the date tool on {own['tool_called'].mean():.0f}% of benchmark questions"
        )
        needed = useful.loc[useful["model"] == model, "tool_called"].dropna()
        sentences.append(sentence + (f" and on {needed.iloc[0]:.0f}% of those that need it." if len(needed) else "."))
    return sentences + ["To see what each option costs in usefulness, add `- calendar` under `tasks:`."] * useful.empty


def _change(row: Any, names: Names) -> str:
    size = f"{number(abs(row.change))} points {'higher' if row.change > 0 else 'lower'}" if row.change else "the same"
    text = f"With {_phrase(row.option)}, {names.one(row)} scores {size} "
    text += f"({count(row.items, 'item')}; {interval(row.change_low, row.change_high)})"
    noun = "days" if row.settings == row.days else "settings"
    wins = f": higher on {row.wins:,.0f} and lower on {row.losses:,.0f} of {row.settings:,.0f} {noun}"
    return f"{text}{wins if row.settings > 1 and row.wins + row.losses else ''}."


def _phrase(option: str) -> str:
    return f"a {option}" if option == PINNED else f"the {option}" if option != NO_DATE and "date" in option else option
