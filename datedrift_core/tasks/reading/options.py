"""Each row's options: from a column each, a list, one text, or the end of the question."""

import ast
import json
import re
import warnings
from contextlib import suppress
from datetime import date
from itertools import pairwise
from statistics import mode
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from datedrift_core.errors import log
from datedrift_core.tables import Row, as_text, is_blank
from datedrift_core.tasks.reading.layout import Layout

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ELEMENT = rf"{_STRING}|[-+]?[\d.]++(?:e[-+]?\d++)?|None|True|False"
_PRINTED_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_ELEMENT})[\s,]*+)++[\])]")
#: `A. `, `(A)`, `[a]` or `A、`, but not the start of `A.D. 800`.
_MARK = r"([(（\[]?)([A-Za-z])([)）\]:：．、]|\.(?![A-Za-z]\.))\s*(?=\S)"
_HEADING = re.compile(r"(?:^|(?<=[\n.?!])) ?(?:answer )?(?:options|choices):\s*\Z", re.I)


class Options(NamedTuple):
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()  # what the file itself calls them, if anything


def read_options(layout: Layout, columns: list[str]) -> list[Options]:
    table, found = layout.table, []
    several = len(columns) > 1
    lists = [[row.values[column] for column in columns] for row in table.rows] if several else _lists(layout, *columns)
    if dated := [row for row in table.rows if any(isinstance(row.values[column], date) for column in columns)]:
        log.warning("%s: an option is stored as a date. Spreadsheets do that to 3/7.", table.where(dated[0]))
    label_column = table.column(columns[0].removesuffix("text") + "label") if columns[0].endswith(".text") else None
    layout.given["labels"] = [label_column] if label_column else []
    for row, cells in zip(table.rows, lists, strict=True):
        if None in cells and not several:
            raise layout.error('an option is null. Write "None" as text, or remove it.', row)
        labels = (_as_list(row.values[label_column]) or []) if label_column else []
        if cells and all(isinstance(cell, dict) and "text" in cell for cell in cells):
            labels, cells = [cell.get("label") for cell in cells], [cell["text"] for cell in cells]
        if labels and len(labels) != len(cells):
            raise layout.error(f"{len(cells)} options have {len(labels)} labels. Give each one.", row)
        found.append(Options(option_texts(layout, row, cells), tuple(map(as_text, labels))))
    bare = [options._replace(texts=_without_letters(options.texts)) for options in found]
    # In a few rows alone, "(a) only" and "(b) only" are more likely what the options say.
    if 2 * sum(one != other for one, other in zip(bare, found, strict=True)) < len(found):
        return found
    log.info("%s: the letters in front of the options were taken off; the prompt adds its own.", table.path)
    return bare


def option_texts(layout: Layout, row: Row, cells: list[Any]) -> tuple[str, ...]:
    count = max((index for index, cell in enumerate(cells, 1) if not is_blank(cell)), default=0)
    if not 2 <= count <= len(LETTERS):
        raise layout.error(f"a question needs 2 to 26 options, and this one has {count}.", row)
    return tuple(layout.text(row, f"option {LETTERS[at]}", cell) for at, cell in enumerate(cells[:count]))


def _without_letters(texts: tuple[str, ...]) -> tuple[str, ...]:
    marks = [mark for text in texts if (mark := re.match(_MARK, text))]
    lettered = "".join(mark[2] for mark in marks).upper() == LETTERS[: len(texts)]
    return tuple(mark.string[mark.end() :] for mark in marks) if lettered else texts


def split_question(question: str) -> tuple[str, list[str]]:
    """The question alone, and the lettered options that it holds: one a line, or else within a line."""
    for before in (r"^[ \t]*", r"(?<!\S)"):
        series: list[list[re.Match[str]]] = [[]]
        for mark in re.finditer(before + _MARK, question, re.M):
            for marks in series[1:]:
                if mark.group(1, 2, 3) == (marks[0][1], chr(ord(marks[-1][2]) + 1), marks[0][3]):
                    marks.append(mark)
            series += [[mark]] if mark[2] in "Aa" else []
        # The longest, since an option may say "both (A) and (B)"; then the last, since a question may have parts.
        if len(marks := max(reversed(series), key=len)) > 1:
            options = [question[mark.end() : after.start()].strip() for mark, after in pairwise(marks)]
            last = re.sub(r"\s+(?:Answer|A):$", "", question[marks[-1].end() :])
            last, _, closing = (last, "", "") if "\n" in "".join(options) else last.partition("\n")
            stem = _HEADING.sub("", question[: marks[0].start()])
            return f"{stem.strip()}\n{closing.strip()}".strip(), [*options, last]
    return question, []


def _as_list(value: object) -> list[Any] | None:
    """A list, or one written out by JSON, Python or NumPy (which prints no commas)."""
    if isinstance(value, list) or not (text := as_text(value)):
        return value if isinstance(value, list) else []
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_float=str, parse_int=str)
        if isinstance(parsed, list) or (isinstance(parsed, dict) and "".join(parsed).upper() == LETTERS[: len(parsed)]):
            return parsed if isinstance(parsed, list) else list(parsed.values())
    # LaTeX is full of escapes that Python warns of.
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if _PRINTED_LIST.fullmatch(text):
            return [ast.literal_eval(part) if part[0] in "'\"" else part for part in re.findall(_ELEMENT, text)]
    return None


def _lists(layout: Layout, column: str) -> list[list[Any]]:
    rows = layout.rows
    lists = [_as_list(row.values[column]) for row in rows]
    joined = {at: as_text(rows[at].values[column]) for at, parsed in enumerate(lists) if parsed is None}
    # One separator for the whole file, so that a semicolon inside one row's option does not cut that row alone.
    separator = max("\n|;,", key=lambda mark: sum(mark in text for text in joined.values()))
    cut = {at: re.split(r"\n\s*" if separator == "\n" else f"[{separator}]", text) for at, text in joined.items()}
    for at, text in joined.items():
        broken_list = text[0] in "[{" and text[-1] in "]}" and separator in ",\n"
        if separator not in text or broken_list or (separator == "," and re.search(r"\d,\d\d\d(?!\d)", text)):
            remedy = 'Write a JSON list such as ["red", "green"], separate them with "|", or give each a column.'
            raise layout.error(f"it is not clear where one option ends and the next begins. {remedy}", rows[at])
    usual = mode([len(parts) for parts in cut.values()] or [0])
    if odd := next((rows[at] for at, parts in cut.items() if len(parts) != usual), None):
        problem = f"cutting at {separator!r} gives another number of options than the usual {usual}"
        if separator == ",":
            raise layout.error(f'{problem}. Separate them with "|", or write a JSON list.', odd)
        log.warning("%s: %s. Check that no option holds that character.", layout.table.where(odd), problem)
    return [cut.get(at) or parsed or [] for at, parsed in enumerate(lists)]
