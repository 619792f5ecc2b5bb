"""A run in memory: tidy frames, and what a reader must know before trusting them."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.columns import CONTEXT, factors_of
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, suggest
from datedrift_core.store.notes import notes_on, notes_that_remain
from datedrift_core.store.signatures import signatures_of_part


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """The cells of a run as a data frame, `cells`, with how they were made. `filter` gives a part of it."""

    name: str
    paths: list[Path]
    studies: list[dict[str, Any]]
    cells: pd.DataFrame  # one row for each finished cell; see `columns`
    items: pd.DataFrame  # task, item, subject, question, options, gated
    models: pd.DataFrame  # model, id, revision, template_path, template_variables, channels
    signatures: pd.DataFrame  # model, task, signature, and the signature's fields
    progress: pd.DataFrame  # model, task, done, failed, left
    excluded: pd.DataFrame  # task, item, reason
    notes: list[str]  # warnings that belong beside any figure from this run
    superseded: int  # cells of earlier settings: kept on disk, but not in `cells`

    @property
    def finished(self) -> bool:
        return not self.progress[["failed", "left"]].to_numpy().any()

    @property
    def overview(self) -> pd.DataFrame:
        """A row for each model and task: how many items, days and cells it has, and what else varies."""
        groups = self.cells.groupby(["model", "task"], observed=True)
        table = groups.agg(items=("item", "nunique"), days=("date", "nunique"), cells=("item", "size"))
        table["inferred"] = table["cells"] - groups["measured"].sum()
        table["first"], table["last"] = groups["date"].min(), groups["date"].max()
        levels = groups[[name for name in factors_of(self.cells) if self.cells[name].nunique() > 1]].nunique()
        table["also varies"] = [", ".join(levels.columns[row > 1]) for row in levels.to_numpy()]
        return table.reset_index()

    def filter(
        self,
        model: object = None,
        task: object = None,
        date: object = None,
        *,
        since: object = None,
        until: object = None,
        **levels: object,
    ) -> "Run":
        """The part of the run with these models, tasks, dates or levels of any factor: one value or a list of each.

        For example `run.filter(task="mmlu", shots=5, wording=["none", "expert"], since="2024-07-01")`. `item`,
        `subject` and `device` work too; `since` and `until` count in. Signatures and notes describe what is left.
        """
        cells, levels = self.cells, {"model": model, "task": task, "date": date, **levels}
        columns = ["model", "task", "date", "item", *CONTEXT, "device", *factors_of(cells)]
        keep, asked = pd.Series(True, cells.index), {name: one for name, one in levels.items() if one is not None}
        for name, selection in asked.items():
            if name not in columns:
                raise InputError(f'A run cannot be filtered by "{name}". {suggest(name, columns)}')
            values = [selection] if isinstance(selection, str) or not isinstance(selection, Iterable) else selection
            known = {str(level): level for level in cells[name].dropna().unique()}
            if name == "model":  # tables and charts show a model without its owner
                short = [text.split("/", 1)[-1] for text in known]
                known = {one: full for one, full in zip(short, known, strict=True) if short.count(one) == 1} | known
            wanted = [parse_date(value).isoformat() if name == "date" else str(value) for value in values]
            if unknown := [value for value in wanted if value not in known]:
                raise InputError(f'The run "{self.name}" has no {name} "{unknown[0]}". {suggest(unknown[0], known)}')
            keep &= cells[name].isin([known[value] for value in wanted])
        if since or until:
            first, last = (parse_date(day).isoformat() for day in (since or "0001-01-01", until or "9999-12-31"))
            days = cells["date"].cat.categories
            if not (inside := [day for day in days if first <= day <= last]):
                span = f"Its dates run from {days[0]} to {days[-1]}." if len(days) else "It has no dates."
                raise InputError(f'The run "{self.name}" has no date in that range. {span}')
            keep &= cells["date"].isin(inside)
        if not keep.any():
            conditions = {**asked, "since": since, "until": until}
            given = ", ".join(f"{name}={one!r}" for name, one in conditions.items() if one is not None)
            raise InputError(f'No cell of the run "{self.name}" has {given}. `run.overview` shows what was measured.')
        return self._with_cells(cells[keep])

    def _with_cells(self, cells: pd.DataFrame) -> "Run":
        for name in cells.select_dtypes("category"):
            cells[name] = cells[name].cat.remove_unused_categories()

        def left(frame: pd.DataFrame, *keys: str) -> pd.DataFrame:
            present = pd.MultiIndex.from_frame(cells[list(keys)].drop_duplicates())
            return frame[pd.MultiIndex.from_frame(frame[list(keys)]).isin(present)]

        progress = left(self.progress, "model", "task")
        return replace(
            self,
            cells=cells,
            items=left(self.items, "task", "item"),
            models=left(self.models, "model"),
            signatures=signatures_of_part(left(self.signatures, "model", "task"), self.cells, cells),
            progress=progress,
            excluded=left(self.excluded, "task"),
            notes=[*notes_on(cells, progress), *notes_that_remain(self.notes, self.cells, self.progress, cells)],
        )

    def __repr__(self) -> str:
        sizes = self.cells[["model", "task", "date"]].nunique().items()
        counts = ", ".join(f"{size:,} {name}{'s' * (size != 1)}" for name, size in sizes)
        return f"Run {self.name}: {len(self.cells):,} cells; {counts}"

    def _repr_html_(self) -> str:
        table = self.overview
        table = table if table["inferred"].any() else table.drop(columns="inferred")
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # Without these classes, MathJax would typeset whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(repr(self))}</b></p>'
            f"{table.to_html(index=False, border=0, na_rep='')}{notes}"
            "<p>Data frames: <code>.cells</code>, <code>.items</code>, <code>.signatures</code>, "
            "<code>.progress</code>. Narrow it with <code>.filter(model=, task=, date=, shots=, …)</code>.</p></div>"
        )
