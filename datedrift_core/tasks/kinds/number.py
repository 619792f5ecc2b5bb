"""Questions whose answer is a number or an expression: GSM8K (Cobbe et al., 2021), MATH (Hendrycks et al., 2021)."""

import re
from collections.abc import Sequence
from fractions import Fraction

from datedrift_core.errors import InputError
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.expressions import find_expression, same_expression
from datedrift_core.tasks.kinds.numerals import find_number, same_number, spell
from datedrift_core.tasks.kinds.stated import before_next_question
from datedrift_core.tasks.kinds.thinking import final_text


class Number(Kind):
    instruction = 'Solve the problem step by step. Finish with a line of the form "Answer: <number>".'

    def ask(self, item: Item, instruction: str | None = None) -> str:
        if "notation" in item.extra and instruction in (None, self.instruction):
            instruction = self.instruction.replace("<number>", r"\boxed{<answer>}")
        return super().ask(item, instruction)

    def pose(self, item: Item) -> str:
        return f"Question: {item.question}"

    def example_answer(self, item: Item) -> str:
        # GSM8K's solutions carry calculator notes and their own last line, which the model should not imitate.
        steps = re.sub(r"<<[^<>]*>>|^####.*", "", item.extra.get("solution", ""), flags=re.M)
        answer = rf"\boxed{{{item.answer}}}" if "notation" in item.extra else item.answer
        return f"{steps.strip()}\nAnswer: {answer}".lstrip()

    def grade(self, items: Sequence[Item], outputs: Sequence[str], *, unsafe_code: bool = False) -> list[Grade]:
        return [_grade(item, before_next_question(final_text(text))) for item, text in zip(items, outputs, strict=True)]


def _grade(item: Item, text: str) -> Grade:
    right: Fraction | str | None
    found: Fraction | str | None
    if "notation" in item.extra:
        right, found = str(item.answer), find_expression(text)
    else:
        right, found = find_number(str(item.answer), item.question), find_number(text, item.question)
    if right is None:
        raise InputError(f'Item {item.id}: the answer "{item.answer}" is not a number. Correct it in the file.')
    if found is None:
        return Grade(None, spell(right), 0.0, parsed=False)
    if isinstance(found, Fraction) and isinstance(right, Fraction):
        same = same_number(found, right)
    else:
        same = same_expression(str(found), str(right))
    return Grade(spell(right if same else found), spell(right), float(same), parsed=True)
