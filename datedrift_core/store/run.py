"""A run in memory: tidy frames, and what a reader must know before trusting them."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.columns import FACTORS
from datedrift_core.dates import parse_date
from datedrift_core.errors import InputError, suggest

Selection = str | Iterable[str] | None


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    name: str
    paths: list[Path]
    studies: list[dict[str, Any]]
    cells: pd.DataFrame  # one row for each finished cell; see `columns`
    items: pd.DataFrame  # task, item, subject, question, options, gated
    models: pd.DataFrame  # model, id, revision, template_path, template_variables, channels
    signatures: pd.DataFrame  # model, task, signature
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
        levels = groups[[name for name in FACTORS if self.cells[name].nunique() > 1]].nunique()
        table["also varies"] = [", ".join(levels.columns[row > 1]) for row in levels.to_numpy()]
        return table.reset_index()

    def filter(
        self,
        model: Selection = None,
        task: Selection = None,
        date: Selection = None,
        *,
        since: str | None = None,
        until: str | None = None,
    ) -> "Run":
        """The same run with only these models, tasks or dates: one value or several. `since` and `until` count in."""
        frames = {name: value for name, value in vars(self).items() if isinstance(value, pd.DataFrame)}
        if since or until:
            first, last = (parse_date(day).isoformat() for day in (since or "0001-01-01", until or "9999-12-31"))
            days = self.cells["date"].cat.categories
            if not (inside := [day for day in days if first <= day <= last]):
                span = f"Its dates run from {days[0]} to {days[-1]}." if len(days) else "It has no dates."
                raise InputError(f'The run "{self.name}" has no date in that range. {span}')
            frames["cells"] = self.cells[self.cells["date"].isin(inside)]
        for column, selection in {"model": model, "task": task, "date": date}.items():
            if selection is None:
                continue
            values = [selection] if isinstance(selection, str) or not isinstance(selection, Iterable) else selection
            wanted = [parse_date(value).isoformat() if column == "date" else value for value in values]
            known = list(self.cells[column].cat.categories)
            for value in wanted:
                if value not in known:
                    raise InputError(f'The run "{self.name}" has no {column} "{value}". {suggest(value, known)}')
            frames = {name: f[f[column].isin(wanted)] if column in f else f for name, f in frames.items()}
        categorical = frames["cells"].select_dtypes("category")
        frames["cells"] = frames["cells"].assign(
            **{name: column.cat.remove_unused_categories() for name, column in categorical.items()}
        )
        return replace(self, **frames)

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.cells[name].nunique():,} {name}(s)" for name in ("model", "task", "date"))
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
            "<code>.progress</code>. Narrow it with <code>.filter(model=, task=, date=)</code>.</p></div>"
        )
