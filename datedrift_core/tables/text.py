"""A file's bytes, gzipped or not, and its text."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from datedrift_core.errors import InputError, log
from datedrift_core.tables import limits
from datedrift_core.tables.table import plain_lines


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedReader | gzip.GzipFile]:
    """The file, open for reading, and unpacked on the way if it is gzipped."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged or cut short ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a file that you can read.") from None


def suffix_of(path: Path) -> str:
    """That of the file once it is unpacked."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    with unpacked(path) as file:
        data = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(path, len(data))
    return data


def decode(path: Path, data: bytes) -> tuple[str, str]:
    """The text, with `\\n` line ends, and its encoding: UTF-8, UTF-16, UTF-32 or Windows-1252."""
    # Unlike statistical detectors, it never takes a short UTF-8 file for something else.
    from bs4 import UnicodeDammit

    if not data.removeprefix(codecs.BOM_UTF8):
        return "", "utf-8"
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    text = decoded.unicode_markup or ""
    encoding = str(decoded.original_encoding)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: there is a NUL character, so it is damaged or not text. Save it again.")
    if decoded.contains_replacement_characters or not encoding.startswith("utf"):
        _report_not_unicode(path, data.decode(errors="replace"), encoding)
    return plain_lines(text).removesuffix("\x1a"), encoding  # Windows' `copy` ends a file with Ctrl-Z


def _report_not_unicode(path: Path, as_utf8: str, encoding: str) -> None:
    line = as_utf8.count("\n", 0, as_utf8.find("\ufffd")) + 1
    # Mostly valid UTF-8 is a damaged or mixed file, which Windows-1252 would garble.
    if encoding != "cp1252" or sum(not sign.isascii() for sign in as_utf8) >= 2 * as_utf8.count("\ufffd"):
        raise InputError(f"{path}, line {line}: the text is not valid utf-8. Save the file as UTF-8.")
    log.warning("%s is not UTF-8 (line %d), so it was read as Windows-1252.", path, line)


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))[0]


def read_lines(path: Path) -> list[str]:
    """Unlike `splitlines`, this leaves U+2028 and its like inside their line, so parallel texts stay aligned."""
    text = read_text(path).rstrip("\n")
    limits.check_shape(path, text.count("\n"), 1)
    return text.split("\n") if text else []
