"""Multiple-choice items. An answer may be a label, a letter, the option's text, or an index from 0 or 1.

A file is read in one way throughout wherever it can be, so that an answer "2" among the options 2, 4 and 8 is settled
by the other rows. Where two ways fit every row and disagree, nothing is guessed.
"""

import re
from string import ascii_uppercase as LETTERS

from datedrift_core.errors import InputError, log
from datedrift_core.tables import Row, as_label, plain_name
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.reading.layout import Layout, setting
from datedrift_core.tasks.reading.options import Options, option_texts, read_options, split_question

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
