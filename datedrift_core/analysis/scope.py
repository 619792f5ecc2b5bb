"""Which model answered what on which dates, for a methods paragraph."""

import pandas as pd

from datedrift_core.analysis.date_effect.daily import SERIES
from datedrift_core.analysis.phrases import count, listing


def scope(rows: pd.DataFrame, series: pd.DataFrame) -> tuple[str, str, str]:
    """What was evaluated, on which dates, and a sentence with the particulars if the models differ in either.

    `rows` are those of `compared`.
    """
    dates = series[[*SERIES, "date"]].drop_duplicates().astype({"date": "str"})
    days = dates.groupby(SERIES, observed=True)["date"].agg(lambda each: " ".join(sorted(each))).rename("dates")
    rows = rows.merge(days.reset_index()).sort_values(["task", "model"])
    models = listing(rows["model"].drop_duplicates().sort_values(), most=len(rows))
    designs = rows.groupby(["task", "items", "dates"], observed=True, sort=False)["model"].agg(tuple)
    if len(designs) == rows["task"].nunique() and designs.nunique() == rows["dates"].nunique() == 1:
        tasks = (f"{task} ({count(items, 'item')})" for task, items, _ in designs.index)
        return f"{models} on {listing(tasks, most=len(rows))}", _when(rows["dates"].iloc[0]), ""
    everyone = rows["model"].nunique()
    parts = [
        f"{'all models' if len(group) == everyone > 2 else listing(group, most=len(group))} on {task}, "
        f"{count(items, 'item')} and {_when(when)}"
        for (task, items, when), group in designs.items()
    ]
    return models, "several dates", f" The items and dates were: {'; '.join(parts)}."


def _when(dates: str) -> str:
    days = dates.split()
    return f"{len(days):,} dates from {days[0]} to {days[-1]}"
