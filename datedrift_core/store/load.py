"""Read one run folder, or several as one run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.columns import CONTEXT, EXCLUDED_BY_STUDY, FACTORS, IDENTITY, LOG_PROBS, RESULTS
from datedrift_core.errors import InputError
from datedrift_core.store.cells import INFERRED, MEASURED, best_rows, cell_states, joined, numbered, read_cells, take
from datedrift_core.store.imported import as_levels
from datedrift_core.store.manifest import MANIFEST, PlanTables, read_manifest, read_plan
from datedrift_core.store.notes import NOTED_COLUMNS, notes_on
from datedrift_core.store.parts import KEYS
from datedrift_core.store.run import Run
from datedrift_core.store.shards import shard_folders, shard_notes
from datedrift_core.store.signatures import signature_table

Location = str | os.PathLike[str]
COLUMNS = (*IDENTITY, *CONTEXT, *RESULTS, LOG_PROBS)
_CELL = ["model", "task", *KEYS]


@dataclass
class Folder:
    path: Path
    manifests: dict[Path, dict[str, Any]]  # its own and its shards'
    current: Path  # which of them says what the study is
    plan: PlanTables
    cells: pd.DataFrame  # the current study's, with their keys, the failed ones too
    superseded: int
    notes: list[str]

    @property
    def manifest(self) -> dict[str, Any]:
        return self.manifests[self.current]


def read_folder(path: Path, columns: Sequence[str] = COLUMNS) -> Folder:
    """A run's folder together with its shards. They share one plan: that of the last sweep."""
    shards = shard_folders(path)
    homes = shards if shards and not (path / MANIFEST).exists() else [path, *shards]
    manifests = {each: read_manifest(each) for each in homes}
    last = max(manifests.values(), key=lambda manifest: manifest.get("written", ""))
    current = max(
        (each for each, manifest in manifests.items() if manifest.get("study") == last.get("study")),
        key=lambda each: (-len(manifests[each].get("unplanned", [])), manifests[each].get("written", "")),
    )
    plan = read_plan(current, manifests[current])
    stored, damaged = read_cells(path, [*columns, *_own_factors(manifests.values())])
    planned = _planned(stored, plan)
    notes = [
        f"{part} is truncated or damaged, so its cells are left out. Run the study again to compute them."
        for part in damaged
    ]
    notes += [
        f"{each} was swept with another study, model or precision than {current}, whose cells are the ones shown."
        for each in shards
        if manifests[each]["plan"] != manifests[current]["plan"]
        and not manifests[each].get("unplanned")
        and not planned.all()
    ]
    superseded = int((~planned & (cell_states(stored) == MEASURED)).sum())
    cells = stored if planned.all() else take(stored, np.flatnonzero(planned))
    return Folder(path, manifests, current, plan, cells, superseded, [*notes, *manifests[current].get("notes", [])])


def _planned(stored: pd.DataFrame, plan: PlanTables) -> np.ndarray:
    settings, items = (stored[name].cat for name in KEYS)
    groups = pd.Index(plan.members["group"].unique())
    # The fill value keeps the keys integers; a missing value would round them to floats.
    group_of = plan.settings.set_index("setting_key")["group"].reindex(settings.categories, fill_value=-1)
    # Each pair of a group and an item as one number. The spare one stands for an item that has no cell.
    width = len(items.categories) + 1
    members = groups.get_indexer(plan.members["group"]) * width + items.categories.get_indexer(plan.members["item_key"])
    pairs = (groups.get_indexer(group_of) * width)[settings.codes] + items.codes.to_numpy()
    return np.asarray(pd.Series(pairs, copy=False).isin(members))


def _own_factors(manifests: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for manifest in manifests for name in manifest.get("own_factors", [])))


def _runs_in(path: Path) -> list[Path]:
    """The folder itself, or the runs in it if it is none."""

    def is_run(folder: Path) -> bool:
        return (folder / MANIFEST).exists() or bool(shard_folders(folder))

    return [path] if is_run(path) else sorted(filter(is_run, path.glob("[!.]*/"))) or [path]


def load_run(path: Location | Iterable[Location], *more: Location) -> Run:
    """Open a run. Several folders, such as the same study on two devices, are read as one; so is a folder of runs."""
    return _load([*([path] if isinstance(path, str | os.PathLike) else path), *more], COLUMNS)


def load_status(paths: Sequence[Location]) -> Run:
    """The same in a fraction of the memory, for its progress and notes: most columns of `cells` are left out."""
    return _load(paths, NOTED_COLUMNS)


