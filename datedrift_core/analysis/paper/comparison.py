"""A run beside the tables of Sanz-Guerrero et al. (2026). Columns of their figures start with `paper_`."""

import re
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis.date_effect.calibration import daily_ece
from datedrift_core.analysis.date_effect.daily import SERIES, daily_scores
from datedrift_core.analysis.date_effect.spread import date_spread
from datedrift_core.analysis.leaderboard.planning import expected_ranges
from datedrift_core.analysis.patterns.trends import FEWEST_DAYS
from datedrift_core.analysis.selection import comparable, date_series
from datedrift_core.analysis.variance.effects import FEW_CHANGES, factor_effects
from datedrift_core.study import load_study
from datedrift_core.tasks.benchmarks import canonical_name

PAPER_DAYS = 366
_TASKS = {
    "mmlu": "mmlu",
    "gpqa_diamond": "gpqa",
    "arc_challenge": "arc_challenge",
    "gsm8k": "gsm8k",
    "humaneval": "humaneval",
}
_METRICS = {"bleu": "BLEU", "chrf": "chrF"}
_FACTORS = {"precision": "dtype", "gpu": "device"}
_KEYS = [*SERIES, "metric"]


def published(table: str) -> pd.DataFrame:
    """`date_range`, `no_date` or `factor_cv`."""
    with (files("datedrift_core.analysis.paper") / "paper_tables" / f"{table}.csv").open(encoding="utf-8") as file:
        rows = pd.read_csv(file).replace({"metric": _METRICS})
    rows = rows.rename(columns={"best_minus_worst": "range"})
    return rows.rename(columns=lambda name: name if name in ("metric", "factor") else f"paper_{name}")


def published_ranges() -> pd.DataFrame:
    """The paper's Tables 1 and 2, with a column for each model."""
    rows = published("date_range").pivot_table("paper_range", ["paper_task", "metric"], "paper_model", sort=False)
    return rows.add_prefix("paper: ").rename_axis(columns=None).reset_index()


def paper_task(task: str) -> str | None:
    """The paper's name for a task that is called after one of its benchmarks. Any year's WMT set counts."""
    name = canonical_name(task) or ""
    pair = re.fullmatch(r"wmt\d\d_(en_(?:de|fi|cs))", name)
    return f"wmt_{pair[1]}" if pair else _TASKS.get(name)


def paper_models(models: pd.DataFrame) -> dict[str, str]:
    """The paper's name for each of `Run.models` that is one of its nine. The id decides: a name can be anything."""

    def stem(model: str) -> str:
        return model.rpartition("/")[2].lower().removeprefix("meta-")

    nine = {stem(model.id): model.label for model in load_study("paper/multiple-choice").models}
    ids = {row.model: stem(row.id if isinstance(row.id, str) else row.model) for row in models.itertuples()}
    return {label: nine[each] for label, each in ids.items() if each in nine}


