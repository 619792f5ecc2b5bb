"""Code items: a function's stub, as in HumanEval, or a task in prose, as in MBPP."""

import builtins
import re

from datedrift_core.tables import Row
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.reading.layout import Layout


def code_items(layout: Layout) -> list[Item]:
    stubs, tests, solutions = layout.require("question"), layout.require("test"), layout.take("solution", "answer")
    setup = layout.given["setup"] = [name for name in layout.unused() if name in ("test_imports", "test_setup_code")]
    if not solutions and tests == ["test_list"] and not layout.take("entry_point") and "code" in layout.unused():
        solutions = layout.given["solution"] = ["code"]
    items = []
    for row, named in zip(layout.table.rows, layout.texts("entry_point", required=False), strict=True):
        stub, test = _code(layout, row, "question", stubs), _code(layout, row, "test", setup + tests)
        solution = _code(layout, row, "solution", solutions, required=False)
        named = named or next(reversed(re.findall(r"^def (\w+)", stub, re.M)), "")
        # In `assert set(pairs(3)) == ...`, it is the first function that is the solution's, or else not Python's.
        called = re.findall(r"(?<![\w.])(?!assert\b|not\b)(\w+) ?\(", "".join(re.findall(r"(?m)^assert\b.*\n?", test)))
        own = [name for name in called if re.search(rf"(?m)^def {name}\b", solution)]
        name = named or next(iter(own + [name for name in called if not hasattr(builtins, name)]), "")
        if not name.isidentifier():
            raise layout.error('give the name of the function under test in "entry_point".', row)
        if (not named or name not in stub) and (example := re.search(rf"(?m)^assert\b.*\b{name} ?\(.*", test)):
            stub = f'"""\n{stub.strip()}\n{example[0]}\n"""'  # the prose alone gives neither the name nor the arguments
        items.append(Item("", stub, solution, extra={"test": test, "entry_point": name}))
    return items


def _code(layout: Layout, row: Row, what: str, columns: list[str], *, required: bool = True) -> str:
    """Code keeps its indentation. A list is its lines."""
    values = [row.values[column] for column in columns]
    lines = [line for value in values for line in (value if isinstance(value, list) else [value])]
    code = "\n".join(str(line) for line in lines if layout.text(row, what, line, required=False)).replace("\r\n", "\n")
    layout.text(row, what, code, required=required)
    return code
