"""Results as rows of a run. This is done for many cells at once, since a sweep has millions."""

import itertools
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa

from datedrift_core.store.parts import SCHEMA
from datedrift_core.sweep.cells import Cell

#: Columns of one row. `log_probs`, of the options, stands for all the columns that follow from them.
Result = dict[str, Any]
_LETTERS = pa.array(ascii_uppercase)


def letter_columns(log_probs: Sequence[Sequence[float]], answers: Sequence[int]) -> dict[str, pa.Array]:
    counts = np.fromiter(map(len, log_probs), np.intp)
    values = np.full((len(counts), counts.max()), -np.inf)
    values[np.arange(counts.max()) < counts[:, None]] = np.fromiter(itertools.chain.from_iterable(log_probs), float)
    rows, chosen, right = np.arange(len(counts)), values.argmax(axis=1), np.array(answers)
    total, ranked, of_right = np.logaddexp.reduce(values, axis=1), np.sort(values, axis=1), values[rows, right]
    values[rows, right] = -np.inf
    numbers = {
        "score": (chosen == right).astype(float),
        "confidence": np.exp(ranked[:, -1] - total),
        "letter_mass": np.exp(total),
        "log_odds": of_right - np.logaddexp.reduce(values, axis=1),
        "margin": ranked[:, -1] - ranked[:, -2],
    }
    return {
        "prediction": _LETTERS.take(chosen),
        "answer": _LETTERS.take(right),
        **{name: pa.array(column) for name, column in numbers.items()},
        "log_probs": pa.array(log_probs, pa.list_(pa.float64())),
        "status": pa.repeat("ok", len(counts)),
    }


def result_table(done: Sequence[tuple[Cell, Result]]) -> pa.Table:
    """The rows, with `place`."""
    tables = []
    for scored in (True, False):
        if some := [each for each in done if ("status" not in each[1]) == scored]:
            cells, results = zip(*some, strict=True)
            columns = {name: [result.get(name) for result in results] for name in set().union(*results)}
            if scored:
                columns = letter_columns(columns["log_probs"], [int(cell.item.answer) for cell in cells]) | columns
            tables.append(table_of(cells, {"measured": np.ones(len(cells), bool), **columns}))
    return pa.concat_tables(tables)


def table_of(cells: Sequence[Cell], columns: Mapping[str, Any]) -> pa.Table:
    """What was asked in each cell, beside `columns`."""
    numbers = {setting: number for number, setting in enumerate(dict.fromkeys(cell.setting for cell in cells))}
    shared = pa.Table.from_pylist([{"setting_key": setting.key, **setting.columns} for setting in numbers])
    shared = shared.take(np.array([numbers[cell.setting] for cell in cells]))
    items = [cell.question.item for cell in cells]
    given = {
        **dict(zip(shared.column_names, shared.columns, strict=True)),
        "item_key": [cell.question.key for cell in cells],
        "item": [item.id for item in items],
        "subject": [item.subject for item in items],
        "n_options": [len(item.options) or None for item in items],
        **columns,
    }
    arrays = {field.name: _array(given.get(field.name), field.type, len(cells)) for field in SCHEMA}
    own = {name: shared[name] for name in shared.column_names if name not in arrays}  # the user's own factors
    return pa.table({**arrays, **own, "place": pa.array([cell.place for cell in cells], pa.int64())})


def _array(values: Any, kind: pa.DataType, length: int) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(kind)
    return pa.nulls(length, kind) if values is None else pa.array(values, kind, from_pandas=True)