def beside_ranges(spread: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    """Each range of `date_spread`, with the lowest, median and highest of the paper's nine, and the same model's."""
    rows = spread.loc[spread["days"] > 1, [*_KEYS, "items", "days", "range"]].astype(dict.fromkeys(_KEYS, "str"))
    # An imported log does not say that its right answers were programs.
    rows["metric"] = rows["metric"].mask(_paper_tasks(rows).eq("humaneval") & rows["metric"].eq("accuracy"), "pass@1")
    return _beside(rows, published("date_range"), "paper_range", models)


def beside_no_date(cells: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    """Accuracy and ECE of the prompts with no date, on the tasks for which the paper gives them."""
    cells = comparable(cells[(cells["date_via"] == "none") | cells["date"].isna()])
    # The prompt is the same on every day, so one day stands for all.
    once = date_series(cells.assign(date="")).drop_duplicates([*SERIES, "item"])
    rows = pd.concat([daily_scores(once), daily_ece(once)])[[*_KEYS, "items", "score"]]
    theirs = published("no_date").rename(columns={"paper_accuracy": "accuracy", "paper_ece": "ECE"})
    theirs = theirs.melt(["paper_model", "paper_task"], var_name="metric", value_name="paper_score")
    rows = _beside(rows.astype(dict.fromkeys(_KEYS, "str")), theirs, "paper_score", models)
    return rows[rows["paper_median"].notna()].sort_values(SERIES, kind="stable", ignore_index=True)


def beside_cv(cells: pd.DataFrame, series: pd.DataFrame, order_per_item: bool = False) -> pd.DataFrame:
    """The coefficient of variation of each of the paper's factors, for multiple choice answered directly.

    `accuracy_cv` is that of `factor_effects`, at the fewest shots that a model has; `ece_cv` is given for the date.
    """
    theirs = published("factor_cv").replace({"factor": _FACTORS})
    direct = cells[(cells["kind"] == "choice") & (cells["reasoning"] == "direct")]
    shots = direct["shots"].astype(int)
    direct = direct[shots == shots.groupby([direct[key] for key in SERIES], observed=True).transform("min")]
    # Without log-odds, which the paper does not report, the fits take half as long.
    effects = factor_effects(direct.assign(log_odds=np.nan), order_per_item)
    rows = effects.loc[effects["cv"].notna(), [*SERIES, "shots", "factor", "levels", "items", "cv"]]
    # It joins a row only at the row's own size: a screened run has an ECE on its few whole days alone.
    ece = date_spread(daily_ece(series))[[*SERIES, "days", "items", "cv"]].assign(factor="date")
    ece = ece.rename(columns={"days": "levels", "cv": "ece_cv"})
    texts = dict.fromkeys([*SERIES, "factor"], "str")
    rows = rows.rename(columns={"cv": "accuracy_cv"}).astype(texts).merge(ece.astype(texts), how="left")
    return rows.merge(theirs.astype({"factor": "str"}))


def forecast(series: pd.DataFrame, items: list[int]) -> pd.DataFrame:
    """`expected_ranges` over the paper's number of days, or over the measured ones where too little moves for that.

    For more items than were measured, `if_churn` and `if_shift` are what the range would be if the movement were each
    item's own and averaged out, or were shared by all items and stayed. `range` is missing where too few items change
    to tell which. A score that never moved predicts nothing, and has no rows.
    """
    rows: list[tuple[Any, ...]] = []
    # One model at a time: lined up, each would be cut down to the days of the shortest.
    for (model, task), cells in series.groupby(SERIES, observed=True):
        metric = daily_scores(cells[cells["date"] == cells["date"].iloc[0]])["metric"].iloc[0]
        for board, found in expected_ranges(cells, [PAPER_DAYS], items).groupby("board", sort=False):
            own = next((name for name in _METRICS.values() if board.endswith(f"({name})")), metric)
            size, days, changing = found[["measured_items", "measured_days", "changing"]].iloc[0]
            # Stretched to a year, two items that flip would give a wider range than two items can.
            year = days >= PAPER_DAYS or (days >= FEWEST_DAYS and changing >= FEW_CHANGES)
            length = PAPER_DAYS if year else days
            ranges = found[found["days"] == length].set_index("items")["range"]
            for count in sorted({size, *items}) if ranges[size] > 1e-9 else ():
                limits = ranges[size] * np.array([np.sqrt(size / count), 1] if count > size else [np.nan, np.nan])
                about = (count > size or length > days, size, days, changing)
                rows.append((str(model), str(task), own, count, length, ranges.get(count, np.nan), *limits, *about))
    columns = ["items", "days", "range", "if_churn", "if_shift", "extrapolated", "measured_items", "measured_days"]
    return pd.DataFrame(rows, columns=[*_KEYS, *columns, "changing"])


def differences(series: pd.DataFrame, signatures: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    """For each series on one of the paper's tasks, the ways in which the run is known to depart from its protocol."""
    rows, same = [], paper_models(models)
    for (model, task), cells in series.groupby(SERIES, observed=True):
        if not paper_task(task):
            continue
        first, days = cells.iloc[0], [str(day) for day in cells["date"].unique()]
        signature = " ".join(signatures.loc[(signatures["model"] == model) & (signatures["task"] == task), "signature"])
        imported = "source:imported" in signature
        found = {
            "not one of its models": model not in same,
            f"{len(days):,} of {PAPER_DAYS} days": len(days) < PAPER_DAYS,
            "days outside 2024": not all(day.startswith("2024-") for day in days),
            "not the WMT16 test set": first["kind"] == "translation" and "16" not in task,
            f"{first['shots']} shots": int(first["shots"]) > 0,
            "chain of thought": first["reasoning"] == "cot",
            f"the date comes through `date_via: {first['channel']}`": isinstance(first["channel"], str)
            and first["channel"] != "system",
            f"the wording {first['wording']}": first["wording"] != "none",
            "greedy decoding": first["kind"] != "choice" and "greedy(" in signature,
            "screened, so most answers are inferred": not cells["measured"].all(),
            "imported, so its prompts and decoding may differ": imported,
        }
        ways = "; ".join(way for way, applies in found.items() if applies)
        rows.append((str(model), str(task), cells["item"].nunique(), ways or "none known"))
    return pd.DataFrame(rows, columns=[*SERIES, "items", "differs_from_the_paper"])


def _paper_tasks(rows: pd.DataFrame) -> pd.Series:
    return rows["task"].map(paper_task).astype("str")


def _beside(rows: pd.DataFrame, theirs: pd.DataFrame, value: str, models: pd.DataFrame) -> pd.DataFrame:
    """The paper's columns are missing where it lacks the task or the metric."""
    keys = ["paper_task", "metric"]
    summary = theirs.groupby(keys)[value].agg(paper_lowest="min", paper_median="median", paper_highest="max")
    rows = rows.assign(paper_task=_paper_tasks(rows), paper_model=rows["model"].map(paper_models(models)).astype("str"))
    rows = rows.merge(summary.reset_index(), how="left", on=keys)
    rows = rows.merge(theirs.rename(columns={value: "paper_same_model"}), how="left", on=[*keys, "paper_model"])
    return rows.drop(columns=["paper_task", "paper_model"])
