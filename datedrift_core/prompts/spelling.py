"""Recognise a date that is written out, the words that make it "today", and its strftime pattern."""

import re
from datetime import date
from itertools import product

from datedrift_core.dates import MONTHS, WEEKDAYS, format_date

#: Words that present a date as the present, in the languages that chat templates are mostly written in.
TODAY = re.compile(
    r"\b(?:today|todays|(?:current|present|system|local)[ _-]?(?:utc |local )?(?:date|day|time|year|month)\w*"
    r"|(?:^|the )(?:date|year)(?: and time)? (?:now )?is|it is(?: now| currently)?(?=\s*$)|it's(?=\s*$)"
    r"|(?:right )?now(?= is|:|, it)"
    r"|heute|heutiges|aktuelles datum|aujourd'hui|date (?:actuelle|du jour)|nous sommes le|hoy|fecha actual|oggi"
    r"|data (?:odierna|attuale|atual)|hoje|vandaag|huidige datum|dzisiaj|dzisiejsza|bugün\w*|сегодня\w*"
    r"|текущая дата)(?![^\W_])"
    r"|今天|今日|本日|当前日期|当前时间|當前日期|现在是|現在の日[付時]|오늘|현재 날짜|اليوم"
    r"|^\W*(?:date|datum|fecha|日期|日付)\W*$",
    re.IGNORECASE,
)
#: Words that present it as something else.
NOT_TODAY = re.compile(
    r"cut[ -]?off|cutting|knowledge|train(?:ed|ing)|updated|released?|created|born|version|e\.g\.|example|such as"
    r"|wissens|connaissances|conocimiento|截止|截至|知识|カットオフ",
    re.IGNORECASE,
)

_MONTH = rf"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)}|Sept)\b\.?"
_WEEKDAY = rf"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in WEEKDAYS)})\b"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|er)?", r"[12]\d{3}"
_FORMS = (
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    rf"{_YEAR} ?[年년] ?\d\d? ?[月월](?: ?\d\d? ?[日일])?",
    rf"{_DAY}\.?[ -](?:of |de )?[^\W\d_]{{3,10}}\.?,?[ -](?:de )?{_YEAR}",
    rf"\b{_MONTH} (?:{_DAY})?,? ?{_YEAR}",
    rf"{_YEAR}(?:[01]\d[0-3]\d|-[01]\d)?",
)
_TIME = r"(?:(?:T|,? | at )\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?)?"
DATE = re.compile(rf"(?<!\d)(?:\b{_WEEKDAY},? (?:the )?)?(?:{'|'.join(_FORMS)}){_TIME}(?!\d)", re.IGNORECASE)
WORDS = re.compile(r"\d+|[A-Za-zÀ-ɏ]+|[^\W\d_]+|.", re.DOTALL)

_CODES = (
    "%Y", "%B", "%b", "%A", "%a", "%d", "%m", "%-d", "%-m", "%y",
    "%H", "%M", "%S", "%I", "%-I", "%p", "%j", "%^B", "%^b", "%Y%m%d", "%s",
)  # fmt: skip


def clock_pattern(text: str, moment: date) -> str:
    """The pattern that spells `moment` as `text`. Every field of `moment` must have another value."""
    codes = {format_date(moment, code): code for code in reversed(_CODES)}
    return "".join(codes.get(word, word.replace("%", "%%")) for word in WORDS.findall(text))


def constant_pattern(text: str) -> str | None:
    """The pattern of a date of unknown value; None if it is ambiguous (03/04/2024) or its month is not in English.

    An ordinal's ending becomes `%o`, which `respell` knows.
    """
    text, time = re.fullmatch(rf"(.*?)({_TIME})", text, re.DOTALL).groups()  # type: ignore[union-attr]
    words = WORDS.findall(text)
    if any(len(word) > 2 and word != "the" and _readings(word) == [word] for word in words):
        return None
    patterns = []
    for reading in product(*map(_readings, words)):
        letters = [code[-1].lower().replace("b", "m") for code in reading if code[0] == "%" and code[-1] not in "aAo"]
        if "".join(sorted(letters)) in ("y", "my", "dmy"):
            patterns.append("".join(reading))
    if len(patterns) > 1 and words[0].isdigit() and len(words[0]) == 4:
        patterns = [pattern for pattern in patterns if pattern.index("m") < pattern.index("d")]
    if len(patterns) != 1:
        return None
    # "July 26, 2024" does not show whether a day is padded; in running text it is not.
    if re.search(r"%o|%-|%[Bb]\.? %d|[年년]", patterns[0]) and not re.search(r"(?<!\d)0\d", text):
        return patterns[0].replace("%d", "%-d").replace("%m", "%-m") + time
    return patterns[0] + time


def _readings(word: str) -> list[str]:
    if word.isdigit():
        if len(word) > 2:
            return ["%Y" if len(word) == 4 else "%Y%m%d"]
        flag = "-" if len(word) == 1 else ""
        return [f"%{flag}d", f"%{flag}m"] if int(word) <= 12 else ["%d"]
    for names, code in ((MONTHS, "B"), (WEEKDAYS, "A")):
        if word.title() in names:
            return [f"%{'^' * word.isupper()}{code}"]
        if word.title() in [name[:3] for name in names] or (word == "Sept" and code == "B"):
            return [f"%{'^' * word.isupper()}{code.lower()}"]
    return ["%o"] if word in ("st", "nd", "rd", "th") else [word]


def respell(moment: date, pattern: str) -> str:
    ending = "th" if 11 <= moment.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(moment.day % 10, "th")
    return format_date(moment, pattern.replace("%o", ending))
