"""Say where logs saw different dates, and where something else changes with the date."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from datedrift_core.columns import factors_of
from datedrift_core.store.importers.log import Log, shorten
from datedrift_core.store.table import varying

_UNDATED = "no date"


def _distinct(cells: pd.DataFrame, *more: str) -> pd.DataFrame:
    rows = cells[["log", "model", "task", "date", *more]].drop_duplicates()
    return rows.astype(object).fillna({"date": _UNDATED})


def _spelled(dates: Iterable[str]) -> str:
    return shorten(sorted(set(dates)))


def date_warnings(cells: pd.DataFrame, logs: Sequence[Log]) -> Iterator[str]:
    days = _distinct(cells)
    for (number, model), dates in days.groupby(["log", "model"], sort=False)["date"]:
        if dates.nunique() > 1 and not (logs[number].cells is not None and _is_sweep(cells, number, model)):
            yield (
                f"WARNING: one run saw {dates.nunique()} dates ({_spelled(dates)}): {model} in "
                f"{logs[number].path.name}. Its score mixes them; each day here has only the items asked on it."
            )
    differing: dict[str, list[str]] = {}
    for task, compared in days.groupby("task", sort=False):
        if compared.groupby(["log", "model"])["date"].agg(frozenset).nunique() > 1:
            seen = compared.groupby("model", sort=False)["date"].agg(frozenset)
            who = (f"{shorten(list(seen.index[seen == dates]))}: {_spelled(dates)}" for dates in seen.unique())
            differing.setdefault("; ".join(who), []).append(task)
    for dates, tasks in differing.items():
        yield (
            f"WARNING: the runs compared on {shorten(tasks)} saw different dates ({dates}). A gap between scores "
            "from different dates includes the date's effect."
        )
    undated = days["date"].eq(_UNDATED).groupby([days["log"], days["model"], days["task"]]).transform("all")
    if models := list(days.loc[undated, "model"].unique()):
        yield (
            f"No date is logged for {shorten(models)}. A provider, or a chat template that was applied after logging, "
            "may still have added one; `datedrift audit` checks a template."
        )


def _is_sweep(cells: pd.DataFrame, log: int, model: str) -> bool:
    """A table that has the same items on several days is a sweep, not a run that went past midnight."""
    rows = cells.loc[(cells["log"] == log) & (cells["model"] == model), ["task", "item", "date"]]
    return bool(rows.duplicated(["task", "item"]).sum() > rows.duplicated().sum())


def confounded_factors(cells: pd.DataFrame, logs: Sequence[Log]) -> Iterator[str]:
    """Days are compared only at one level of every factor, which would otherwise leave a log out in silence."""
    for name in varying(cells, factors_of(cells))[1:]:
        for (model, _), rows in _distinct(cells, name).groupby(["model", "task"], sort=False):
            first = rows[name] == rows[name].iloc[0]
            if missed := set(rows["date"]) - set(rows.loc[first, "date"]):
                yield (
                    f"WARNING: `{name}` changes with the date for {model}. Daily scores hold it at its first level, "
                    f"and so leave out {_spelled(missed)}."
                )
            elif not first.all() and logs[rows["log"].iloc[0]].tasks and name not in ("repeat", "wording"):
                yield f"The logs of {model} differ in `{name}`. All are kept; daily scores use the first level."
