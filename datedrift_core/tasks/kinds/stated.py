"""Where a reply states its answer, and which statement is the model's last word."""

import re

#: "Answer" in the languages of the multilingual benchmarks, with the colon or the verb that leads to it.
ANSWER_ABROAD = (
    r"(?:\b(?:antwort|antwoord|svar|vastaus|réponse|respuesta|risposta|resposta|răspuns|odpowiedź|odpověď"
    r"|válasz|cevap|yanıt|jawaban|jawapan|jibu|ìdáhùn|đáp án|trả lời|ответ|відповідь|απάντηση)(?:et|ul|nya)?"
    r"|إجابة|الجواب|پاسخ|جواب|תשובה|उत्तर|উত্তর|సమాధానం|คำตอบ|答案|答え|(?<!解)答|正解|답변?)"
    r"(?: (?:corr?e[ct]+[ae]|finale?))?[*_]*(?: ?[:：]|[是为為は은는]|คือ"
    r"| (?:ist|lautet|is|er|är|est?|è|é|adalah|là|ni)\b)"
)
_SUPPOSING = re.compile(r"(?im)(?:^|[.!?] )[*_(]*(?:note[:,*]* )?(?:however, |but )?(?:if|unless|had)\b[^.!?\n]*\Z")
_DISOWNED = re.compile(r"\b(?:wrong|incorrect|this|your|tempting|falsche|mauvaise) \Z|错误的?\Z", re.I)
_NEW_QUESTION = re.compile(
    r"(?m)(?:^[ #*]*|(?<=[\d.] ))(?:Q|Question|Problem|User|Human|Frage|Pregunta|Pergunta|Domanda|Вопрос"
    r"|问题|問題|질문)(?: ?\d+)?\** ?[:：]|^\[Question\]"
)
#: A stated answer; GSM8K's `A:`, unless the model is questioning itself; or one line with a number or a letter.
_HAS_ANSWERED = re.compile(
    rf"(?m)(?i:answer[*_]*(?: is| ?:)|{ANSWER_ABROAD})[\s*_]*[^\s*_:]|^#### ?-?[\d.,]+$|\\boxed"
    r"|\A(?![\s\S]*^Q:)[\s\S]*^A: ?\S|\A(?:.*\d\W?|\W*[A-Za-z](?:[.)].*|\W*))\Z"
)
_MOST = 50  # a model that is stuck in a loop says nothing new before its last few


def before_next_question(text: str) -> str:
    """A base model may answer, then invent another question and answer that too. Repeating the first is no end."""
    starts = (text[: question.start()].strip() for question in list(_NEW_QUESTION.finditer(text))[:_MOST])
    return next(filter(_HAS_ANSWERED.search, starts), text)


def last_word_first(marker: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The marker's matches, latest first. "If you round up, the answer is 20" yields to any plain statement."""
    matches = list(marker.finditer(text))[-_MOST:]
    before = {found: text[max(0, found.start() - 200) : found.start()] for found in matches}
    owned = [found for found in reversed(before) if not _DISOWNED.search(before[found])]
    return sorted(owned, key=lambda found: bool(_SUPPOSING.search(before[found])))