def _load(given: Sequence[Location], columns: Sequence[str]) -> Run:
    if not given:
        raise InputError("No run was given. Name at least one run folder.")
    paths = {run.resolve(): run for each in given for run in _runs_in(Path(each))}.values()
    compared = [*IDENTITY, "channel"] if len(paths) > 1 else []
    folders = [read_folder(each, [*columns, *compared]) for each in paths]
    manifests = [manifest for folder in folders for manifest in folder.manifests.values()]
    own = _own_factors(manifests)
    _keep_different_things_apart(folders)
    for folder in folders:
        if "dtype" in folder.cells and folder.manifest["levels"].get("dtype") == ["auto"]:
            folder.manifest["levels"]["dtype"] = list(folder.cells["dtype"].unique())  # to keep its place in the order
        study, states = folder.manifest.get("study"), cell_states(folder.cells)
        # An inferred cell is done only for a study that asks for screening.
        folder.cells["done"] = states >= (MEASURED if study and not study.get("screen") else INFERRED)
        folder.cells["picked"] = folder.cells["inclusion"].notna() & (states == INFERRED).any()
        folder.cells["order_per_item"] = bool((study or folder.manifest).get("order_per_item"))
        for name in own:  # a run that does not vary the factor has no such line in its prompts
            folder.cells[name] = as_levels(folder.cells, name, "")
    stored = joined([folder.cells for folder in folders])
    if len(folders) > 1:
        stored = _once_for_each_device(stored)
        _refuse_rivals(stored, folders, own)
    progress = _progress(folders, stored)
    cells = _tidy(stored, columns, own, folders)
    notes = shard_notes(manifests) if progress["left"].any() else []
    notes += notes_on(cells, progress) + [note for folder in folders for note in folder.notes]
    items = pd.concat([folder.plan.items for folder in folders]).drop_duplicates(["task", "item"], ignore_index=True)
    studies = [folder.manifest["study"] for folder in folders if folder.manifest.get("study")]
    excluded = _listed(folders, "excluded", ["task", "item", "reason"])
    names = list(dict.fromkeys(folder.manifest["name"] for folder in folders))
    return Run(
        # Several names come from one location only if it is a folder of runs.
        name=Path(given[0]).resolve().name if len(given) == 1 < len(names) else " + ".join(names),
        paths=[folder.path for folder in folders],
        studies=[study for place, study in enumerate(studies) if study not in studies[:place]],
        cells=cells,
        items=items.drop(columns="digest"),
        models=_models(folders),
        signatures=signature_table(row for folder in folders for row in folder.manifest.get("signatures", [])),
        progress=progress,
        excluded=excluded.assign(time_dependent=excluded["reason"] != EXCLUDED_BY_STUDY),
        notes=list(dict.fromkeys(notes)),
        superseded=sum(folder.superseded for folder in folders),
    )


def _once_for_each_device(stored: pd.DataFrame) -> pd.DataFrame:
    """A cell that was measured anywhere is inferred or failed nowhere. Among equals, the first folder's counts.

    Cells that screening picked give way too: without the inferred ones, they would be a sample of the least steady.
    """
    ranks = pd.Series(cell_states(stored))
    ranks += (ranks == MEASURED) & ~stored["picked"]
    best = (ranks == ranks.groupby(numbered(stored, _CELL)).transform("max")).to_numpy()
    rows = np.flatnonzero(best)[::-1]
    once = best_rows(numbered(stored, [*_CELL, "device"])[rows], stored["done"].to_numpy()[rows])
    return take(stored, rows[once][::-1])


def variant(variants: list[dict[str, Any]], facts: dict[str, Any]) -> int:
    """The number of the first variant that these facts do not contradict, counted from 1. It may be a new one."""
    for number, known in enumerate(variants, 1):
        if all(known.get(name, value) == value for name, value in facts.items()):
            known.update(facts)
            return number
    variants.append(dict(facts))
    return len(variants)


def _keep_different_things_apart(folders: list[Folder]) -> None:
    """Two runs may give one name to different models, prompts or items. Pooled, that would pass for a date effect."""
    seen: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
    for folder in folders:
        for column, definitions in folder.manifest.get("definitions", {}).items():
            for name, definition in definitions.items():
                items = folder.plan.items.loc[folder.plan.items["task"] == name, ["item", "digest"]]
                facts = {"": definition} | (dict(items.to_numpy()) if column == "task" else {})
                if (number := variant(seen[column, name], facts)) > 1:
                    _rename(folder, column, name, f"{name} ({number})")


def _rename(folder: Folder, column: str, name: str, label: str) -> None:
    for frame in (folder.cells, folder.plan.settings, folder.plan.items):
        if column in frame:
            frame[column] = frame[column].map(lambda old: label if old == name else old)
    if column in folder.cells:
        folder.cells[column] = folder.cells[column].astype("category")
    for section in ("models", "signatures", "excluded", "unplanned"):
        for row in folder.manifest.get(section, []):
            if row.get(column) == name:
                row[column] = label
    folder.notes.append(f'The {column} "{name}" was set up differently in {folder.path.name}, so it is "{label}" here.')


