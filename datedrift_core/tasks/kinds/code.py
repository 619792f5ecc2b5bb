"""Functions checked by unit tests, such as HumanEval (Chen et al., 2021): pass@1."""

import ast
import re
from collections.abc import Sequence

from datedrift_core.errors import InputError
from datedrift_core.tasks import sandbox
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.snippets import find_code, parse
from datedrift_core.tasks.kinds.thinking import final_text


class Code(Kind):
    max_tokens = 768
    instruction = "Complete this Python function. Reply with the whole function in one Python code block."

    def pose(self, item: Item) -> str:
        return f"```python\n{item.question.strip()}\n```"

    def example_answer(self, item: Item) -> str:
        solution = str(item.answer)
        if not re.search(rf"^def {re.escape(_entry_point(item))}\(", solution, re.M):
            solution = f"{item.question.rstrip()}\n{solution}"
        return f"```python\n{solution.strip()}\n```"

    def check_ready(self, unsafe_code: bool = False) -> None:
        sandbox.check_sandbox(unsafe_code)

    def grade(self, items: Sequence[Item], outputs: Sequence[str], *, unsafe_code: bool = False) -> list[Grade]:
        programs = [_program(item, output) for item, output in zip(items, outputs, strict=True)]
        verdicts = iter(sandbox.passes([program for program in programs if program], unsafe=unsafe_code))
        return [Grade(None, None, float(program is not None and next(verdicts)), bool(program)) for program in programs]


def _program(item: Item, output: str) -> sandbox.Program | None:
    name = _entry_point(item)
    tests = _tests(item, name)
    code = find_code(final_text(output), item.question, name)
    return None if code is None else (_preamble(item.question), code, tests)


def _entry_point(item: Item) -> str:
    name = item.extra.get("entry_point", "").strip() or "".join(re.findall(r"^def (\w+)", item.question, re.M)[-1:])
    if not name.isidentifier():
        raise InputError(f"Item {item.id}: name the function to be tested in an `entry_point` column.")
    return name


def _preamble(stub: str) -> str:
    """The stub's imports and helpers, which a reply need not repeat. Nothing, where the question is prose."""
    for source in (stub, f"{stub.rstrip()}\n    pass"):
        try:
            if any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in parse(source).body):
                return source
        except SyntaxError:
            continue
    return ""


def _tests(item: Item, name: str) -> str:
    source = item.extra.get("test", "")
    try:
        statements = parse(source).body
    except SyntaxError as error:
        raise InputError(f"Item {item.id}: its tests are not valid Python ({error}). Correct them.") from None
    if any(isinstance(node, ast.FunctionDef) and node.name == "check" for node in statements):
        called = re.search(r"^check\(", source, re.M)
        return source if called else f"{source}\ncheck({name})"
    # Tests that are only defined would pass every answer, and unittest.main() exits, which would fail every answer.
    calls = [node for node in statements if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)]
    runs = calls or any(isinstance(node, ast.Assert | ast.For | ast.While | ast.With | ast.Try) for node in statements)
    if not runs or "unittest.main" in source or re.search(r"^def (test\w*)\((?!(?s:.*)\b\1\b)", source, re.M):
        raise InputError(
            f"Item {item.id}: its tests would not run. Write them as plain `assert` lines, or inside "
            "`def check(candidate):` as HumanEval does."
        )
    return source
