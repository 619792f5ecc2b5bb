"""The plan of a study that asks a hosted model on real days."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from datedrift_core.prompts.messages import PROVIDER
from datedrift_core.store.parts import FAILED, part_paths, read_parts
from datedrift_core.study import Study
from datedrift_core.study.api import Watch
from datedrift_core.study.design import Arm
from datedrift_core.study.items import TaskItems
from datedrift_core.sweep.cells import Setting, Work
from datedrift_core.sweep.plan import Finished, Plan

#: Not all, or one item that is always refused would keep a watch going, and paying, for ever.
_ENOUGH_OF_A_DAY = 0.9


class WatchPlan(Plan):
    """It describes the past days too, but only today's cells are ever asked for."""

    today: date

    def __init__(self, study: Study, past: Collection[date] = (), tasks: Sequence[TaskItems] | None = None) -> None:
        self.watch = study.watch or Watch()
        self.today, self._repeat_all = self.watch.today(), study.factors.repeat is not None
        factors = study.factors
        if not self._repeat_all and self.watch.repeats:
            factors = factors.model_copy(update={"repeat": list(range(self.watch.repeats + 1))})
        super().__init__(study.model_copy(update={"dates": sorted({*past, self.today}), "factors": factors}), tasks)

    def make_arms(self) -> list[Arm]:
        return [self._trimmed(arm) for arm in super().make_arms()]

    def missing_of(self, settings: Iterable[Setting], finished: Finished) -> Work:
        return super().missing_of([setting for setting in settings if setting.day == self.today], finished)

    def past_days_done(self, finished: Finished) -> int:
        """For the model that has fewest."""
        counts = []
        for model in self.models:
            cells, left = Counter[date](), Counter[date]()
            for setting in model.settings:
                cells[setting.day] += len(setting.arm.items)
                left[setting.day] += len(self.missing(setting, finished))
            counts.append(sum(day != self.today and 1 - left[day] / cells[day] >= _ENOUGH_OF_A_DAY for day in cells))
        return min(counts)

    def _trimmed(self, arm: Arm) -> Arm:
        # `one_at_a_time` puts most levels on its first date, which here is in the past.
        arm = replace(arm, dates=self.study.dates)
        if self._repeat_all or not arm.levels["repeat"]:
            return arm
        repeated = set(arm.task.in_sample_order()[: self.watch.repeat_items])
        return replace(arm, items=[position for position in arm.items if position in repeated])


def days_with_answers(folder: Path) -> set[date]:
    """From the cells and not the manifest, which any other study in this folder replaces."""
    days: set[str] = set()
    for table in read_parts(part_paths(folder), []):
        cells = table.select(["date", "channel", "status"]).to_pandas()
        days.update(cells.loc[(cells["channel"] == PROVIDER) & (cells["status"] != FAILED), "date"].unique())
    return set(map(date.fromisoformat, days))
