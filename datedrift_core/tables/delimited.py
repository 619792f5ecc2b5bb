"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from datedrift_core.errors import InputError, log
from datedrift_core.tables import limits
from datedrift_core.tables.header import has_header
from datedrift_core.tables.table import Record

_SAMPLE_LINES = 100_000
_SAMPLE_CHARACTERS = 200_000
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'


def read_delimited(path: Path, text: str, delimiter: str) -> Iterator[Record]:
    """The rows that hold anything."""
    limits.check_shape(path, text.count("\n"), 1, values=text.count(delimiter))
    unquoted = delimiter == "\t" and is_unquoted(text)
    if not unquoted:
        # The csv module takes no spaces after a quoted field, and skips those before one only by trimming every field.
        text = re.sub(rf"(?<![^{delimiter}\n]) *+({_QUOTED}) *+(?![^{delimiter}\n])", r"\1", text)
    return _records(path, lines_of(text), delimiter, unquoted)


def check_quoting(path: Path, lines: Iterable[str], delimiter: str) -> None:
    """Refuse, or warn of, an open quotation mark as `read_delimited` does, without holding the text."""
    spaces_after_field = re.compile(rf'" +(?![^{delimiter}\n])')
    for _ in _records(path, (spaces_after_field.sub('"', line) for line in lines), delimiter, unquoted=False):
        pass


def _records(path: Path, lines: Iterable[str], delimiter: str, unquoted: bool) -> Iterator[Record]:
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL, strict=True
    )
    line = 1
    try:
        for number, cells in enumerate(reader, 1):
            place = f"row {number}" if number == line else f"row {number} (line {line})"
            if reader.line_num > line:
                _warn_of_open_quote(path, place, cells, delimiter)
            if any(map(str.strip, cells)):
                yield place, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a quoted field is not closed, has text after its closing quotation mark, or is "
            f"longer than the limit of {limits.MAX_FIELD:,} characters. Put the whole field in quotation marks and "
            'double those inside it ("").'
        ) from None


def lines_of(text: str) -> Iterator[str]:
    """Each line with its end. `io.StringIO` would copy the text, at four bytes a character."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def find_delimiter(text: str, expect: Collection[str]) -> str:
    """The one that reveals the header, or else gives the most regular rows by CleverCSV's score."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    csv.field_size_limit(limits.MAX_FIELD)
    sample = text[:_SAMPLE_CHARACTERS]

    def fit(delimiter: str) -> tuple[bool, float]:
        rows = csv.reader(lines_of(sample), delimiter=delimiter, skipinitialspace=True)
        return has_header(rows, expect), pattern_score(sample, SimpleDialect(delimiter, '"', ""))

    return max(",\t;|", key=fit)


def is_unquoted(text: str) -> bool:
    """Many tools write tab-separated text in which a quotation mark is only a character, and a line is a row.

    CleverCSV cannot be asked: it takes a quoted field of code that is indented with tabs for several such rows.
    """
    rows = [line.split("\t") for line in islice(lines_of(text), _SAMPLE_LINES) if line.strip()]
    titles = 0 if text.startswith('"') else next((at for at, row in enumerate(rows) if len(row) > 1), 0)
    has_stray_mark = any('"' in cell and not re.fullmatch(_QUOTED, cell.strip()) for cell in chain.from_iterable(rows))
    is_indented = not all(row[0] for row in rows[titles + 1 :])
    return has_stray_mark and not is_indented and len(set(map(len, rows[titles:]))) == 1


def _warn_of_open_quote(path: Path, place: str, cells: list[str], delimiter: str) -> None:
    """Two stray quotation marks make one field of the rows between them."""
    lines = re.split(r"\n+", delimiter.join(cells))
    # In prose a space follows the comma.
    if len(cells) > 2 and all(line.count(delimiter) - line.count(f"{delimiter} ") == len(cells) - 1 for line in lines):
        log.warning("%s, %s looks like %d rows. Is a quotation mark left open?", path, place, len(lines))
