"""Tell a file's format, and read it."""

import re
from collections.abc import Collection
from pathlib import Path

from datedrift_core.errors import InputError
from datedrift_core.tables.delimited import read_delimited
from datedrift_core.tables.files import decode, read_bytes
from datedrift_core.tables.header import Headerless, to_table
from datedrift_core.tables.json_rows import read_json
from datedrift_core.tables.table import Table


def read_table(path: Path | str, *, expect: Collection[str] = (), headerless: Headerless | None = None) -> Table:
    """Read CSV, TSV, JSON, JSON Lines, Parquet or xlsx, gzipped or not.

    `expect` holds column names that may occur. They help to find the header, the delimiter and the sheet.
    """
    path = Path(path)
    data = read_bytes(path)
    # pyarrow and openpyxl are slow to import, and most files need neither.
    if data.startswith(b"PAR1") and b"\0" in data[:1000]:
        from datedrift_core.tables.parquet import read_parquet

        return read_parquet(path, data)
    if data.startswith(b"PK\x03\x04"):
        from datedrift_core.tables.xlsx import read_xlsx

        return to_table(path, read_xlsx(path, data, expect), expect, headerless)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: this is an old or a password-protected workbook. Save it as plain .xlsx or CSV.")
    text = decode(path, data)
    del data
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    if fence := re.match(r"```\w*(?=\n)", text):  # a table pasted from a chat; its lines keep their numbers
        text = text[fence.end() :].rstrip().removesuffix("```")
    if _is_json(path, text):
        return read_json(path, text, expect)
    records, delimiter = read_delimited(path, text, expect)
    return to_table(path, records, expect, headerless, delimiter)


def _is_json(path: Path, text: str) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    start = "".join(text[:1000].split())
    if suffix in (".csv", ".tsv"):
        return start.startswith(('{"', '[{"'))
    return start.startswith(("{", "[")) or (suffix in (".json", ".jsonl", ".ndjson") and bool(start))
