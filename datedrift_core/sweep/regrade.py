"""Grade a run's stored answers again, with today's graders and no model."""

from pathlib import Path

import pyarrow as pa

from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError
from datedrift_core.store.load import read_folder
from datedrift_core.store.parts import FAILED, SCHEMA
from datedrift_core.store.writer import open_writer
from datedrift_core.study import load_study
from datedrift_core.study.items import select_items
from datedrift_core.study.schema import TimeDependent
from datedrift_core.sweep.describe import item_digest
from datedrift_core.sweep.judge import judge_items
from datedrift_core.sweep.measure import graded_result
from datedrift_core.tasks.kinds import get_kind


def regrade(folder: Path, data_dir: Path | None = None, unsafe_code: bool = False) -> tuple[int, int]:
    """How many answers were graded, and how many of their scores changed. The earlier grades stay in their parts."""
    if not read_folder(folder).manifest.get("study"):
        raise InputError(f"{folder} was imported, so it has no items to grade against. Use `datedrift grade`.")
    with open_writer(folder) as writer:
        run = read_folder(folder)
        # The models and notebooks may be gone by now, and are not needed.
        study = load_study({**run.manifest["study"], "models": ["unused"], "notebooks": []}, data_dir=data_dir)
        digests = run.plan.items.set_index(["task", "item"])["digest"]
        stored = run.cells[run.cells["output"].notna() & (run.cells["status"] != FAILED)]
        everything = {"limit": None, "per_subject": None, "time_dependent": TimeDependent(keep=True)}
        rows, changed = [], 0
        for spec in study.tasks:
            task = select_items(spec.model_copy(update=everything), study, judge_items)
            items = {item.id: item for item in task.items}
            own = stored[stored["task"] == task.name].astype(object).assign(log_probs=None)
            cells = pa.Table.from_pandas(own, SCHEMA, preserve_index=False).to_pylist()
            for item in {cell["item"] for cell in cells}:
                if item not in items or item_digest(items[item]) != digests[task.name, item]:
                    raise InputError(f'{spec.source}: item "{item}" has changed since the sweep. Run the study again.')
            shown = [task.shown(items[cell["item"]], cell["order"], parse_date(cell["date"])) for cell in cells]
            grades = get_kind(task.kind, "cot").grade(
                shown, [cell["output"] for cell in cells], unsafe_code=unsafe_code
            )
            for cell, grade in zip(cells, grades, strict=True):
                rows.append({**cell, **graded_result(grade, cell["status"] == "cut_off")})
                changed += grade.score != cell["score"]
        if rows:
            writer.add_table(pa.Table.from_pylist(rows, SCHEMA))
    return len(rows), changed
