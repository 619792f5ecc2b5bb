"""Find a mathematical expression in a reply, and compare it with Math-Verify."""

import re
import threading
from functools import lru_cache

from datedrift_core.tasks.kinds.replies import BOXED, last_word_first

_STATED = re.compile(r"(?i)\banswer[*_]*(?: ?:| is\b:?)[*_]*\s*(.+)")
_DELIMITED = re.compile(r"(?<!\\)\$+(.*?[^\\])\$|\\[(\[](.+?)\\[)\]]")
#: What Math-Verify reads only as LaTeX.
_TO_LATEX = {
    r"(?<![a-z\\])(?:sqrt|√) ?(?:\(([^()]*)\)|([\d.]+))": r"\\sqrt{\1\2}", r"π|(?<![a-z\\])pi\b": r"\\pi ",
    "²": "^2", "³": "^3", r"[×·]|(?<=\d) ?x ?(?=\d)": r"\\times ", "÷": "/", "−": "-", r"\^(-?\d\d+)": r"^{\1}",
    r"(?<!\\)\$": "",
}  # fmt: skip
_LONGEST = 250  # characters; a model that is stuck in a loop would keep the parser for minutes
_SECONDS = 20


def find_expression(text: str) -> str | None:
    """The last box, or else the last stated answer, or else a reply that is one line with no prose."""
    if boxes := last_word_first(re.compile(BOXED), text):
        return boxes[0][1].strip() or None
    stated = last_word_first(_STATED, text)
    line = stated[0][1] if stated else "" if re.search(r"\n|(?<![\\\w{])[^\W\d]{3,} ", text.strip()) else text
    delimited = _DELIMITED.search(line)
    found = (delimited[1] or delimited[2]) if delimited else line.split(". ")[0]
    return found.strip(" \n$*_").removesuffix(".") or None


@lru_cache(maxsize=2**16)
def same_expression(found: str, right: str) -> bool:
    if found == right or len(found) > max(_LONGEST, 2 * len(right)):
        return found == right
    if threading.current_thread() is threading.main_thread():
        return _verify(found, right)
    from joblib import Parallel, delayed  # Math-Verify's time limit is a signal, which only a main thread can take

    return bool(Parallel(n_jobs=2)([delayed(_verify)(found, right)])[0])


def _verify(found: str, right: str) -> bool:
    from math_verify import LatexExtractionConfig, parse, verify

    for pattern, latex in _TO_LATEX.items():
        found, right = re.sub(pattern, latex, found), re.sub(pattern, latex, right)
    # Boxed, and as LaTeX only: Math-Verify's own search of a text takes "5\pi" for 5.
    boxes = (rf"$\boxed{{{text}}}$" for text in (right, found))
    gold, answer = (parse(box, [LatexExtractionConfig()], parsing_timeout=_SECONDS) for box in boxes)
    return bool(verify(gold, answer, timeout_seconds=_SECONDS))
