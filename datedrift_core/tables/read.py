"""Read a file as text, or tell its format and read it as a table."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from datedrift_core.errors import InputError, log
from datedrift_core.tables import limits
from datedrift_core.tables.delimited import read_delimited
from datedrift_core.tables.header import Headerless, to_table
from datedrift_core.tables.json_rows import read_json
from datedrift_core.tables.table import Table, plain_lines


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


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = stream.read(limits.MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged or cut short ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a file that you can read.") from None
    limits.check_bytes(path, len(data))
    return data


def decode(path: Path, data: bytes) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    from bs4 import UnicodeDammit  # it tries encodings in order; statistical detectors misread short UTF-8 files

    if data in (b"", codecs.BOM_UTF8):
        return ""
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path}, line {line}: there is a NUL character, so it is damaged or is not text. Save it again."
        )
    if decoded.contains_replacement_characters or not encoding.startswith("utf"):
        utf8 = data.decode(errors="replace")
        line = utf8.count("\n", 0, utf8.find("\ufffd")) + 1
        # Mostly valid UTF-8 is a damaged or mixed file, which Windows-1252 would garble.
        if encoding != "cp1252" or sum(not sign.isascii() for sign in utf8) >= 2 * utf8.count("\ufffd"):
            raise InputError(f"{path}, line {line}: the text is not valid utf-8. Save the file as UTF-8.")
        log.warning("%s is not UTF-8 (line %d), so it was read as Windows-1252.", path, line)
    return plain_lines(text).removesuffix("\x1a")  # Windows' `copy` ends a file with Ctrl-Z


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))


def read_lines(path: Path) -> list[str]:
    """Unlike `splitlines`, this leaves U+2028 and its like inside their line, so parallel texts stay aligned."""
    text = read_text(path).rstrip("\n")
    limits.check_shape(path, text.count("\n"), 1)
    return text.split("\n") if text else []
