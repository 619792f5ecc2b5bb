"""A run beside the tables of Sanz-Guerrero et al. (2026). Columns of their figures start with `paper_`."""

import re
from importlib.resources import files

import pandas as pd

from datedrift_core.analysis.date_effect.calibration import daily_ece
from datedrift_core.analysis.date_effect.ranges import date_spread
from datedrift_core.analysis.leaderboard.planning import expected_ranges
from datedrift_core.analysis.scores import CORPUS, daily_scores
from datedrift_core.analysis.selection import SERIES, comparable, date_series, rows_where, split
from datedrift_core.analysis.variance.factors import factor_table
from datedrift_core.study import load_study
from datedrift_core.tasks.benchmarks import canonical_name

PAPER_DAYS = 366
_TASKS = {"gpqa_diamond": "gpqa", **{name: name for name in ("mmlu", "arc_challenge", "gsm8k", "humaneval")}}
_FACTORS = {"precision": "dtype", "gpu": "device"}
_KEYS = [*SERIES, "metric"]


def published(table: str) -> pd.DataFrame:
    """`date_range`, `no_date` or `factor_cv`."""
    with (files("datedrift_core.analysis.paper") / "paper_tables" / f"{table}.csv").open(encoding="utf-8") as file:
        rows = pd.read_csv(file).replace({"metric": CORPUS})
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


def beside_cv(cells: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """The coefficient of variation of each of the paper's factors, for multiple choice answered directly.

    `accuracy_cv` is that of `variance`, at the fewest shots that a model has; `ece_cv` is given for the date.
    """
    rows = factor_table(
        rows_where(cells, cells["kind"].isin(["choice", "text_choice"]) & cells["reasoning"].eq("direct"))
    )
    rows = rows[rows["cv"].notna() & (rows["shots"] == rows.groupby(SERIES, observed=True)["shots"].transform("min"))]
    rows = rows[[*SERIES, "shots", "factor", "levels", "items"]].assign(accuracy_cv=rows["cv"])
    # It joins a row only at the row's own size: a screened run has an ECE on its few whole days alone.
    ece = date_spread(daily_ece(series)).rename(columns={"days": "levels", "cv": "ece_cv"}).assign(factor="date")
    keys = dict.fromkeys([*SERIES, "factor"], "str") | {"levels": "int64", "items": "int64"}
    rows = rows.astype(keys).merge(ece[[*keys, "ece_cv"]].astype(keys), how="left")
    return rows.merge(published("factor_cv").replace({"factor": _FACTORS}))


def forecast(series: pd.DataFrame, items: list[int]) -> pd.DataFrame:
    """`expected_ranges` over the paper's number of days, or over the measured ones where too little moves for that."""
    rows = expected_ranges(series, [PAPER_DAYS], items)
    return rows[rows["days"] == rows.groupby(["board", "model"])["days"].transform("max")]


def published_for(ours: pd.DataFrame, key: str) -> pd.DataFrame:
    """The paper's nine ranges for each `key`. They have no `model`, so that nothing takes them for one of the run's."""
    rows = ours.assign(paper_task=_paper_tasks(ours))[[key, "paper_task", "metric"]].drop_duplicates()
    rows = rows.astype({"metric": "str"}).merge(published("date_range"))
    return rows[[key, "paper_model"]].assign(range=rows["paper_range"], days=PAPER_DAYS)


def differences(series: pd.DataFrame, signatures: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    """For each series on one of the paper's tasks, the ways in which the run is known to depart from its protocol."""
    rows, same = [], paper_models(models)
    for (model, task), cells in split(series, SERIES):
        if not paper_task(task):
            continue
        first, days = cells.iloc[0], [str(day) for day in cells["date"].unique()]
        signature = " ".join(signatures.loc[(signatures["model"] == model) & (signatures["task"] == task), "signature"])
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
            "greedy decoding": "choice" not in first["kind"] and "greedy(" in signature,
            "options scored by their text": first["kind"] == "text_choice",
            "screened, so most answers are inferred": not cells["measured"].all(),
            "imported, so its prompts and decoding may differ": "source:imported" in signature,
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
