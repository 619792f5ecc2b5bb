"""Read a large file of `datedrift export` column by column. As rows of Python objects, millions would not fit."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from datedrift_core.columns import RESULTS
from datedrift_core.errors import InputError

#: Smaller files go through the reader of all tables, which also takes an export that a spreadsheet has saved again.
LARGE_CSV_BYTES = 8 * 2**20
MARKS = {"date_via", "letter_mass", "measured"}  # columns that tell an export from other tables


def is_float(column: str) -> bool:
    return RESULTS.get(column) == "float64" or column.startswith("logprob_")


def read_large_export(path: Path) -> pd.DataFrame | None:
    """Numbers as floats and all else as categories of text; None if the file is no such export."""
    try:
        if path.suffix.lower() == ".parquet":
            file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
            header, batches = file.schema_arrow.names, file.iter_batches(100_000)
        elif path.suffix.lower() == ".csv" and path.stat().st_size > LARGE_CSV_BYTES:
            with path.open(encoding="utf-8-sig", errors="replace") as text:
                header = next(csv.reader([text.readline(10_000)]))
            batches = _csv_batches(path, header)
        else:
            return None
        frames = [_frame(batch) for batch in batches] if set(header) >= MARKS else []
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged or cut short ({str(error)[:200]}). Write it again.") from None
    columns = {}
    for name in header if frames else ():
        pieces = [frame.pop(name) for frame in frames]
        columns[name] = (
            pd.concat(pieces, ignore_index=True) if is_float(name) else pd.api.types.union_categoricals(pieces)
        )
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False) if frames else None


def _csv_batches(path: Path, header: list[str]) -> Iterator[pa.RecordBatch]:
    yield from pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=2**23),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types={name: pa.float64() if is_float(name) else pa.string() for name in header}
        ),
    )


def _frame(batch: pa.RecordBatch) -> dict[str, pd.Series]:
    columns = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        typed = (
            column.cast(pa.float64()) if is_float(name) else column.cast(pa.string()).fill_null("").dictionary_encode()
        )
        columns[name] = typed.to_pandas()
    return columns
