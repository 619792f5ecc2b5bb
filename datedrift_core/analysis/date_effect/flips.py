"""The items whose answer depends on the date."""

import os
import re
from typing import Any

import pandas as pd

from datedrift_core.analysis.date_effect.daily import SERIES
from datedrift_core.analysis.screening import on_whole_days

_ITEM = [*SERIES, "item"]


def item_flips(series: pd.DataFrame) -> pd.DataFrame:
    """One row for each item that was asked on several days; those that flip most come first.

    An answer is the letter or number, a translation's text, or else the score (a program passes or fails).
    `other_days` counts the days with an answer other than the item's commonest; `confidence` and `score` are means.
    """
    cells = series[[*_ITEM, "score"]].assign(answer=_answers(series), confidence=on_whole_days(series, "confidence"))
    items = cells.groupby(_ITEM, observed=True).agg(
        days=("score", "size"),
        score=("score", "mean"),
        confidence=("confidence", "mean"),
        scores=("score", "nunique"),
    )
    commonest = cells.groupby([*_ITEM, "answer", "score"], observed=True).size().groupby(_ITEM, observed=True).max()
    items = items.assign(other_days=items["days"] - commonest, changes_score=items.pop("scores") > 1)
    items = items[items["days"] > 1].assign(flips=lambda frame: frame["other_days"] > 0).reset_index()
    return items.sort_values(["changes_score", "other_days"], ascending=False, kind="stable", ignore_index=True)


def flipping_items(flips: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """The rows of `item_flips` that flip, from each model and task in turn, with their questions where known."""
    columns = [*_ITEM, "other_days", "days", "changes_score", "confidence", "question"]
    return with_questions(_in_turn(flips[flips["flips"]], SERIES), items)[columns].dropna(axis="columns", how="all")


def with_questions(rows: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """Add the column `question`, which is missing for a gated task and in a run that keeps no text."""
    keys = {"task": "str", "item": "str"}
    shown = items.loc[~items["gated"], [*keys, "question"]]
    return rows.astype(keys).merge(shown.astype({**keys, "question": "str"}), how="left", on=list(keys))


def parting_answers(series: pd.DataFrame, items: pd.DataFrame, most: int = 6) -> pd.DataFrame:
    """For a few items that flip, taken from each task in turn: the generated text of a best day and of a worst day.

    `shared` is how both begin, and `first` and `second` how each goes on. A gated task is left out, because an answer
    may quote its question.
    """
    written = series[series["output"].notna() & ~series["task"].isin(items.loc[items["gated"], "task"])]
    ways = [item_flips(cells).assign(reasoning=way) for way, cells in written.groupby("reasoning", observed=True)]
    if not ways:
        return pd.DataFrame()
    flips, keys = pd.concat(ways, ignore_index=True).query("flips"), [*_ITEM, "reasoning"]
    rows = []
    for key in _in_turn(flips, ["task"])[keys][:most].itertuples(index=False):
        days = written[(written[keys] == tuple(key)).all(axis=1)].sort_values("score", ascending=False, kind="stable")
        best = days.iloc[0]
        answers = _answers(days)
        worst = days[(days["score"] != best["score"]) | (answers != answers[0])].iloc[-1]
        shared = common_start(best["output"], worst["output"])
        row = {**key._asdict(), "shared": shared}
        for side, cell in (("first", best), ("second", worst)):
            row |= {
                side: cell["output"][len(shared) :],
                f"{side}_date": cell["date"],
                f"{side}_verdict": _verdict(cell),
            }
        rows.append(row)
    return with_questions(pd.DataFrame(rows), items) if rows else pd.DataFrame()


def common_start(first: str, second: str) -> str:
    """What two texts share before they part, without a last word or number that they end differently."""
    shared = os.path.commonprefix([first, second])  # noqa: RUF071
    if any(text[len(shared) : len(shared) + 1].isalnum() for text in (first, second)):
        # A long run of letters is a script without spaces, not a word.
        return re.sub(r"(?<!\w)\w{1,24}\Z", "", shared)
    return shared


def _in_turn(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return rows.loc[rows.groupby(by, observed=True).cumcount().sort_values(kind="stable").index]


def _answers(cells: pd.DataFrame) -> Any:
    """Equal answers get equal numbers, and so do all missing ones."""
    return pd.factorize(cells["prediction"].fillna(cells["output"].where(cells["kind"] == "translation")))[0]


def _verdict(cell: pd.Series) -> str:
    verdict = {1: "right", 0: "wrong"}.get(cell["score"], f"score {cell['score']:.2f}")
    if cell["kind"] == "translation":
        verdict = f"chrF {100 * cell['score']:.1f}"
    return {"cut_off": f"cut off, {verdict}", "unparsed": "no answer found"}.get(cell["status"], verdict)
