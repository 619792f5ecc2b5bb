"""Read a CSV or Parquet file of millions of rows as data frames, where rows of Python objects would not fit."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from datedrift_core.tables.delimited import check_quoting, find_delimiter, is_unquoted, lines_of
from datedrift_core.tables.header import TITLE_ROWS
from datedrift_core.tables.parquet import open_parquet
from datedrift_core.tables.read import OLD_WORKBOOK, WORKBOOK, is_json, is_parquet
from datedrift_core.tables.table import Table, as_text, check_names, names_columns
from datedrift_core.tables.text import decode, unpacked

#: A table with the header alone, and its rows in frames that are indexed by their numbers in the file.
Batches = tuple[Table, Iterator[pd.DataFrame]]

_LARGE_BYTES = 8 * 2**20  # a smaller text file may have been typed by hand, and `read_table` looks at each of its rows
_BLOCK_BYTES = 2**20  # pyarrow reads dozens of blocks ahead, so they are small, and joined into batches
_BATCH_BLOCKS = 128  # the memory of smaller batches is not given back to the system
_BATCH_ROWS = 200_000


def read_batches(path: Path, expect: Collection[str]) -> Batches | None:
    """None for a file that is left to `read_table`. The frames of a CSV raise `ArrowInvalid` at an irregular row."""
    with unpacked(path) as file:
        head = file.read(_LARGE_BYTES + 1)
    if is_parquet(head):
        with open_parquet(path) as parquet:
            names = _flat(parquet.schema_arrow.empty_table()).column_names
        return Table(path, tuple(names), ()), _parquet_frames(path)
    if len(head) <= _LARGE_BYTES or head.startswith((WORKBOOK, OLD_WORKBOOK)):
        return None
    end = head.rfind(b"\n")
    text, encoding = decode(path, head[: end - end % 4 if b"\0" in head else end])  # whole characters, also in UTF-16
    return None if is_json(path, text) else _csv_batches(path, text, encoding, expect)


def _parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    first = 1
    with open_parquet(path) as file:
        for batch in file.iter_batches(_BATCH_ROWS):
            table = _flat(pa.table(batch))
            frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
            frame.index += first
            first += len(frame)
            yield frame


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _csv_batches(path: Path, head: str, encoding: str, expect: Collection[str]) -> Batches | None:
    delimiter = find_delimiter(head, expect)
    top = csv.reader(islice(lines_of(head), TITLE_ROWS), delimiter=delimiter)
    header = next((cells for cells in top if names_columns(cells, expect)), None)
    # To pyarrow, a quotation mark after a space is only a character.
    if not header or (header[-1].startswith(" ") and '"' in head):
        return None
    names = [as_text(name) or f"column {at}" for at, name in enumerate(header, 1)]
    check_names(path, names)
    quote = False if delimiter == "\t" and is_unquoted(head) else '"'
    options = (
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=top.line_num, encoding=encoding, block_size=_BLOCK_BYTES, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, quote_char=quote, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )

    def frames() -> Iterator[pd.DataFrame]:
        first = top.line_num + 1
        with unpacked(path) as file:
            reader = pyarrow.csv.open_csv(file, *options)
            while blocks := list(islice(reader, _BATCH_BLOCKS)):
                frame = pa.Table.from_batches(blocks).to_pandas()
                frame.index += first
                first += len(frame)
                is_header = (frame.iloc[:, -2:] == header[-2:]).all(axis=1)  # files that were joined repeat it
                yield frame[~is_header & frame.notna().any(axis=1)]
        # pyarrow lets an open quotation mark swallow any rows after it. That leaves more lines than rows.
        lines, last_line = deque(enumerate(_lines(path, encoding), 1), maxlen=1).pop()
        if quote and (lines >= first or last_line.count('"') % 2):
            check_quoting(path, _lines(path, encoding), delimiter)

    return Table(path, tuple(names), (), delimiter), frames()


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with unpacked(path) as file:
        for line in TextIOWrapper(file, encoding, errors="replace"):
            yield line.removeprefix("\ufeff")
