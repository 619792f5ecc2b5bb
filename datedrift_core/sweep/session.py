"""One model of a sweep, kept loaded: measure any of its cells, round after round, store them and count them."""

import gc
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from datedrift_core.errors import InputError, log
from datedrift_core.store.notes import LOW_LETTER_MASS, letter_mass_warning
from datedrift_core.store.parts import FAILED
from datedrift_core.store.writer import RunWriter
from datedrift_core.sweep.grading import Result, result_table
from datedrift_core.sweep.measure import Measurer, Requests
from datedrift_core.sweep.plan import Cell, ModelPlan, Setting, Work, size
from datedrift_core.sweep.schedule import CALL_SIZE, calls

SAVE_EVERY_SECONDS = 3.0
_SAVE_EVERY_CELLS = 30_000
_CELLS_BEFORE_WARNING = 50
_OBJECTS_A_CELL = 40  # with room for the calls before and after

Collect = Callable[[Iterator[tuple[Cell, Result]]], None]


class Tally:
    """Shows a sweep's progress, and says what is going wrong while there is still time to stop."""

    def __init__(self, total: int, done: int) -> None:
        self.failures: dict[str, str] = {}
        self._warned = False
        self._masses: dict[tuple[str, str], list[float]] = defaultdict(list)
        # Papermill shows nothing that a cell prints, but the kernel's own standard error is the terminal.
        stream = sys.__stderr__ if "ipykernel" in sys.modules and sys.__stderr__ else sys.stderr
        self.bar = tqdm(
            total=total,
            initial=done,
            unit="cell",
            file=stream,
            smoothing=0,  # cells arrive in bursts, so only the mean rate gives a steady time left
            mininterval=1 if stream.isatty() else 10,
            miniters=1,
            disable=done == total,
        )

    def add(self, rows: pa.Table) -> None:
        failed = rows.select(["model", "task", "item", "output"]).filter(pc.equal(rows["status"], FAILED))
        for row in failed.to_pylist():
            place = f'{row["task"]}, item "{row["item"]}" on {row["model"]}'
            if not self.failures:
                log.warning(f"\nFailed: {place}: {row['output']}. The other items go on.")
            self.failures.setdefault(place, f"{place}: {row['output']}.")
        silent = pc.and_(pc.equal(rows["output"], ""), pc.equal(rows["status"], "cut_off"))
        if not self._warned and pc.any(silent).as_py():
            self._warned = True
            log.warning(
                "\nWARNING: a reply used all its tokens and has no text, so it counts as unanswered. A model that "
                "thinks first needs `reasoning_effort: none`, or more `decoding.max_tokens`."
            )
        for row in rows.select(["model", "task", "letter_mass"]).slice(0, _CELLS_BEFORE_WARNING).to_pylist():
            seen = self._masses[row["model"], row["task"]]
            if row["letter_mass"] is not None and len(seen) < _CELLS_BEFORE_WARNING:
                seen.append(row["letter_mass"])
                if len(seen) == _CELLS_BEFORE_WARNING and (mean := sum(seen) / len(seen)) < LOW_LETTER_MASS:
                    log.warning("\nWARNING: " + letter_mass_warning(row["model"], row["task"], mean, " so far"))
        self.bar.update(len(rows))


class Session:
    """A model in one precision. Its engine is loaded when it is first needed."""

    def __init__(self, model: ModelPlan, dtype: str, writer: RunWriter, tally: Tally) -> None:
        self.model, self.dtype, self.writer, self.tally = model, dtype, writer, tally
        self._measurer = Measurer(model.checkpoint, model.plan.study.unsafe_code)
        self._engine: Any = None

    def measure(self, work: Work, inclusion: Mapping[Setting, Any] | None = None) -> list[pa.Table]:
        """Screening gives each setting's `inclusion` probabilities, by place, and gets the new rows back."""
        kept: list[pa.Table] = []

        def save(done: list[tuple[Cell, Result]]) -> None:
            if inclusion:
                done = [(cell, {**result, "inclusion": inclusion[cell.setting][cell.place]}) for cell, result in done]
            self.store(rows := result_table(done))
            if inclusion:
                kept.append(rows)

        if not work:
            return kept
        try:
            self._engine = self._engine or self.model.checkpoint.load_engine(self.dtype)
        except (MemoryError, OSError, RuntimeError) as error:
            raise InputError(f"{self.model.spec.label} could not be loaded: {error!r:.500}") from error
        preferred, replicas = getattr(self._engine, "cells_per_call", 0), getattr(self._engine, "replicas", 1)
        most = preferred or CALL_SIZE
        if replicas > 1:
            most = min(most, size(work) // (4 * replicas) + 1)  # so that none is left idle
        with _saving(save) as collect, _less_garbage_collection(preferred):
            # Screening leaves each day a few cells, too few for a batch.
            self._feed(calls(work, most, fill=bool(preferred or inclusion)), replicas, collect)
        return kept

    def store(self, rows: pa.Table) -> None:
        self.writer.add_table(rows)
        self.tally.add(rows)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def _feed(self, queue: Iterator[list[Cell]], replicas: int, collect: Collect) -> None:
        """Each replica takes one call after another, and has the next prepared while it works."""
        engine, taking = self._engine, threading.Lock()

        def prepare() -> tuple[list[Cell], Requests] | None:
            with taking:
                cells = next(queue, None)
                return (cells, self._measurer.prepare(cells)) if cells else None

        def feed() -> None:
            with ThreadPoolExecutor(1) as ahead:
                upcoming = ahead.submit(prepare)
                while (call := upcoming.result()) and self._engine is not None:
                    upcoming = ahead.submit(prepare)
                    collect(self._measurer.measure(*call, engine))

        if replicas == 1:
            return feed()  # in this thread, where Ctrl-C arrives
        with ThreadPoolExecutor(replicas) as threads:
            try:
                for feeder in wait([threads.submit(feed) for _ in range(replicas)], return_when=FIRST_EXCEPTION).done:
                    feeder.result()
            except BaseException:
                self.close()  # which ends the calls that other threads wait for
                raise


@contextmanager
def _saving(save: Callable[[list[tuple[Cell, Result]]], None]) -> Iterator[Collect]:
    """Results are saved by the clock, as the end of their call may be many slow batches away, and on any exit."""
    unsaved: list[tuple[Cell, Result]] = []
    lock, stop = threading.Lock(), threading.Event()

    def flush() -> None:
        with lock:
            if done := unsaved[:]:
                save(done)
                del unsaved[: len(done)]

    def tick() -> None:
        while not stop.wait(SAVE_EVERY_SECONDS):
            flush()

    def collect(results: Iterator[tuple[Cell, Result]]) -> None:
        for each in results:  # one by one, since the clock saves meanwhile
            unsaved.append(each)
        if clock.done() or len(unsaved) >= _SAVE_EVERY_CELLS:
            flush()  # if an error stopped the clock, this meets it again, in a thread that can end the sweep

    with ThreadPoolExecutor(1) as thread:
        clock = thread.submit(tick)
        try:
            yield collect
        finally:
            stop.set()
            flush()


@contextmanager
def _less_garbage_collection(cells_per_call: int) -> Iterator[None]:
    """Python's search for cycles would go over every token of the large calls in flight, and take half of the time."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], _OBJECTS_A_CELL * cells_per_call))
    try:
        yield
    finally:
        gc.set_threshold(*before)
