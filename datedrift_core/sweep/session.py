"""One model of a sweep, kept loaded: measure any of its cells, round after round, and store them."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from datedrift_core.errors import InputError
from datedrift_core.store.cells import INFERRED, cell_states, read_cells
from datedrift_core.store.parts import SCHEMA
from datedrift_core.store.shards import whole_run
from datedrift_core.store.writer import RunWriter
from datedrift_core.sweep.cells import Cell, Setting, Work
from datedrift_core.sweep.checkpoint import Checkpoint
from datedrift_core.sweep.measure import Measurer, Requests
from datedrift_core.sweep.plan import ModelPlan
from datedrift_core.sweep.rows import Result, result_table, table_of
from datedrift_core.sweep.schedule import CALL_SIZE, calls
from datedrift_core.sweep.tally import Tally

Loader = Callable[[Checkpoint, str], Any]
SAVE_EVERY_SECONDS = 3.0
_SAVE_EVERY_CELLS = 30_000
_OBJECTS_A_CELL = 40  # with room for the calls before and after


def load_here(checkpoint: Checkpoint, dtype: str) -> Any:
    return checkpoint.load_engine(dtype)


@contextmanager
def _less_garbage_collection(cells_per_call: int) -> Iterator[None]:
    """Python's search for cycles would go over every token of the large calls in flight, and take half of the time."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], _OBJECTS_A_CELL * cells_per_call))
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Session:
    """The engine is loaded when it is first needed, in one precision at a time."""

    def __init__(self, model: ModelPlan, writer: RunWriter, tally: Tally | None = None, load: Loader = load_here):
        self.model, self.writer, self.tally, self._load = model, writer, tally or Tally(), load
        self._measurer = Measurer(model.checkpoint, model.plan.study.unsafe_code)
        self._engine: Any = None
        self._dtype: object = None
        self._device: str | None = None
        self._unsaved: list[tuple[Cell, Result]] = []
        self._save_error: Exception | None = None
        self._kept: list[pa.Table] | None = None
        self._inclusion: dict[Setting, dict[int, float]] = {}
        self._inferred: dict[Setting, NDArray[np.bool_]] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()

    def measure(self, wanted: Work) -> None:
        by_dtype: dict[object, dict[Setting, NDArray[np.intp]]] = {self._dtype: {}}
        for setting, places in wanted.items():
            if len(places):
                by_dtype.setdefault(setting.arm.levels["dtype"], {})[setting] = np.asarray(places)
        for dtype, work in by_dtype.items():
            if work:
                self._open(str(dtype))
                with self._saving(), _less_garbage_collection(getattr(self._engine, "cells_per_call", 0)):
                    self._compute(work)

    def results(self, wanted: Work, inclusion: Mapping[Setting, ArrayLike] | None = None) -> pd.DataFrame:
        """Measure, and give the rows back too, with `place`. `inclusion` runs beside `wanted`."""
        self._kept = kept = [SCHEMA.append(pa.field("place", pa.int64())).empty_table()]
        self._inclusion = {
            setting: dict(zip(wanted[setting], np.broadcast_to(chances, len(wanted[setting])), strict=True))
            for setting, chances in (inclusion or {}).items()
        }
        try:
            self.measure(wanted)
        finally:
            self._kept, self._inclusion = None, {}
        return pa.concat_tables(kept, promote_options="default").to_pandas()

    def stored(self, settings: Iterable[Setting], columns: Sequence[str]) -> pd.DataFrame:
        """The finished and inferred cells of these settings: `setting_key`, `place`, `measured` and `columns`."""
        by_key = {setting.key: setting for setting in settings}
        cells, _ = read_cells(whole_run(self.writer.folder), [*columns, "device"])
        cells = cells[cells["setting_key"].isin(by_key) & (cell_states(cells) >= INFERRED)]
        places, item_keys = np.full(len(cells), -1), cells["item_key"].to_numpy(np.int64)
        for key, rows in cells.groupby("setting_key", observed=True).indices.items():
            places[rows] = pd.Index(self.model.plan.item_keys(by_key[key].arm)).get_indexer(item_keys[rows])
        if len(cells) and self._device is None:
            self._device = cells["device"].iloc[-1]
        cells = cells.assign(setting_key=cells["setting_key"].to_numpy(np.int64), place=places)[places >= 0]
        return cells[list(dict.fromkeys(["setting_key", "place", "measured", *columns]))].reset_index(drop=True)

    def infer(self, wanted: Work, columns: Mapping[str, ArrayLike]) -> None:
        """Store cells that were not computed. `columns`, with `prediction`, run over the places of `wanted`."""
        given, start, tables = {name: np.asarray(values) for name, values in columns.items()}, 0, []
        for setting, places in wanted.items():
            if cells := self.model.plan.cells_at(setting, np.asarray(places)):
                own = {name: values[start : start + len(cells)] for name, values in given.items()}
                answers = np.array([ascii_uppercase[int(cell.item.answer)] for cell in cells])
                # The device is that of the cells it was inferred from, so that it is not taken for a second one.
                fixed = {"measured": False, "status": "ok", "device": self._device}
                filled = {name: [value] * len(cells) for name, value in fixed.items()}
                score = (own["prediction"] == answers).astype(float)
                tables.append(table_of(cells, {**filled, "answer": answers, "score": score, **own}))
                self._inferred.setdefault(setting, np.zeros(len(setting.arm.items), bool))[places] = True
                start += len(cells)
        if tables:
            self._store(pa.concat_tables(tables))

    def close(self) -> None:
        engine, self._engine, self._dtype = self._engine, None, None
        if engine is not None:
            engine.close()

    def _open(self, dtype: str) -> None:
        if dtype == self._dtype:
            return
        self.close()
        spec = self.model.spec
        # One process keeps a server's budget and its bound on requests at once, so it is never spread over workers.
        load = load_here if spec.url or spec.python else self._load
        try:
            self._engine, self._dtype = load(self.model.checkpoint, dtype), dtype
        except (MemoryError, OSError, RuntimeError) as error:
            raise InputError(f"{self.model.spec.label} could not be loaded: {error!r:.500}") from error

    def _compute(self, work: Work) -> None:
        preferred, replicas = getattr(self._engine, "cells_per_call", 0), getattr(self._engine, "replicas", 1)
        size = preferred or CALL_SIZE
        if replicas > 1:
            size = min(size, sum(map(len, work.values())) // (4 * replicas) + 1)  # so that none is left idle
        # Screening leaves each day a few cells, too few for a batch.
        queue = calls(self.model.plan, work, size, fill=bool(preferred or self._inclusion))
        engine, measurer, taking = self._engine, self._measurer, threading.Lock()

        def prepare() -> tuple[list[Cell], Requests] | None:
            with taking:
                cells = next(queue, None)
                return (cells, measurer.prepare(cells)) if cells else None

        def feed() -> None:
            with ThreadPoolExecutor(1) as ahead:
                upcoming = ahead.submit(prepare)
                while (call := upcoming.result()) and not self._stop.is_set():
                    upcoming = ahead.submit(prepare)
                    self._gather(measurer.measure(*call, engine))

        if replicas == 1:
            return feed()  # in this thread, where Ctrl-C arrives
        with ThreadPoolExecutor(replicas) as threads:
            try:
                for feeder in wait([threads.submit(feed) for _ in range(replicas)], return_when=FIRST_EXCEPTION).done:
                    feeder.result()
            except BaseException:
                self._stop.set()
                self.close()  # which ends the calls that other threads wait for
                raise

    def _gather(self, results: Iterator[tuple[Cell, Result]]) -> None:
        for each in results:
            self._unsaved.append(each)
        if self._save_error or len(self._unsaved) >= _SAVE_EVERY_CELLS:
            self._save()  # which meets the clock's error again, in a thread that can end the sweep

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """Results are saved by the clock, as the end of their call may be many slow batches away, and on any exit."""

        def tick() -> None:
            while not self._stop.wait(SAVE_EVERY_SECONDS):
                try:
                    self._save()
                except Exception as error:
                    self._save_error = error

        self._stop.clear()
        clock = threading.Thread(target=tick)
        clock.start()
        try:
            yield
        finally:
            self._stop.set()
            clock.join()
            self._save()

    def _save(self) -> None:
        with self._lock:
            if not (done := self._unsaved[:]):
                return
            for cell, result in done if self._inclusion else ():
                result["inclusion"] = self._inclusion.get(cell.setting, {}).get(cell.place)
            inferred, table = self._inferred, result_table(done)
            again = sum(cell.setting in inferred and inferred[cell.setting][cell.place] for cell, _ in done if inferred)
            self._store(table, int(again))
            self._device, self._save_error = done[-1][1].get("device") or self._device, None
            if self._kept is not None:
                self._kept.append(table)
            del self._unsaved[: len(done)]

    def _store(self, table: pa.Table, again: int = 0) -> None:
        self.writer.add_table(table.drop_columns("place"))
        self.tally.add(table, again)
