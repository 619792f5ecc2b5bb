"""A column of numbers, with whichever decimal mark its author uses."""

import re
from decimal import Decimal

from datedrift_core.errors import InputError, log
from datedrift_core.tables.table import Table, as_text


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{decimal}]?\d)(?P<whole>{grouped}|\d*)(?:[{decimal}](?P<part>\d*))?(?P<power>e[-+]?\d+)?",
        re.ASCII | re.IGNORECASE,
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})


def _readings(text: str) -> dict[str, str]:
    """The plain number under each decimal mark that fits."""
    readings = {}
    for mark, spelling in _SPELLINGS.items():
        if found := spelling.fullmatch(text.translate(_TYPOGRAPHY)):
            whole = re.sub(r"\D", "", found["whole"]) or "0"
            part = f".{found['part']}" if found["part"] else ""
            readings[mark] = f"{found['sign'].strip('+')}{whole}{part}{found['power'] or ''}"
    return readings


def plain_numbers(table: Table, cells: list[object]) -> list[str | None]:
    """One cell of each row as text that `float` reads, or None where the cell is not a number.

    `1,250` and `1.250` are read by the decimal mark that the other cells use.
    """
    readings = [_readings(as_text(cell)) if isinstance(cell, str) else {} for cell in cells]
    evidence = {mark: index for index, found in enumerate(readings) if len(found) == 1 for mark in found}
    if len(evidence) == 2:
        point, comma = evidence["."], evidence[","]
        raise InputError(
            f'{table.where(table.rows[comma])}: "{as_text(cells[comma])}" has a decimal comma, but '
            f'"{as_text(cells[point])}" in {table.rows[point].place} has a decimal point. Use one of them throughout.'
        )
    mark = next(iter(evidence), ".")
    if mark == "," and table.delimiter != ";":
        example = as_text(cells[evidence[mark]])
        log.warning('%s: "%s" and its like were read with a decimal comma.', table.path, example)
    unclear = [] if evidence else [at for at, found in enumerate(readings) if len(set(found.values())) == 2]
    # Semicolons and tabs are what spreadsheets write where the comma is the decimal mark.
    if unclear and table.delimiter in (";", "\t"):
        at, commas = unclear[0], sum("," in str(cells[at]) for at in unclear)
        problem = f'{table.where(table.rows[at])}: "{as_text(cells[at])}" may be {" or ".join(readings[at].values())}.'
        if table.delimiter == ";" or 2 * commas > len(cells):
            raise InputError(f"{problem} Write it without a thousands separator, or with one more decimal.")
        log.warning("%s It was read as the first.", problem)
    typed = (str(cell) if isinstance(cell, int | float | Decimal) and type(cell) is not bool else "" for cell in cells)
    return [text if text not in ("", "nan") else found.get(mark) for text, found in zip(typed, readings, strict=True)]
