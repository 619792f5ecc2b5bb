"""Grade a run's stored answers again, with today's graders and no model."""

from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from datedrift_core.columns import LOG_PROBS
from datedrift_core.errors import InputError, log
from datedrift_core.store.load import read_folder
from datedrift_core.store.manifest import PlanTables
from datedrift_core.store.parts import FAILED, SCHEMA, read_parts
from datedrift_core.store.shards import run_parts
from datedrift_core.store.writer import RunWriter, open_writer
from datedrift_core.study import load_study
from datedrift_core.study.items import TaskItems, select_items
from datedrift_core.sweep.grading import Result, graded_result
from datedrift_core.sweep.judge import judge_items
from datedrift_core.tasks.harness import HARNESS
from datedrift_core.tasks.item import item_digest

_OF_THE_LETTER = ("confidence", "letter_mass", "log_odds", "margin", LOG_PROBS)


def regrade(folder: Path, data_dir: Path | None = None, unsafe_code: bool = False) -> tuple[int, int]:
    """How many answers were graded, and how many of their scores changed. The earlier grades stay in their parts."""
    run = read_folder(folder, [])
    if not (written := run.manifest.get("study")):
        raise InputError(f"{folder} was imported, so it has no items to grade against. Use `datedrift grade`.")
    tasks, whole = [], {"limit": None, "per_subject": None, "time_dependent": "keep"}
    for spec in written["tasks"]:
        if spec.get("python") or spec["source"].startswith(HARNESS):
            # Loading it would run code that the run names.
            log.warning(f"Left as it is: {spec['source']}. Sweeping the study again grades its stored answers anew.")
            continue
        # The models and notebooks may be gone by now, and are not needed.
        keys = {key: written.get(key) for key in ("dates", "sample_seed", "order_per_item")}
        study = load_study({**keys, "models": ["unused"], "tasks": [spec | whole]}, data_dir=data_dir)
        tasks.append(task := select_items(study.tasks[0], study, judge_items))
        digests, asked = {item.id: item_digest(item) for item in task.items}, run.plan.items
        for row in asked[asked["task"] == task.name].itertuples():
            if digests.get(row.item) != row.digest:
                raise InputError(f'{task.spec.source}: item "{row.item}" has changed since the sweep. Sweep it again.')
    with open_writer(folder) as writer:
        return regrade_stored(writer, run.plan, tasks, unsafe_code)


def regrade_stored(writer: RunWriter, plan: PlanTables, tasks: list[TaskItems], unsafe_code: bool) -> tuple[int, int]:
    """The planned cells of these tasks. If a scorer fails, nothing is changed."""
    members = plan.members.groupby("group")["item_key"].agg(set)
    planned = dict(zip(plan.settings["setting_key"], plan.settings["group"].map(members), strict=True))
    latest: dict[tuple[int, int], Result] = {}
    for table in read_parts(run_parts(writer.folder), []):
        has_text = pc.if_else(pc.equal(table["status"], FAILED), table["prediction"], table["output"]).is_valid()
        for row in table.filter(has_text).to_pylist():
            if row["item_key"] in planned.get(row["setting_key"], ()):
                latest[row["setting_key"], row["item_key"]] = row
    pairs = [pair for task in tasks for pair in _regraded(task, latest.values(), unsafe_code)]
    if rows := [new for old, new in pairs if new != old]:
        own = [(name, pa.string()) for name in rows[0] if name not in SCHEMA.names]
        writer.add_table(pa.Table.from_pylist(rows, pa.schema([*SCHEMA, *own])))
    return len(pairs), sum(old["score"] != new["score"] for old, new in pairs)


def _regraded(task: TaskItems, rows: Iterable[Result], unsafe_code: bool) -> Iterator[tuple[Result, Result]]:
    """Each of the task's rows before and after. The same answer on many days is graded once."""
    items = {item.id: item for item in task.items}
    asked: dict[tuple[str, int, date | None, str], list[Result]] = {}
    for row in (row for row in rows if row["task"] == task.name):
        day = date.fromisoformat(row["date"]) if task.answer_on else None
        text = row["prediction" if row["status"] == FAILED else "output"]
        asked.setdefault((row["item"], row["order"], day, text), []).append(row)
    shown = [task.shown(items[item], order, day) for item, order, day, _ in asked]
    grades = task.direct.grade(shown, [text for *_, text in asked], unsafe_code=unsafe_code) if asked else []
    for ((*_, text), alike), grade in zip(asked.items(), grades, strict=True):
        for row in alike:
            cut_off = row["answer" if row["status"] == FAILED else "status"] == "cut_off"
            new = graded_result(task, task.kind_at(row["reasoning"]), grade, text, cut_off)
            stale = dict.fromkeys(_OF_THE_LETTER if new["prediction"] != row["prediction"] else ())
            yield row, {**row, **new, **stale}
