"""Items with no options, whose answer is a number, a mathematical expression or a short text."""

import re
from decimal import Decimal

from datedrift_core.errors import log
from datedrift_core.tables import as_text, plain_numbers
from datedrift_core.tasks.item import Item, KindName
from datedrift_core.tasks.kinds.expressions import BOXED
from datedrift_core.tasks.reading.layout import Layout, only, quoted, setting
from datedrift_core.tasks.reading.options import split_question

_AMOUNT = re.compile(
    r"(?P<sign>[-−]?)\\?[$€£¥]?\s*+(?P<digits>[-−+]?[.,]?\d(?:[\d.,'’\s]{0,200}\d)?+(?:[eE][-+]?\d{1,3})?+)\.?"
    r"(?P<unit>\s*(?:\\?[%$€£¥]|°[CF]?)|\s+[^\W\d]+(?:[ /][^\W\d]+)?|)"
)
_FRACTION = re.compile(r"-?(?:\d+ )?\d+ ?/ ?[1-9]\d*|\$?-?\\[dt]?frac\{-?\d+\}\{[1-9]\d*\}\$?")
_MATH = re.compile(r"\\[a-z]{2}|[\^√π]|\bsqrt\(")
_LETTER = re.compile(r"\(?[A-Za-z][).]?")
_OR_OPTIONS = f"name the options with {setting('options')}"


def kind_by_answers(layout: Layout) -> KindName:
    """For a table with no column of options. Most rows decide, so that a slip in one is refused, not graded."""
    answers = [_steps_and_result(texts[0])[1] for texts in _answers(layout)]
    if 2 * sum(bool(_LETTER.fullmatch(answer)) for answer in answers) > len(answers):
        if not any(split_question(question)[1] for question in layout.texts("question")):
            raise layout.error(f"the answers are letters. Set `kind: text` (--kind text), or {_OR_OPTIONS}.")
        return "choice"
    return "text" if 2 * sum(map(_is_words, answers)) > len(answers) else "number"


def _is_number(answer: str) -> bool:
    return bool(_AMOUNT.fullmatch(answer) or _FRACTION.fullmatch(answer))


def _is_words(answer: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}|[^\W\x00-\x7f]", answer)) and not (_is_number(answer) or _MATH.search(answer))


def _answer_column(layout: Layout) -> str:
    [column] = layout.given["answer"] = layout.take("answer", "answer_text") or layout.require("answer", "solution")
    return column


def _answers(layout: Layout) -> list[list[str]]:
    """Each row's answer, and any others that are right too."""
    column = _answer_column(layout)
    cells = ((row, row.values[column]) for row in layout.table.rows)
    lists = ((row, (cell or [None]) if isinstance(cell, list) else [cell]) for row, cell in cells)
    return [[layout.text(row, "answer", answer) for answer in answers] for row, answers in lists]


def _steps_and_result(answer: str) -> tuple[str, str]:
    """A worked solution ends in `####` and the result (GSM8K), in `A:` (its sample solutions), or in a box (MATH)."""
    steps, _, result = answer.rpartition("####" if "####" in answer else "\nA:")
    boxes = [] if steps else re.findall(BOXED, answer)
    return (answer, boxes[-1].strip()) if boxes else (steps.strip(), result.strip())


def text_items(layout: Layout) -> list[Item]:
    rows, answers, items = layout.table.rows, _answers(layout), []
    column = layout.table.column("aliases", "answer.aliases")
    layout.given["aliases"] = [column] if column else []
    for row, question, (answer, *others) in zip(rows, layout.texts("question"), answers, strict=True):
        listed = row.values[column] if column else []
        others += map(as_text, listed if isinstance(listed, list) else as_text(listed).split("|"))
        aliases = "\n".join(dict.fromkeys(" ".join(other.split()) for other in others if other not in ("", answer)))
        items.append(Item("", question, answer, extra={"aliases": aliases} if aliases else {}))
    if layout.settings.kind is None and 2 * sum(len(texts[0].split()) > 12 for texts in answers) > len(rows):
        raise layout.error("the answers are too long to be matched exactly. To do so even then, set `kind: text`.")
    return items


def number_items(layout: Layout) -> list[Item]:
    rows, questions = layout.table.rows, layout.texts("question")
    if questions[-1].lower().rstrip(":") in ("total", "grand total", "sum"):
        raise layout.error("this is a total, not a question. Remove the row.", rows[-1])
    column = _answer_column(layout)
    steps, results = zip(*map(_steps_and_result, layout.texts("answer")), strict=True)
    solutions = layout.texts("solution", required=False) if layout.take("solution") != [column] else [""] * len(rows)
    if others := [result for result in results if not _is_number(result)]:
        # LaTeX shows that the others, such as (3, -1) or 2x + 1, are no slips. So does the user's `kind`.
        if not any(map(_MATH.search, others)) and (layout.settings.kind is None or any(map(_is_words, others))):
            problem = f'the answer "{others[0][:60]}" is not a number. Correct it; or {_OR_OPTIONS}; or set `kind`'
            row = rows[results.index(others[0])]
            raise layout.error(f"{problem} (--kind) to `text`, or to `number` for expressions.", row)
        log.info('%s: answers such as "%s" are compared as mathematics.', layout.table.path, others[0][:60])
    answers, notation = (list(results), {"notation": "latex"}) if others else (_numbers(layout, results), {})
    return [
        Item("", question, answer, extra={"solution": worked or solution} | notation)
        for question, answer, worked, solution in zip(questions, answers, steps, solutions, strict=True)
    ]


def _numbers(layout: Layout, results: tuple[str, ...]) -> list[str]:
    """Each result with a decimal point, and without separators, exponent or leading currency sign."""
    table, [column] = layout.table, layout.take("answer")
    amounts = [_AMOUNT.fullmatch(result) for result in results]
    cells: list[object] = []
    for row, amount in zip(table.rows, amounts, strict=True):
        value = only(row.values[column])
        if amount and isinstance(value, float) and amount["unit"]:  # a cell that shows 25% holds 0.25
            value = Decimal(f"{value * 100:.15g}")
        cells.append(amount and (amount["sign"] + amount["digits"] if isinstance(value, str) else value))
    answers = []
    for row, result, amount, number in zip(table.rows, results, amounts, plain_numbers(table, cells), strict=True):
        if not number and not _FRACTION.fullmatch(result):
            raise layout.error(f'the answer "{result[:60]}" is not a number. Correct it.', row)
        answers.append(f"{Decimal(number):f}{amount['unit']}" if amount and number else result)
    return answers


def refuse_hidden_options(layout: Layout, kind: KindName, items: list[Item]) -> None:
    """Answers that point at options which were not recognised would otherwise pass for open answers."""
    spare, rows = layout.filled(layout.unused()), layout.table.rows
    lists = [name for name in spare if re.search(r"^\[|\|", as_text(rows[0].values[name]))]
    most = 26 if lists else len(spare)
    indexes = most >= 2 and all(re.fullmatch(r"\d\d?", str(item.answer)) and int(item.answer) <= most for item in items)
    texts = all(
        any(str(item.answer) in as_text(row.values[name]) for name in lists)
        or (len(spare) >= 2 and str(item.answer) in (as_text(row.values[name]) for name in spare))
        for item, row in zip(items, rows, strict=True)
    )
    if texts if kind == "text" else indexes:
        problem = f"the answers may be open ones, or point at options in {quoted(spare)}."
        raise layout.error(f"{problem} Set `kind: {kind}` (--kind {kind}), or {_OR_OPTIONS}.")
