"""Make a run folder from cells that were measured elsewhere."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from datedrift_core.columns import CONTEXT, FACTORS, IDENTITY, LOG_PROBS, own_factors
from datedrift_core.errors import InputError
from datedrift_core.keys import key
from datedrift_core.store.cells import numbered
from datedrift_core.store.manifest import ITEM_COLUMNS, MANIFEST, PlanTables, write_manifest
from datedrift_core.store.parts import KEYS, SCHEMA, part_paths
from datedrift_core.store.writer import open_writer

_DEFAULTS = {**FACTORS, "kind": "choice", "subject": "", "measured": True, "status": "ok", "device": "unknown"}
_PART_ROWS = 100_000


def write_run(
    folder: str | Path, cells: pd.DataFrame, *, name: str, items: pd.DataFrame | None = None, notes: Sequence[str] = ()
) -> Path:
    """`cells` needs `model`, `task`, `item` and `score`; any other column of a run is optional.

    `cells.attrs["own_factors"]` names the columns that are further factors.
    """
    folder, own = Path(folder), own_factors(cells)
    rows = with_defaults(cells.reset_index(drop=True), own)
    listed = rows[["task", "item", "subject"]].drop_duplicates() if items is None else items
    listed = listed.assign(gated=listed.get("gated", False), digest="").drop_duplicates(["task", "item"])
    listed = listed.astype(dict.fromkeys(["task", "item"], "str")).reindex(columns=ITEM_COLUMNS)
    plan = PlanTables(*_add_keys(rows, own), listed.astype({"subject": "str"}))
    levels = {name: rows[name].cat.categories.tolist() for name in ("model", "task", *FACTORS, *own) if name in cells}
    description = {
        "name": name,
        "levels": levels,
        "own_factors": own,
        "order_per_item": "order_per_item" in rows and bool(rows["order_per_item"].eq(True).any()),
        "models": [{"model": model} for model in levels["model"]],
        "signatures": _signatures(rows),
        "notes": list(notes),
    }
    with open_writer(folder) as writer:
        if (folder / MANIFEST).exists() or part_paths(folder):
            raise InputError(f"{folder} already holds a run. Give a new folder; `report` reads several as one.")
        for start in range(0, len(rows), _PART_ROWS):
            writer.add_table(_part(rows.iloc[start : start + _PART_ROWS], own))
        write_manifest(folder, description, plan)
    return folder


def with_defaults(cells: pd.DataFrame, own: Sequence[str], kind: str = "choice") -> pd.DataFrame:
    """The cells with every column that says what was asked, as categories in the order of their first rows."""
    rows, defaults = cells.copy(deep=False), {**_DEFAULTS, **dict.fromkeys(own, ""), "kind": kind}
    for name in dict.fromkeys([*IDENTITY, *CONTEXT, *defaults]):
        rows[name] = as_levels(rows, name, defaults.get(name))
    rows.attrs["own_factors"] = own
    return rows


def as_levels(cells: pd.DataFrame, name: str, default: object = None) -> pd.Categorical:
    """A column as categories, in the order of their first rows. `default` fills its gaps, or stands in for it."""
    column = cells[name].array if name in cells else pd.Categorical.from_codes(np.full(len(cells), -1, np.int8), [])
    if not isinstance(column, pd.Categorical):
        column = pd.Categorical.from_codes(*pd.factorize(np.asarray(column)))
    if default is None or not column.isna().any():
        return column
    column = column.set_categories([*dict.fromkeys([default, *column.categories])]).fillna(default)
    return column.set_categories(column.unique().tolist())


def _add_keys(rows: pd.DataFrame, own: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the rows their keys; returns the plan's settings and members."""
    names = [*(name for name in IDENTITY if name != "item"), *own, "device"]
    numbers = pd.Series(pd.factorize(numbered(rows, names))[0])
    item_keys = np.array([key(item) for item in rows["item"].cat.categories], np.int64)[rows["item"].cat.codes]
    # Two imports of one model on one date are different measurements, even where their names agree.
    content = [hashlib.sha256(array).hexdigest() for array in (item_keys, np.array(rows["score"], float))]
    setting_keys, settings, members = np.empty(len(rows), np.int64), [], {}
    for places in numbers.groupby(numbers).indices.values():
        levels, keys = [rows[name].array[places[0]] for name in names], np.unique(item_keys[places])
        if len(keys) < len(places):
            item = rows["item"].iloc[places].mode()[0]
            raise InputError(
                f'Item "{item}" of {levels[1]} occurs twice for {levels[0]} with the same date and factors. '
                "Tell the rows apart with a `repeat` column."
            )
        setting_keys[places], group = key(content, *map(str, levels)), key(hashlib.sha256(keys).hexdigest())
        settings.append((*levels[:2], setting_keys[places[0]], group))
        members[group] = pd.DataFrame({"group": group, KEYS[1]: keys})
    rows[KEYS[0]], rows[KEYS[1]] = setting_keys, item_keys
    return pd.DataFrame(settings, columns=["model", "task", KEYS[0], "group"]), pd.concat(members.values())


def _part(rows: pd.DataFrame, own: Sequence[str]) -> pa.Table:
    columns = {}
    for field in [*SCHEMA, *(pa.field(name, pa.string()) for name in own)]:
        empty = field.name not in rows or rows[field.name].isna().all()
        columns[field.name] = (pa.nulls(len(rows)) if empty else pa.array(rows[field.name])).cast(field.type)
    if letters := sorted(rows.filter(regex=r"^logprob_[A-Z]$")):
        values = rows[letters].to_numpy(float)
        shown = np.logical_or.accumulate(~np.isnan(values[:, ::-1]), axis=1)[:, ::-1]  # up to each row's last option
        offsets = np.append(0, shown.sum(axis=1).cumsum())
        columns[LOG_PROBS] = pa.ListArray.from_arrays(offsets, values[shown], mask=pa.array(~shown[:, 0]))
    return pa.table(columns)


def _signatures(rows: pd.DataFrame) -> list[dict[str, str]]:
    signatures = []
    for (model, task), block in rows[["model", "task", "item", "date"]].groupby(["model", "task"], sort=False):
        days = sorted(block["date"].dropna().unique())
        dates = f"{days[0]}..{days[-1]}({len(days)})" if len(days) > 1 else "".join(days) or "unknown"
        signature = f"source:imported|model:{model}|task:{task}|items:{block['item'].nunique()}|dates:{dates}"
        signatures.append({"model": model, "task": task, "signature": signature})
    return signatures
