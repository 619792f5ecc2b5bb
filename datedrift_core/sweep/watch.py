"""The plan of a study that asks a hosted model on real days."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from datedrift_core.prompts.composer import PROVIDER
from datedrift_core.store.cells import read_cells
from datedrift_core.store.parts import FAILED
from datedrift_core.study import Study
from datedrift_core.study.api import Watch
from datedrift_core.study.items import TaskItems
from datedrift_core.sweep.plan import Finished, Plan

#: Not all, or one item that is always refused would keep a watch going, and paying, for ever.
_ENOUGH_OF_A_DAY = 0.9


class WatchPlan(Plan):
    """It describes the past days too, but only today's cells are ever asked for."""

    def __init__(self, study: Study, past: Collection[date] = (), tasks: Sequence[TaskItems] | None = None) -> None:
        self.watch = study.watch or Watch()
        self.today, factors = self.watch.today(), study.factors
        if factors.repeat is None and self.watch.repeats:
            factors = factors.model_copy(update={"repeat": list(range(self.watch.repeats + 1))})
        days = sorted({*past, self.today})
        super().__init__(study.model_copy(update={"dates": days, "factors": factors}), tasks)
        # `one_at_a_time` puts most levels on its first date, which here is in the past.
        self.arms = [replace(arm, dates=days) for arm in self.arms]
        for place, arm in enumerate(self.arms):
            if arm.levels["repeat"] and study.factors.repeat is None:
                repeated = set(arm.task.in_sample_order()[: self.watch.repeat_items])
                self.arms[place] = replace(arm, items=tuple(each for each in arm.items if each in repeated))

    def past_days_done(self, finished: Finished) -> int:
        """For the model that has fewest."""
        counts = []
        for model in self.models:
            cells, left = Counter[date](), Counter[date]()
            for setting in model.settings:
                cells[setting.day] += len(setting.arm.items)
                left[setting.day] += len(setting.missing(setting.asked.places, finished))
            counts.append(sum(day != self.today and 1 - left[day] / cells[day] >= _ENOUGH_OF_A_DAY for day in cells))
        return min(counts)


def days_with_answers(folder: Path) -> set[date]:
    """From the cells and not the manifest, which any other study in this folder replaces."""
    cells, _ = read_cells(folder, ["date", "channel"])
    days = cells.loc[(cells["channel"] == PROVIDER) & (cells["status"] != FAILED), "date"]
    return set(map(date.fromisoformat, days.unique()))
