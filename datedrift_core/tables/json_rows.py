"""JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from datedrift_core.errors import InputError, log
from datedrift_core.tables import limits
from datedrift_core.tables.table import Row, Table, WrittenFloat, names_columns

_CONTENT = re.compile(r"\S")
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def read_json(path: Path, text: str, expect: Collection[str]) -> Table:
    _check_limits(path, text)
    entries = list(_documents(path, text))
    return table_of(path, _unwrap(path, *entries[0], expect) if len(entries) == 1 else entries)


def table_of(path: Path, entries: list[tuple[str, Any]]) -> Table:
    """A table of rows that are each a place and a mapping."""
    for place, entry in entries:
        if not isinstance(entry, dict):
            raise InputError(f'{path}, {place}: this is not an object. Write each row as {{"column": value, ...}}.')
    # `Answer` in one row is `answer` in another, unless some row has both.
    first: dict[str, str] = {}
    spelling = {name: name for _, entry in entries for name in entry}
    folded = {name: first.setdefault(name.strip().casefold(), name) for name in spelling}
    if len(first) < len(spelling) and all(len({folded[name] for name in entry}) == len(entry) for _, entry in entries):
        entries = [(place, {folded[name]: value for name, value in entry.items()}) for place, entry in entries]
    absent = dict.fromkeys(name for _, entry in entries for name in entry)
    limits.check_shape(path, len(entries), len(absent))
    return Table(path, tuple(absent), tuple(Row(place, absent | entry) for place, entry in entries if entry))


def _check_limits(path: Path, text: str) -> None:
    limits.check_shape(path, 0, 0, values=text.count('"') // 4)
    structure = _STRING.sub("", text)
    limits.check_shape(path, structure.count("}\n{") + 1, 0, values=sum(map(structure.count, ",[{")))
    depths = accumulate(1 if bracket[0] in "[{" else -1 for bracket in re.finditer(r"[][{}]", structure))
    # At a bracket too many the parser stops too, and says where.
    limits.check_nesting(path, max(takewhile(lambda depth: depth >= 0, depths), default=0))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'an object has the key "{key}" twice')
    return entry


def _documents(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(parse_float=WrittenFloat.shown_as, object_pairs_hook=_object, strict=False)
    end, line, counted, count = 0, 1, 0, 0
    while content := _CONTENT.search(text, end):
        line, counted, count = line + text.count("\n", counted, content.start()), content.start(), count + 1
        limits.check_shape(path, count, 1)
        try:
            document, end = decoder.raw_decode(text, content.start())
        except json.JSONDecodeError as error:
            start = f", in the value that starts on line {line}" if error.lineno != line else ""
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg.removesuffix(' at')}{start}). Correct it, or export the file again."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, from line {line}: {error}. Correct the file.") from None
        yield f"line {line}", document


def _unwrap(path: Path, place: str, document: Any, expect: Collection[str]) -> list[tuple[str, Any]]:
    """The rows of a file that is one value: a list, a list under a key, rows by id, or a data frame's columns."""
    if isinstance(document, list):
        limits.check_shape(path, len(document), 0)
        return [(f"entry {number}", entry) for number, entry in enumerate(document, 1)]
    if not isinstance(document, dict) or not document:
        return [(place, document)]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = [str(name) for name in document["columns"]]
        if all(isinstance(cells, list) and len(cells) == len(set(names)) for cells in document["data"]):
            return _unwrap(path, place, [dict(zip(names, cells, strict=False)) for cells in document["data"]], expect)
    if names_columns(document, expect):
        columns = [dict(enumerate(value)) if isinstance(value, list) else value for value in values]
        if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
            rows = [{name: column[key] for name, column in zip(document, columns, strict=True)} for key in columns[0]]
            return _unwrap(path, place, rows, expect)
        return [(place, document)]
    lists = [key for key, value in document.items() if value and isinstance(value, list) and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise InputError(f'{path}: both "{lists[0]}" and "{lists[1]}" hold rows. Keep one list in each file.')
    if lists:
        if len(document) > 1:
            log.info('%s: the rows are those under "%s".', path, lists[0])
        return _unwrap(path, place, document[lists[0]], expect)
    if all(isinstance(value, dict) and names_columns(value, expect) for value in values):
        return [(f'entry "{key}"', {"id": key} | value) for key, value in document.items()]
    return [(place, document)]
