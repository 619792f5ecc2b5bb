"""The one writer of a run folder."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from datedrift_core.columns import LOG_PROBS
from datedrift_core.errors import InputError, log
from datedrift_core.store.files import UNFINISHED
from datedrift_core.store.manifest import MANIFEST, SWEEP_NOTEBOOK, read_manifest
from datedrift_core.store.notes import LOW_LETTER_MASS
from datedrift_core.store.parts import FAILED, KEYS, part_paths, read_parts, write_part
from datedrift_core.store.shards import run_parts, shard_folders, whole_run

SAVE_EVERY_SECONDS = 3.5
_MERGE_PARTS = 64
_SMALL_PART_ROWS, _LARGE_PART_ROWS = 5_000, 100_000


class LockedError(InputError):
    """Another process is writing to the run."""


def finished_cells(folder: Path, damaged: list[Path]) -> dict[int, NDArray[np.int64]]:
    """The item keys that are measured, for each setting key. One shard's cells count for the others."""
    found: dict[int, list[NDArray[np.int64]]] = {}
    earlier: dict[int, list[pd.DataFrame]] = {}
    for table in read_parts(run_parts(whole_run(folder)), damaged):
        # Before format 3, a letter had one spelling. Where those held little probability, another may have led.
        one_spelling = pc.and_(table[LOG_PROBS].is_null(), table["output"].is_null())
        rows = table.select(KEYS).append_column("mass", pc.if_else(one_spelling, table["letter_mass"], None))
        rows = rows.filter(pc.and_(pc.not_equal(table["status"], FAILED), table["measured"])).to_pandas()
        for setting, cells in rows.groupby("setting_key"):
            found.setdefault(setting, []).append(cells["item_key"].to_numpy())
            if len(known := cells.dropna()):
                earlier.setdefault(setting, []).append(known)
    for setting, pieces in earlier.items():
        if (cells := pd.concat(pieces))["mass"].mean() < LOW_LETTER_MASS:
            items = np.concatenate(found[setting])
            doubtful = cells.loc[cells["mass"] < LOW_LETTER_MASS, "item_key"].value_counts()
            counts = pd.Series(items).value_counts()
            found[setting] = [counts.index[counts > doubtful.reindex(counts.index, fill_value=0)].to_numpy()]
    return {setting: np.concatenate(found.pop(setting)) for setting in list(found)}


class RunWriter:
    """Collects finished cells and saves them every few seconds. Get one from `open_writer`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tables: list[pa.Table] = []
        self._small_parts: list[Path] = []
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._failure: InputError | None = None
        self._last_number = max((int(path.name[:8]) for path in part_paths(folder)), default=0)

    def finished(self) -> dict[int, NDArray[np.int64]]:
        damaged: list[Path] = []
        done = finished_cells(self.folder, damaged)
        for path in sorted(set(damaged) & set(part_paths(self.folder))):
            aside = path.replace(path.with_name(f"damaged-{time.time_ns()}-{path.name}"))
            log.warning(f"{path} is truncated or damaged. It is kept as {aside.name}; its cells are computed again.")
        return done

    def add(self, table: pa.Table) -> None:
        with self._lock:
            self._tables.append(table)
            if self._failure:
                raise self._failure
            if sum(map(len, self._tables)) >= _LARGE_PART_ROWS:
                self.save()
            elif self._timer is None:
                # By the clock, not at the next row: that may be a whole slow batch away.
                self._timer = threading.Timer(SAVE_EVERY_SECONDS, self._save_unattended)
                self._timer.start()

    def _save_unattended(self) -> None:
        try:
            self.save()
        except InputError as failure:
            self._failure = failure

    def add_table(self, table: pa.Table) -> Path:
        self._last_number += 1
        return write_part(self.folder, self._last_number, table)

    def save(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._tables:
                table = pa.concat_tables(self._tables, promote_options="default")
                if len(table) < _SMALL_PART_ROWS:
                    self._small_parts.append(self.add_table(table))
                else:
                    self.merge()  # merged later, older rows would pass for newer ones
                    self.add_table(table)
                self._tables = []
            if len(self._small_parts) >= _MERGE_PARTS:
                self.merge()

    def merge(self) -> None:
        """Join this writer's small parts. A crash half-way leaves cells twice on disk, which readers count once."""
        parts, self._small_parts = self._small_parts, []
        if len(parts) > 1:
            self.add_table(pa.concat_tables(map(pq.read_table, parts), promote_options="default"))
            for path in parts:
                path.unlink()


@contextmanager
def lock_run(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process, however that ends."""
    if (folder / MANIFEST).exists():
        read_manifest(folder)  # refuses a newer format before anything is touched
    elif not any(folder.glob("plan/settings-*.parquet")) and not shard_folders(folder):
        notebook = folder / SWEEP_NOTEBOOK
        if (folder / "report").exists() or (notebook.is_file() and b'"papermill"' not in notebook.read_bytes()):
            raise InputError(f"{folder} is not a run, and a run would replace files in it. Give --out a new folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder for the run.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise LockedError(
            f"{folder} is locked: another process is writing to this run. Wait for it to end, or give another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_writer(folder: Path) -> Iterator[RunWriter]:
    """Whatever ends the block, an interrupt or an error too, the finished cells are saved."""
    with lock_run(folder):
        for draft in (folder / "parts").glob(f".*{UNFINISHED}"):
            draft.unlink()
        writer = RunWriter(folder)
        try:
            yield writer
        finally:
            writer.save()
        writer.merge()
