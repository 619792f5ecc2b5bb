"""Simulated runs that are hard to report."""

import numpy as np
import pandas as pd
from simulate import simulate_cells

from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds import get_kind

MARKUP = '</script><script>window.broken = 1</script><img src=x onerror="window.broken = 1"> $a$ *b* [c](d) {{ 7*7 }}'
MODEL = "=org/<b>\"odd\" $m$ 'x'</b>"
SECRET = "a-gated-question"
WORDS = ["der", "Hund", "sieht", "heute", "eine", "kleine", "Katze", "im", "alten", "Garten", "am", "Fluss"]


def generated(kind, task, **options):
    """Cells of a task whose answers are text, derived from the simulated choices."""
    cells = simulate_cells(tasks=[task], date_sd=0.3, **options).assign(kind=kind, subject="")
    number = cells["prediction"].map({"A": "1", "B": "2", "C": "3", "D": "4"})
    cells["output"] = f"First {MARKUP}\nThen it must be " + number + "0 in all.\nAnswer: " + number
    cells["prediction"], cells["answer"] = (number, "1") if kind == "number" else (None, None)
    cells[["confidence", "letter_mass", "log_odds", "n_options"]] = np.nan
    if kind == "translation":
        rng = np.random.default_rng(0)
        cells["output"] = [" ".join(word for word in WORDS if rng.random() > 0.1) for _ in range(len(cells))]
        item = Item("0", "The dog", " ".join(WORDS), extra={"source_language": "en", "target_language": "de"})
        grades = get_kind("translation").grade([item] * len(cells), list(cells["output"]))
        for column in ("score", "bleu_stats", "chrf_stats"):
            cells[column] = [getattr(grade, column) for grade in grades]
    return cells


def awkward_run():
    """Cells and items: every kind of task, a gated one, controls, holes, and markup wherever text can go."""
    size = {"models": ["alpha", MODEL], "items": 12, "days": 7}
    quiz = simulate_cells(
        **{**size, "items": 30},
        date_sd=0.3,
        date_via=["auto", "none"],
        wording=["none", "expert"],
        reasoning=["direct", "cot"],
    )
    thinks = quiz["reasoning"] == "cot"
    quiz.loc[thinks, "output"] = "Let me think. The answer is " + quiz["prediction"] + "."
    quiz.loc[thinks, ["confidence", "letter_mass", "log_odds"]] = np.nan
    sums = generated("number", "sums", **size)
    sums.loc[sums.index % 9 == 0, ["status", "score", "prediction"]] = ["cut_off", 0.0, None]
    sums.loc[sums.index % 11 == 1, ["status", "score", "prediction"]] = ["unparsed", 0.0, None]
    gated = generated("number", "gated", **size)
    gated["output"] = f"{SECRET} " + gated["output"]
    others = [generated("code", "programs", **size), generated("translation", "en_de", **size).iloc[:-5]]
    cells = pd.concat([quiz, sums, gated, *others], ignore_index=True)
    items = cells[["task", "item", "subject"]].drop_duplicates(["task", "item"]).astype(str)
    hidden = items["task"] == "gated"
    return cells, items.assign(gated=hidden, question=np.where(hidden, SECRET, f"=1+1 {MARKUP}"))


def uneven_cells(days=60):
    """Models that differ in their days, items and factors, as when several studies are read as one."""
    year = simulate_cells(["lab/small", "lab/large", "other/dated"], ["arc"], items=30, days=days, date_sd=0.15)
    some = year["date"].cat.categories[:: days // 6]
    year = year[(year["model"] != "other/dated") | year["date"].isin(some)]
    size = {"items": 12, "days": 2, "wording": ["none", "expert"], "order": [0, 1, 2]}
    crossed = simulate_cells(["lab/small", "lab/large"], ["arc"], **size).query("wording != 'none' or order != 0")
    sums = generated("number", "sums", models=["lab/large"], items=6, days=4)
    seeds = [sums.assign(seed=seed, score=sums["score"].sample(frac=1, random_state=seed).array) for seed in range(3)]
    return pd.concat([year, crossed, *seeds], ignore_index=True)


def papers_grid(items=4):
    """9 models on 8 tasks on every day of 2024; six simulated days, repeated, keep it cheap."""
    week = simulate_cells(
        [f"lab/model-{n}" for n in range(9)], [f"task-{n}" for n in range(8)], items=items, days=6, date_sd=0.3
    )
    year = (
        np.random.default_rng(0)
        .permutation(pd.date_range("2024-01-01", "2024-12-31").strftime("%Y-%m-%d"))
        .reshape(-1, 6)
    )
    return pd.concat(week.assign(date=days[week["date"].cat.codes]) for days in year)
