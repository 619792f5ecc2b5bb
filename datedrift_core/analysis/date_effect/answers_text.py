"""What the single answers say: flips, habits, reasoning, and answers that were never finished."""

import pandas as pd

from datedrift_core.analysis.date_effect.text import FEW, name, names
from datedrift_core.analysis.phrases import count, listing
from datedrift_core.analysis.variance.controls import spread_ratio


def habit_warnings(table: pd.DataFrame) -> list[str]:
    """Warnings from `letter_habits`. Low letter mass is among the run's own notes."""
    signs = {"at_chance": "Accuracy is not clearly above chance", "one_letter": "Most answers are the same letter"}
    found = [f"{sign} for {names(table[table[flag]])}." for flag, sign in signs.items() if table[flag].any()]
    return [" ".join([*found, "A date effect there may be mostly letter bias."])] if found else []


def habits(table: pd.DataFrame) -> str:
    if table.empty:
        return "These checks need dated multiple-choice answers with their number of options, and this run has none."
    sound = int((~table["at_chance"] & ~table["one_letter"]).sum())
    if len(table) == 1:
        return "The score is clearly above chance, and not tied to one letter." * sound  # else `habit_warnings` speaks
    return f"Clearly above chance, and not tied to one letter: {sound} of {len(table)} scores."


def flips(items: pd.DataFrame) -> list[str]:
    totals = items.groupby(["model", "task"], observed=True).agg(
        total=("flips", "size"), flips=("flips", "sum"), scored=("changes_score", "sum")
    )
    if len(totals) > FEW:
        share = 100 * totals["flips"] / totals["total"]
        model, task = share.idxmax()
        return [
            f"Between {share.min():.1f}% and {share.max():.1f}% of a task's items get another answer on some day "
            f"(median {share.median():.1f}%)." + (f" The most: {model} on {task}." if share.max() else "")
        ]
    return [
        f"{name(row)}: the answer changes with the date for {row.flips:,} of {count(row.total, 'item')}"
        + (f", and the score for {row.scored:,}." if row.flips else ".")
        for row in totals.reset_index().itertuples()
    ]


def reasoning_table(arms: pd.DataFrame) -> pd.DataFrame:
    """Chain of thought against direct answers, from `paired_arms(cells, "reasoning")`, in points."""
    rows = []
    for key, cells in arms.groupby(["model", "task"], observed=True):
        sides = [cells[cells["reasoning"] == way] for way in ("direct", "cot")]
        daily = [100 * side.groupby("date", observed=True)["score"].mean() for side in sides]
        if len(daily[0]) > 1:
            figures = [figure for scores in daily for figure in (scores.mean(), round(scores.std(), 9))]
            rows.append((*key, len(daily[0]), cells["item"].nunique(), *figures, *spread_ratio(*sides[::-1])[:3]))
    columns = ["days", "items", "direct_mean", "direct_sd", "cot_mean", "cot_sd", "sd_ratio", "ratio_low", "ratio_high"]
    return pd.DataFrame(rows, columns=["model", "task", *columns])


def reasoning(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return ["To compare the two, add `reasoning: [direct, cot]` under `factors:` in a multiple-choice study."]
    if len(table) > FEW:
        more, less = (table["ratio_low"] > 1).sum(), (table["ratio_high"] < 1).sum()
        return [
            f"Of {len(table)} scores, chain of thought makes {more} clearly more sensitive to the date and {less} "
            "clearly less (the 95% interval for the ratio of standard deviations leaves out 1)."
        ]
    sentences = []
    for row in table.itertuples():
        ratio = ""
        if pd.notna(row.ratio_high):
            ratio = f", a ratio of {row.sd_ratio:.2f} (95% interval {row.ratio_low:.2f} to {row.ratio_high:.2f})"
        sentences.append(
            f"{name(row)}: the standard deviation over {row.days:,} days is {row.cot_sd:.2f} points with chain of "
            f"thought and {row.direct_sd:.2f} without{ratio}."
        )
    return sentences


def outcomes(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return [
            "This run has no generated answers on any date. Tasks such as `gsm8k` have, and so has `reasoning: [cot]`."
        ]
    total, cut_off, unparsed = (int(table[column].sum()) for column in ("answers", "cut_off", "unparsed"))
    return [
        f"Generated answers: {total:,}. Cut off at the token limit: {cut_off:,} ({cut_off / total:.1%}). "
        f"Finished, but with no answer to be found: {unparsed:,} ({unparsed / total:.1%})."
    ]


def outcome_warnings(table: pd.DataFrame) -> list[str]:
    """A warning for the first page."""
    rows = table[table["complete"] < 0.8 * table["answers"]]
    if rows.empty:
        return []
    return [
        f"Caution: over a fifth of the generated answers were cut off or could not be parsed for {names(rows)}, so "
        "those scores also measure length and format."
    ]


def excluded(table: pd.DataFrame) -> str:
    if table.empty:
        return "No item was left out as time-dependent."
    tasks = listing(f"{number:,} from {task}" for task, number in table["task"].value_counts(sort=False).items())
    return f"Left out because the right answer may depend on the date: {count(len(table), 'item')} ({tasks})."