def _refuse_rivals(stored: pd.DataFrame, folders: list[Folder], own: list[str]) -> None:
    """What renaming cannot settle: one cell twice, or an item whose examples or channel change with the folder."""
    asking = ["model", "task", "item", *FACTORS, *own]
    swept = np.flatnonzero(stored["dtype"] != FACTORS["dtype"])
    ways = pd.Series(numbered(stored, [*asking, "item_key", "channel"])[swept])
    asked = stored[asking].iloc[swept[~ways.duplicated()]]
    twice = pd.Series(numbered(stored, [*IDENTITY, *own, "device"])).duplicated().to_numpy()
    rivals = pd.concat([stored.loc[twice, asking], asked[asked.duplicated()]])
    if len(rivals):
        first = rivals.iloc[0]
        raise InputError(
            f'{", ".join(str(folder.path) for folder in folders)}: these runs hold item "{first["item"]}" of '
            f"{first['task']} for {first['model']} at the same factor levels, but asked in different ways or imported "
            "twice. Read them apart, give the tasks or models different names, or import their logs in one command."
        )


def _progress(folders: list[Folder], stored: pd.DataFrame) -> pd.DataFrame:
    by = ["model", "task"]
    settings = pd.concat([folder.plan.settings for folder in folders]).drop_duplicates()
    members = pd.concat([folder.plan.members for folder in folders]).drop_duplicates()
    # A setting that several folders plan with overlapping items counts each item once.
    groups = settings.groupby([*by, "setting_key"], sort=False)["group"].agg(frozenset)
    sizes = {each: members.loc[members["group"].isin(each), "item_key"].nunique() for each in set(groups)}
    planned = groups.map(sizes).groupby(level=by, sort=False).sum()
    unplanned = _listed(folders, "unplanned", [*by, "cells"]).groupby(by, sort=False)["cells"].max()
    if len(unplanned := unplanned[~unplanned.index.isin(planned.index)]):
        planned = pd.concat([planned, unplanned])
    states = stored[[*by, "done"]].assign(failed=cell_states(stored) < INFERRED)
    if len(folders) > 1:
        states = states.iloc[best_rows(numbered(stored, _CELL), stored["done"].to_numpy())]
    counts = pd.DataFrame(0, index=planned.index, columns=["done", "failed"])
    for pair in planned.index:
        own = (states["model"] == pair[0]) & (states["task"] == pair[1])
        counts.loc[pair] = [(own & states[name]).sum() for name in counts]
    return counts.assign(left=planned - counts.sum(axis=1)).astype("int64").reset_index()


def _tidy(stored: pd.DataFrame, columns: Sequence[str], own: list[str], folders: list[Folder]) -> pd.DataFrame:
    """The finished cells, in order. This uses `stored` up."""
    rows = np.flatnonzero(cell_states(stored) >= INFERRED)
    columns = [name for name in columns if name != LOG_PROBS] + [name for name in stored if name.startswith("logprob_")]
    columns += ["order_per_item", *own]
    for name in stored.columns.difference(columns):
        del stored[name]
    cells = stored if len(rows) == len(stored) else take(stored, rows)
    del rows
    for column in cells.columns.intersection([*IDENTITY, *own, *CONTEXT, "device"]):
        present = list(cells[column].dropna().unique())
        if column == "item":
            listed = [item for folder in folders for item in folder.plan.items["item"]]
        else:
            listed = [level for folder in folders for level in folder.manifest["levels"].get(column, [])]
        order = sorted(present) if column == "date" else dict.fromkeys([*listed, *present])
        found = set(present)
        cells[column] = cells[column].cat.set_categories([level for level in order if level in found], ordered=True)
    if "item" not in cells:
        return cells
    order_of_cells = numbered(cells, ["model", "task", "date", *IDENTITY[4:], *own, "item"]).argsort(kind="stable")
    cells = take(cells, order_of_cells)
    for column in cells.select_dtypes("category").columns.intersection(list(RESULTS)).drop("device"):
        coded = cells[column].array
        cells[column] = coded.categories.astype("str").array.take(coded.codes, allow_fill=True)
    cells = cells[columns]
    dates = cells["date"].array
    cells.insert(4, "day", pd.to_datetime(dates.categories).as_unit("s").array.take(dates.codes, allow_fill=True))
    cells.attrs["rated_tasks"] = list(cells["task"][(cells["score"] < 0) | (cells["score"] > 1)].unique())
    cells.attrs["own_factors"] = own
    return cells


def _listed(folders: list[Folder], section: str, columns: list[str]) -> pd.DataFrame:
    rows = [row for folder in folders for row in folder.manifest.get(section, [])]
    return pd.DataFrame(rows, columns=columns).drop_duplicates(ignore_index=True)


def _models(folders: list[Folder]) -> pd.DataFrame:
    rows: dict[str, dict[str, Any]] = {}
    for folder in folders:
        for model in folder.manifest["models"]:
            template = model.get("template") and str(folder.current / "templates" / Path(model["template"]).name)
            rows.setdefault(model["model"], {**model, "template_path": template})
    columns = ["model", "id", "revision", "template_path", "template_variables", "channels"]
    return pd.DataFrame(rows.values(), columns=columns)
