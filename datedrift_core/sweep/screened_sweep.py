"""Run a screened sweep: put the steps of `screening` to a model, and store what is inferred."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datedrift_core.columns import FACTORS
from datedrift_core.study.design import Arm
from datedrift_core.sweep import screening
from datedrift_core.sweep.cells import Setting
from datedrift_core.sweep.screening import FEWEST_DAYS, NO_ANSWER, Grid, Mask, Step
from datedrift_core.sweep.session import Session

Places = NDArray[np.intp]
_LETTERS = pd.Index(list(ascii_uppercase))


def why_in_full(arm: Arm) -> str | None:
    """What keeps an arm from being screened."""
    if arm.kind.generates:
        return "generated answers"
    if not arm.kind.picks_option:
        return "metrics that no one option decides"
    if arm.task.answer_on:
        return "answers that change with the date"
    if arm.levels["date_via"] == "tool":
        return "the date tool"
    if arm.levels["date_via"] == "none":
        return "prompts without a date"  # they are computed once for all days
    return f"fewer than {FEWEST_DAYS} dates" if len(arm.dates) < FEWEST_DAYS else None


def can_screen(arm: Arm) -> bool:
    return why_in_full(arm) is None


def unscreened_notes(arms: Sequence[Arm]) -> list[str]:
    """For a study with `screen: true`."""
    tasks: dict[str, dict[str, None]] = defaultdict(dict)
    longest = max(len(arm.dates) for arm in arms)
    for arm in arms:
        # `one_at_a_time` gives most factors a single day, where there is nothing to screen.
        if len(arm.dates) == longest and (reason := why_in_full(arm)):
            tasks[reason][arm.task.name] = None
    cases = "; ".join(f"{reason} ({', '.join(names)})" for reason, names in tasks.items())
    return [f"Screening does not apply to these, which are measured in full: {cases}."] if tasks else []


def sweep_screened(session: Session, missing: Mapping[Setting, Places]) -> None:
    """All of one model's work. `missing` holds the cells that have not been measured, the inferred ones too."""
    # An arm with few days is compared with the others on those days, by its log-odds too.
    short = {day for arm in session.model.plan.arms if len(arm.dates) < FEWEST_DAYS for day in arm.dates}
    by_dtype: dict[object, dict[int, list[Setting]]] = defaultdict(lambda: defaultdict(list))
    for setting in session.model.settings:
        by_dtype[setting.arm.levels["dtype"]][id(setting.arm)].append(setting)
    for arms in by_dtype.values():
        unfinished = [settings for settings in arms.values() if any(setting in missing for setting in settings)]
        in_full = (s for settings in unfinished for s in settings if s.day in short or not can_screen(s.arm))
        session.measure({setting: missing[setting] for setting in in_full if setting in missing})
        _screen_together(session, [settings for settings in unfinished if can_screen(settings[0].arm)])


def _screen_together(session: Session, arms: list[list[Setting]]) -> None:
    """Arms go in step, so that one call of the engine holds the prompts that start alike."""
    series = [_Series(settings) for settings in arms]
    if not series:
        return
    stored = session.stored([s for settings in arms for s in settings], ["prediction", "margin", "inclusion"])
    owner = {setting.key: number for number, settings in enumerate(arms) for setting in settings}
    for number, rows in stored.groupby(stored["setting_key"].map(owner)):
        series[number].load(rows)
    walks = {each: each.walk(session) for each in series if not each.finished}
    while steps := {each: step for each, walk in walks.items() if (step := next(walk, None))}:
        wanted: dict[Setting, Places] = {}
        inclusion: dict[Setting, NDArray[np.float64]] = {}
        for each, step in steps.items():
            for setting, places in each.places(step.cells).items():
                wanted[setting], inclusion[setting] = places, step.inclusion[places, each.days[setting]]
        results = session.results(wanted, inclusion).reindex(columns=["setting_key", "place", "prediction", "margin"])
        for number, rows in results.groupby(results["setting_key"].map(owner)):
            series[number].record(rows)


class _Series:
    """One arm's grid. A resumed sweep takes every step again, and finds the earlier answers in `_stored`."""

    def __init__(self, settings: list[Setting]) -> None:
        self._settings = sorted(settings, key=lambda setting: setting.day)
        self.days = {setting: day for day, setting in enumerate(self._settings)}
        self._keys = pd.Index([setting.key for setting in self._settings])
        shape = len(settings[0].arm.items), len(settings)
        self._stored, self._grid = Grid.empty(*shape), Grid.empty(*shape)
        self._inferred = np.zeros(shape, bool)

    def load(self, rows: pd.DataFrame) -> None:
        measured = rows["measured"].to_numpy(bool)
        self.record(rows[measured])
        self._inferred[self._cells(rows[~measured])] = True
        unscreened = np.zeros_like(self._inferred)
        unscreened[self._cells(rows[measured & rows["inclusion"].isna()])] = True
        self._grid.copy_from(self._stored, unscreened)

    def record(self, rows: pd.DataFrame) -> None:
        cells, answers = self._cells(rows), _LETTERS.get_indexer(rows["prediction"].astype(object))
        self._stored.answers[cells] = np.where(answers < 0, NO_ANSWER, answers)
        self._stored.margins[cells] = rows["margin"].to_numpy(float)

    @property
    def finished(self) -> bool:
        """Whether every cell is stored and no inferred one is in doubt. That holds whichever release screened them."""
        return bool((self._inferred | self._stored.known).all() and not self._inferred[self._stored.unsteady()].any())

    def walk(self, session: Session) -> Iterator[Step]:
        """The steps that need the model, cut down to the cells that are not stored. `record` each before going on."""
        first = self._settings[0]
        items = [first.arm.task.items[position].id for position in first.arm.items]
        days = [setting.day.isoformat() for setting in self._settings]
        own = [str(level) for name, level in first.arm.levels.items() if name not in FACTORS]
        seed, dtype = screening.seed_of(first.columns) + own, first.columns["dtype"]
        for step in screening.screen(self._grid, items, days, seed, self._stored.known, dtype):
            new = step.cells & ~self._stored.known
            if step.measure:
                if new.any():
                    yield step._replace(cells=new)
                self._grid.copy_from(self._stored, step.cells)
            elif wanted := self.places(new & ~self._inferred):
                letters = _LETTERS.to_numpy()[self._grid.usual()[np.concatenate(list(wanted.values()))]]
                chances = [step.inclusion[places, self.days[setting]] for setting, places in wanted.items()]
                session.infer(wanted, {"prediction": letters, "inclusion": np.concatenate(chances)})

    def places(self, cells: Mask) -> dict[Setting, Places]:
        return {self._settings[day]: np.flatnonzero(cells[:, day]) for day in np.flatnonzero(cells.any(axis=0))}

    def _cells(self, rows: pd.DataFrame) -> tuple[Places, Places]:
        return rows["place"].to_numpy(), self._keys.get_indexer(rows["setting_key"])
