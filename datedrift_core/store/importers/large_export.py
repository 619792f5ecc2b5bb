"""Read a large file of `datedrift export` column by column. As rows of Python objects, millions would not fit."""

from itertools import islice
from pathlib import Path

import numpy as np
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
        if path.suffix.lower() == ".parquet" and set((schema := pyarrow.parquet.read_schema(path)).names) >= MARKS:
            texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
            file = pyarrow.parquet.ParquetFile(path, read_dictionary=texts)
            return pd.DataFrame({name: _series(name, file.read([name])[0]) for name in schema.names}, copy=False)
        if path.suffix.lower() == ".csv" and path.stat().st_size > LARGE_CSV_BYTES:
            with path.open(encoding="utf-8-sig", errors="replace") as text:
                header = text.readline(10_000).strip().split(",")
            return _read_csv(path, header) if set(header) >= MARKS else None
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged or cut short ({str(error)[:200]}). Write it again.") from None
    return None


def _read_csv(path: Path, header: list[str]) -> pd.DataFrame:
    types = {name: pa.float64() if is_float(name) else pa.dictionary(pa.int32(), pa.string()) for name in header}
    options = pyarrow.csv.ParseOptions(newlines_in_values=True), pyarrow.csv.ConvertOptions(column_types=types)
    reader, pieces = pyarrow.csv.open_csv(path, None, *options), list[dict[str, pd.Series]]()
    while batches := list(islice(reader, 100)):  # of a megabyte each
        table = pa.Table.from_batches(batches)
        pieces.append({name: _series(name, table[name]) for name in header})
    columns = {}
    for name in header:
        join = np.concatenate if is_float(name) else pd.api.types.union_categoricals
        columns[name] = join([piece.pop(name) for piece in pieces])
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _series(name: str, column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    if is_float(name):
        return column.cast(pa.float64()).to_pandas()
    levels = column.dictionary_encode().to_pandas().cat.rename_categories(str)
    return (
        levels.cat.set_categories([*dict.fromkeys([*levels.cat.categories, ""])]).fillna("")
        if levels.hasnans
        else levels
    )
