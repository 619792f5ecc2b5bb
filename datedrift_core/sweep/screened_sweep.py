"""Run a screened sweep: put the steps of `screening` to a model, and store what is inferred."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pyarrow as pa

from datedrift_core.columns import FACTORS
from datedrift_core.store.cells import INFERRED, cell_states, read_cells
from datedrift_core.store.shards import whole_run
from datedrift_core.study.design import Arm
from datedrift_core.sweep import screening
from datedrift_core.sweep.grading import choice_columns, table_of
from datedrift_core.sweep.plan import Places, Setting, Work
from datedrift_core.sweep.screening import FEWEST_DAYS, NO_ANSWER, Grid, Mask, Step
from datedrift_core.sweep.session import Session

_LETTERS = pd.Index(list(ascii_uppercase))
_READ_BACK = ["setting_key", "item_key", "prediction", "margin", "device"]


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


def sweep_screened(session: Session, missing: Work) -> None:
    """`missing` holds the cells that have not been measured, the inferred ones too."""
    # An arm with few days is compared with the others on those days, by its log-odds too.
    short = {day for arm in session.model.plan.arms if len(arm.dates) < FEWEST_DAYS for day in arm.dates}
    session.measure({each: places for each, places in missing.items() if each.day in short or not can_screen(each.arm)})
    arms, by_arm = {setting.arm for setting in missing}, groupby(session.model.settings, lambda setting: setting.arm)
    series = [_Series(session, list(settings)) for arm, settings in by_arm if arm in arms and can_screen(arm)]
    if not series:
        return
    stored, _ = read_cells(whole_run(session.writer.folder), [*_READ_BACK, "inclusion"])
    for each, rows in _by_series(series, stored[cell_states(stored) >= INFERRED]):
        each.load(rows)
    del stored
    # Arms go in step, so that one call of the engine holds the prompts that start alike.
    walks = {each: each.walk() for each in series if not each.finished}
    while steps := {each: step for each, walk in walks.items() if (step := next(walk, None))}:
        wanted: dict[Setting, Places] = {}
        inclusion = {}
        for each, step in steps.items():
            for day, places in _by_day(step.cells):
                wanted[each.settings[day]], inclusion[each.settings[day]] = places, step.inclusion[:, day]
        measured = pa.concat_tables(session.measure(wanted, inclusion)).select(_READ_BACK).to_pandas()
        for each, rows in _by_series(series, measured):
            each.record(rows)


class _Series:
    """One arm's grid. A resumed sweep takes every step again, and finds the earlier answers in `_stored`."""

    def __init__(self, session: Session, settings: list[Setting]) -> None:
        self._session, self.settings = session, settings
        self._items, self.days = pd.Index(settings[0].asked.keys), pd.Index([setting.key for setting in settings])
        shape = len(self._items), len(self.days)
        self._stored, self._grid, self._inferred = Grid.empty(*shape), Grid.empty(*shape), np.zeros(shape, bool)
        self._device: str | None = None

    def load(self, rows: pd.DataFrame) -> None:
        rows = rows[rows["item_key"].isin(self._items)]
        measured = rows["measured"].to_numpy(bool)
        self.record(rows[measured])
        self._inferred[self._cells(rows[~measured])] = True
        self._session.tally.bar.update(int(self._inferred.sum()))
        unscreened = np.zeros_like(self._inferred)
        unscreened[self._cells(rows[measured & rows["inclusion"].isna()])] = True
        self._grid.copy_from(self._stored, unscreened)

    def record(self, rows: pd.DataFrame) -> None:
        cells, answers = self._cells(rows), _LETTERS.get_indexer(rows["prediction"].astype(object))
        self._stored.answers[cells] = np.where(answers < 0, NO_ANSWER, answers)
        self._stored.margins[cells] = rows["margin"].to_numpy(float)
        self._device = next(iter(rows["device"].dropna().tail(1)), self._device)

    @property
    def finished(self) -> bool:
        """Whether every cell is stored and no inferred one is in doubt. That holds whichever release screened them."""
        return bool((self._inferred | self._stored.known).all() and not self._inferred[self._stored.unsteady()].any())

    def walk(self) -> Iterator[Step]:
        """The steps that need the model, cut down to the cells that are not stored. `record` each before going on."""
        first = self.settings[0]
        items = [question.item.id for question in first.asked.questions]
        days = [setting.day.isoformat() for setting in self.settings]
        seed = screening.seed_of(first.columns) + [own for name, own in first.arm.levels.items() if name not in FACTORS]
        for step in screening.screen(self._grid, items, days, seed, self._stored.known, self._session.dtype):
            new = step.cells & ~self._stored.known
            if step.measure:
                if new.any():
                    self._session.tally.bar.update(-int(self._inferred[new].sum()))  # or they would count twice
                    yield step._replace(cells=new)
                self._grid.copy_from(self._stored, step.cells)
            elif (new := new & ~self._inferred).any():
                self._session.store(pa.concat_tables(self._infer(step._replace(cells=new))))
                self._inferred |= new

    def _infer(self, step: Step) -> Iterator[pa.Table]:
        usual = self._grid.usual()
        for day, places in _by_day(step.cells):
            cells = self.settings[day].cells(places)
            columns = choice_columns(usual[places], np.array([cell.item.answer for cell in cells]))
            # The device is that of the cells they were inferred from, so that it is not taken for a second one.
            columns |= {"measured": pa.repeat(False, len(cells)), "device": pa.repeat(self._device, len(cells))}
            yield table_of(cells, {**columns, "inclusion": step.inclusion[places, day]})

    def _cells(self, rows: pd.DataFrame) -> tuple[Places, Places]:
        return self._items.get_indexer(rows["item_key"]), self.days.get_indexer(rows["setting_key"])


def _by_series(series: list[_Series], rows: pd.DataFrame) -> Iterator[tuple[_Series, pd.DataFrame]]:
    owners = {setting_key: number for number, each in enumerate(series) for setting_key in each.days}
    rows = rows[rows["setting_key"].isin(owners)].astype({"setting_key": np.int64, "item_key": np.int64})
    return ((series[number], some) for number, some in rows.groupby(rows["setting_key"].map(owners)))


def _by_day(cells: Mask) -> list[tuple[int, Places]]:
    return [(day, np.flatnonzero(cells[:, day])) for day in np.flatnonzero(cells.any(axis=0)).tolist()]
