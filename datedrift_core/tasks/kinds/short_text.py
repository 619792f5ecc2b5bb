"""Questions with a short text for an answer, such as "Paris": exact match, as in SQuAD (Rajpurkar et al., 2016)."""

import re
import unicodedata
from collections.abc import Sequence

from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds.base import Grade, Kind
from datedrift_core.tasks.kinds.expressions import BOXED
from datedrift_core.tasks.kinds.stated import ANSWER_ABROAD, before_next_question, last_word_first
from datedrift_core.tasks.kinds.thinking import final_text

_STATED = re.compile(rf"\banswer[*_\"]*(?: ?[:：]| is\b:?)|{ANSWER_ABROAD}|{BOXED}", re.I)
_SENTENCE_END = re.compile(r"(?<=[^\W\d_]{3}[.!])\s")
_LINKS = {"is", "are", "was", "were", "its", "by", "in"}


class ShortText(Kind):
    max_tokens = 64
    instruction = "Answer the question in a word or a few. Reply with the answer alone."

    def pose(self, item: Item) -> str:
        return f"Question: {item.question}"

    def prefill(self, item: Item) -> str:
        return "Answer:"

    def example_answer(self, item: Item) -> str:
        return f"Answer: {item.answer}"

    def grade(self, items: Sequence[Item], outputs: Sequence[str], *, unsafe_code: bool = False) -> list[Grade]:
        grades = []
        for item, output in zip(items, outputs, strict=True):
            accepted = [normalise(text) for text in (str(item.answer), *item.extra.get("aliases", "").splitlines())]
            line = _answer_line(before_next_question(f"Answer: {final_text(output)}"))
            sentence = normalise(_SENTENCE_END.split(line)[0])
            said = [normalise(line), sentence, *_after_restating(item.question, sentence)]
            right = bool(set(said) & set(accepted))
            grades.append(Grade(accepted[0] if right else said[-1][:80] or None, accepted[0], float(right), bool(line)))
        return grades


def normalise(text: str) -> str:
    """Without letter case, articles and punctuation, but for the signs that tell C++ from C# and -1.5 from 15."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    text = re.sub(r"['’]|(?<=\d),(?=\d{3})|(?<=\b[^\W\d])\.(?=[^\W\d]\b)", "", text)
    kept = (
        " " if unicodedata.category(sign[0][0])[0] == "P" and not sign["meant"] else sign[0]
        for sign in re.finditer(r"(?P<meant>(?<=\w)#|(?<!\w)-(?=\d)|(?<=\d)[./](?=\d))|[^`]", text)
    )
    words = ("".join(kept) if re.search(r"[^\W_]", text) else text).split()
    return " ".join([word for word in words[:-1] if word not in ("a", "an", "the")] + words[-1:])  # "vitamin A"


def _answer_line(text: str) -> str:
    """The last box, or the line of the last stated answer. The text starts with one, the prefill."""
    stated = [*last_word_first(_STATED, text), *_STATED.finditer(text)][0]
    return re.sub(r"\\text\b", "", stated[1] or text[stated.end() :]).lstrip(" \n*_:").partition("\n")[0].strip()


def _after_restating(question: str, sentence: str) -> list[str]:
    """What follows where a sentence only repeats the question, as "paris" does in "capital of france is paris"."""
    words, asked = sentence.split(), {*normalise(question).split(), *_LINKS, "it"}
    repeated = next((at for at, word in enumerate(words) if word not in asked), len(words) - 1)
    return [" ".join(words[at + 1 :]) for at in range(repeated) if words[at] in _LINKS]
