"""Signs that a score measures something other than what the model knows."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from datedrift_core.analysis.date_effect.daily import SERIES
from datedrift_core.analysis.screening import on_whole_days


def letter_habits(series: pd.DataFrame) -> pd.DataFrame:
    """For each multiple-choice series, in per cent: accuracy beside chance, and the letter that it picks most.

    `at_chance`: a one-sided 5% test cannot tell the mean accuracy from guessing; days repeat the items, so only the
    items count as evidence. `one_letter`: one letter is over half of the answers, and 20 points more than it is right.
    """
    rows = []
    choices = series[(series["kind"] == "choice") & series["n_options"].notna()]
    for key, cells in choices.groupby(SERIES, observed=True):
        guess = 1 / cells.drop_duplicates("item")["n_options"].to_numpy(float)
        error = np.sqrt((guess * (1 - guess)).sum()) / len(guess)
        accuracy, picks = cells["score"].mean(), cells["prediction"].value_counts() / len(cells)
        letter, share = next(iter(picks.items()), (None, np.nan))
        shares = 100 * np.array([share, on_whole_days(cells, "letter_mass").mean()])
        at_chance = accuracy - guess.mean() < norm.ppf(0.95) * error
        one_letter = share > max(0.5, (cells["answer"] == letter).mean() + 0.2)
        rows.append((*key, len(guess), 100 * accuracy, 100 * guess.mean(), letter, *shares, at_chance, one_letter))
    columns = [
        "items",
        "accuracy",
        "chance",
        "top_letter",
        "top_letter_share",
        "letter_mass",
        "at_chance",
        "one_letter",
    ]
    return pd.DataFrame(rows, columns=[*SERIES, *columns])


def answer_outcomes(series: pd.DataFrame) -> pd.DataFrame:
    """Generated answers of all days, for each model, task and way of reasoning: `complete`, `cut_off` or `unparsed`.

    `right` and `wrong` divide the complete ones (a translation is neither). `cut_off_right` counts those that gave the
    right answer before the limit, and so scored.
    """
    keys = [*SERIES, "reasoning"]
    signs = series["output"].notna() | (series["status"] != "ok")
    cells = series[signs.groupby([series[key] for key in keys], observed=True).transform("any").astype(bool)]
    complete, cut_off = cells["status"] == "ok", cells["status"] == "cut_off"
    right = (cells["score"] == 1).astype("boolean").mask(cells["kind"] == "translation")
    counts = {
        "answers": 1,
        "complete": complete,
        "right": right * complete.astype(int),
        "wrong": ~right * complete.astype(int),
        "cut_off": cut_off,
        "cut_off_right": right * cut_off.astype(int),
        "unparsed": cells["status"] == "unparsed",
    }
    return cells[keys].assign(**counts).groupby(keys, observed=True).sum(min_count=1).reset_index()
