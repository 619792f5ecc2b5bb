"""Which of the places where a text states an answer is the model's last word."""

import re

from datedrift_core.tasks.kinds.thinking import final_text

_SUPPOSING = re.compile(
    r"(?:^|[.!?] )[*_(]*(?:note[:,*]* )?(?:however, |but )?(?:if|unless|had)\b[^.!?\n]*\Z", re.I | re.M
)
_DISOWNED = re.compile(r"\b(?:wrong|incorrect|this|your|tempting) \Z", re.I)
_NEW_QUESTION = re.compile(
    r"(?:^[ #*]*|(?<=[\d.] ))(?:Q|Question|Problem|User|Human|Frage|Pregunta|Pergunta|Domanda|Вопрос|问题|問題|질문)"
    r"(?: ?\d+)?\** ?[:：]|^\[Question\]",
    re.M,
)
_HAS_ANSWERED = re.compile(r"(?i:answer)[*_]*(?: is| ?:)[\s*_]*[^\s*_]|^#### ?-?\d+\s*$|\\boxed|^A: ?\S", re.M)
_MOST = 50  # a model that is stuck in a loop says nothing new before its last few


def own_answer(output: str) -> str:
    """The output without its thinking, and without a further question that the model goes on to invent."""
    text = final_text(output)
    for question in _NEW_QUESTION.finditer(text):
        # A model may also repeat the question before it answers, or ask itself questions on the way.
        before = text[: question.start()].strip()
        if before and (_HAS_ANSWERED.search(before) or not re.search(r":[*_]*$|\n|\?|(?:\S+ ){8}", before)):
            return before
    return text


def last_word_first(marker: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The marker's matches, latest first. "If you round up, the answer is 20" yields to any plain statement."""
    before = {
        found: text[max(0, found.start() - 200) : found.start()] for found in list(marker.finditer(text))[-_MOST:]
    }
    owned = [found for found in reversed(before) if not _DISOWNED.search(before[found])]
    return sorted(owned, key=lambda found: bool(_SUPPOSING.search(before[found])))
