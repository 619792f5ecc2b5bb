"""Fetch the questions of public benchmarks for a run that was stored without them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from datedrift_core.errors import InputError, log
from datedrift_core.store import Run
from datedrift_core.store.manifest import MANIFEST, read_manifest, read_plan
from datedrift_core.store.shards import shard_folders
from datedrift_core.tasks.benchmarks import canonical_name
from datedrift_core.tasks.item import item_digest
from datedrift_core.tasks.sources import load_items


def with_item_text(run: Run, data_dir: Path | None) -> Run:
    """Only benchmarks that have a name are read, never a path that a manifest gives, and no gated one.

    An item gets a text only if that has the digest which the run stored. A note says where text is still missing.
    """
    if not (lacking := run.items["question"].isna() & ~run.items["gated"]).any():
        return run
    others = set(run.items["task"]) - set(run.items.loc[lacking, "task"])
    tasks = [task for study in run.studies for task in study.get("tasks", ())]
    named = {name: task.get("name") or name for task in tasks if (name := canonical_name(str(task.get("source"))))}
    texts, remedy = {}, ""
    for name in (
        name for name, task in named.items() if task not in others and task in set(run.items["task"]) | {name}
    ):
        remedy = " To show them, build the report with `--data-dir`, a folder that holds the benchmark's files."
        try:
            found = load_items(name, data_dir=data_dir)
        except InputError as error:
            log.info(f"No questions of {name} are shown: {error}")
            continue
        for item in () if found.gated else found.items:
            texts[item_digest(item)] = item
    items = run.items.astype({"question": object, "options": object})
    if texts:
        stored = _digests(run).reindex(pd.MultiIndex.from_frame(items[["task", "item"]])).set_axis(items.index)
        matched = stored[lacking & stored.isin(texts)].map(texts)
        items.loc[matched.index, "question"] = matched.map(lambda item: item.question)
        items.loc[matched.index, "options"] = matched.map(lambda item: list(item.options))
    missing = items.loc[lacking & items["question"].isna(), "task"].value_counts(sort=False)
    counts = ", ".join(f"{task} ({number:,})" for task, number in missing.items() if number)
    notes = [f"Items whose text is not in the run are shown by their id: {counts}.{remedy}"] if counts else []
    return replace(run, items=items.astype({"question": "str"}), notes=[*run.notes, *notes])


def _digests(run: Run) -> pd.Series:
    """By task and item. Where two folders mean different items by one id, there is none."""
    folders = [one for path in run.paths for one in (path, *shard_folders(path)) if (one / MANIFEST).exists()]
    rows = pd.concat(read_plan(one, read_manifest(one)).items[["task", "item", "digest"]] for one in folders)
    return rows.drop_duplicates().drop_duplicates(["task", "item"], keep=False).set_index(["task", "item"])["digest"]
