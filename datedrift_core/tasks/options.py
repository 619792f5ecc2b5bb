"""Multiple-choice items. Options are a column each, a list, one text, or the end of the question.

An answer may be a label, a letter, the option's text, or an index from 0 or 1. A file is read in one way throughout
wherever it can be, so that an answer "2" among the options 2, 4 and 8 is settled by the other rows. Where two ways fit
every row and disagree, nothing is guessed.
"""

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

from datedrift_core.errors import InputError, log
from datedrift_core.tables import Row, as_label, as_text, is_blank, plain_name
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.layout import Layout, setting

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ELEMENT = rf"{_STRING}|[-+]?[\d.]++(?:e[-+]?\d++)?|None|True|False"
_PRINTED_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_ELEMENT})[\s,]*+)++[\])]")
#: `A. `, `(A)`, `[a]` or `A、`, but not the start of `A.D. 800`.
_MARK = r"([(（\[]?)([A-Za-z])([)）\]:：．、]|\.(?![A-Za-z]\.))\s*(?=\S)"
_HEADING = re.compile(r"(?:^|(?<=[\n.?!])) ?(?:answer )?(?:options|choices):\s*\Z", re.I)

LABEL, LETTER, TEXT = "the option's label", "a letter", "the option's text"
INDEX = ("an index from 0", "an index from 1")
#: The ways that a column's part allows.
WAYS = {
    "answer": (LABEL, LETTER, TEXT, *INDEX),
    "answer_letter": (LETTER,),
    "answer_index": INDEX,
    "answer_text": (TEXT,),
}
_BASE = "`answer_base: {0}` (--answer-base {0})"
_REMEDIES = {LETTER: setting("answer_letter"), TEXT: setting("answer_text")}
_REMEDIES |= {way: _BASE.format(base) for base, way in enumerate(INDEX)}
#: The columns of HellaSwag and WinoGrande, and the index of their first option.
_KNOWN_BASES = {("ctx", "endings", "label"): 0, ("sentence", "option1", "option2", "answer"): 1}
_LETTER = re.compile(r"(?:(?:option|choice|answer)[ _:]*)?\(?([a-z])(?:[).:]*|[).:]\s*(.+))", re.I | re.S | re.A)
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0+)?")

Meanings = dict[str, int]  # the option that an answer means in each way that fits it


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


def choice_items(layout: Layout) -> list[Item]:
    rows, questions = layout.rows, layout.texts("question")
    if columns := layout.take_options():
        options = read_options(layout, columns)
    else:
        stems, inner = zip(*map(split_question, questions), strict=True)
        if not any(inner):
            layout.require("options")
        questions = [layout.text(row, "question", stem) for row, stem in zip(rows, stems, strict=True)]
        options = [Options(option_texts(layout, row, texts)) for row, texts in zip(rows, inner, strict=True)]
    found = zip(questions, _indexes(layout, layout.texts(*WAYS), options, columns), options, strict=True)
    return [Item("", question, answer, choices.texts) for question, answer, choices in found]


def _indexes(layout: Layout, answers: list[str], options: list[Options], columns: list[str]) -> list[int]:
    """Each row's 0-based index. `columns` are the option columns, whose names may serve as answers."""
    base, ways = layout.settings.answer_base, next(ways for part, ways in WAYS.items() if layout.given.get(part))
    read: list[tuple[Row, str, Meanings]] = []
    for row, answer, choices in zip(layout.rows, answers, options, strict=True):
        found = _meanings(answer, choices, columns)
        allowed = (INDEX[base],) if base is not None and _WHOLE_NUMBER.fullmatch(answer) else ways
        if not (meanings := {way: found[way] for way in allowed if way in found}):
            raise layout.error(_no_meaning(answer, choices, base), row)
        read.append((row, answer, meanings))
    throughout = [way for way in ways if all(way in found for _, _, found in read)]
    known = [INDEX[first] for names, first in _KNOWN_BASES.items() if all(map(layout.table.column, names))]
    throughout = [way for way in (LABEL, *known) if way in throughout][:1] or throughout
    if not throughout:
        if base is None and (loose := [entry for entry in read if set(entry[2]) <= set(INDEX)]):
            raise _loose_index_error(layout, loose)
        log.warning("%s: the answers mix letters, texts or indexes, so each row was read on its own.", layout.path)
    indexes = []
    for row, answer, found in read:
        fit = throughout or [way for way in found if way not in INDEX] or list(found)
        if LABEL not in fit and len({found[way] for way in fit}) > 1:
            readings = (f"option {LETTERS[found[way]]} as {way}: set {_REMEDIES[way]}" for way in fit)
            raise layout.error(f'the answer "{answer[:60]}" is ambiguous. It is {"; or ".join(readings)}.', row)
        indexes.append(found[fit[0]])
    return indexes


def _meanings(answer: str, options: Options, columns: list[str]) -> Meanings:
    found = {}
    if answer in options.labels:
        found[LABEL] = options.labels.index(answer)
    elif len(columns) > 1 and len(answer) > 2 and plain_name(answer) in (names := list(map(plain_name, columns))):
        found[LABEL] = names.index(plain_name(answer))
    # The file's own labels, where it has them, need not be in alphabetical order.
    if letter := _LETTER.fullmatch(answer):
        name = letter[1].upper()
        index = options.labels.index(name) if name in options.labels else LETTERS.index(name)
        if letter[2] is None or index in _matches(letter[2], options.texts):
            found[LETTER] = index
    if len(matches := _matches(answer, options.texts)) == 1:
        found[TEXT] = matches[0]
    if number := _WHOLE_NUMBER.fullmatch(answer):
        found |= {way: int(number[1]) - base for base, way in enumerate(INDEX)}
    return {way: index for way, index in found.items() if 0 <= index < len(options.texts)}


def _matches(answer: str, texts: tuple[str, ...]) -> list[int]:
    def loose(text: str) -> str:
        # A data frame writes a column of whole numbers as 2.0 once one of them is a fraction.
        return re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(as_label(text).split()).casefold())

    exact = [index for index, text in enumerate(texts) if text == answer]
    return exact or [index for index, text in enumerate(texts) if loose(text) == loose(answer)]


def _no_meaning(answer: str, options: Options, base: int | None) -> str:
    count = len(options.texts)
    start, has = f'the answer is "{answer[:60]}"', f"the row has {count} options (A to {LETTERS[count - 1]})"
    if len(_matches(answer, options.texts)) > 1:
        return f"{start}, which two options say. Give the answer as a letter."
    if base is not None and _WHOLE_NUMBER.fullmatch(answer):
        return f"{start} but {has}, which `answer_base: {base}` counts as {base} to {count - 1 + base}."
    if len(answer) == 1:
        return f"{start} but {has}."
    return f"{start} but {has}, and none says that. Give one letter, one index or the option's exact text."


def _loose_index_error(layout: Layout, loose: list[tuple[Row, str, Meanings]]) -> InputError:
    """Among letters or texts, a number that is no option's text may be an index or a slip."""
    zero, last = (next((entry for entry in loose if set(entry[2]) == {way}), None) for way in INDEX)
    if zero and last:
        problem = f'the answer "{last[1]}" counts from 1, but "{zero[1]}" in {zero[0].place} counts from 0.'
        return layout.error(f"{problem} Correct one of them; `answer_base` says which way the file counts.", last[0])
    row, answer, _ = loose[0]
    problem = f'the answer "{answer}" is no option\'s text, and other answers are not indexes.'
    remedy = f"Correct it or, if it is an index, set {_BASE.format(0)} or {_BASE.format(1)}."
    return layout.error(f"{problem} {remedy}", row)
