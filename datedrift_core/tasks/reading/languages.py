"""Translation items from a table, and the languages that they are between."""

import re

from datedrift_core.errors import InputError, log
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.reading.layout import Layout

LANGUAGES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek",
    "en": "English", "es": "Spanish", "et": "Estonian", "fa": "Persian", "fi": "Finnish", "fr": "French",
    "gu": "Gujarati", "ha": "Hausa", "he": "Hebrew", "hi": "Hindi", "hr": "Croatian", "hu": "Hungarian",
    "id": "Indonesian", "is": "Icelandic", "it": "Italian", "ja": "Japanese", "kk": "Kazakh", "km": "Khmer",
    "ko": "Korean", "lt": "Lithuanian", "lv": "Latvian", "nl": "Dutch", "no": "Norwegian", "pl": "Polish",
    "ps": "Pashto", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sk": "Slovak", "sl": "Slovenian",
    "sr": "Serbian", "sv": "Swedish", "sw": "Swahili", "ta": "Tamil", "th": "Thai", "tr": "Turkish",
    "uk": "Ukrainian", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
SETTING = "`languages: en-de` (--languages en-de)"
_CODES = {name.lower(): code for code, name in LANGUAGES.items()} | {code: code for code in LANGUAGES}


def language_code(name: str) -> str:
    """The ISO 639-1 code of a known language; any other name as it is."""
    return _CODES.get(name.strip().lower(), name.strip())


def parse_pair(languages: str) -> tuple[str, str]:
    sides = [language_code(side) for side in re.split(r"->|[-_→>:,]| to ", languages)]
    if len(sides) != 2 or not all(sides) or sides[0] == sides[1]:
        raise InputError(f'"{languages}" is not a pair of languages. Write the source, then the target: {SETTING}.')
    return sides[0], sides[1]


def language_columns(layout: Layout) -> dict[str, str]:
    """Columns named after a language, such as `de`, `German` or `translation.de`. `id` and `no` number rows."""
    names = {name.rpartition(".")[2].strip().lower(): name for name in layout.unused()}
    return {
        _CODES[short]: name for short, name in names.items() if short in _CODES and name.lower() not in ("id", "no")
    }


def translation_items(layout: Layout) -> list[Item]:
    languages, sides = layout.settings.languages, {}
    pair = parse_pair(languages) if languages else _stated_pair(layout)
    for part, side, language in zip(("source", "reference"), ("source_language", "target_language"), pair, strict=True):
        if language and (column := language_columns(layout).get(language) or layout.table.column(language)):
            layout.given.setdefault(part, [column])
        stated = [language_code(name) for name in layout.texts(side, required=False)]
        if languages and (other := next((name for name in stated if name not in ("", language)), None)):
            raise layout.error(f'a row\'s {side} is "{other}", but `languages` is {languages}. Drop one.')
        sides[side] = [name or language for name in stated]
    if not all(sides["target_language"]):
        log.warning("%s does not say which language to translate into. A sweep needs %s.", layout.table.path, SETTING)
    rows = zip(layout.texts("source", "question"), layout.texts("reference", "answer"), *sides.values(), strict=True)
    return [Item("", text, reference, extra=dict(zip(sides, row, strict=True))) for text, reference, *row in rows]


def _stated_pair(layout: Layout) -> tuple[str, str]:
    path, columns = layout.table.path, language_columns(layout)
    named = layout.given.get("source", []) + layout.given.get("reference", [])
    given = [language_code(name.rpartition(".")[2]) for name in named]
    if len(given) == 2 and set(given) <= set(LANGUAGES):
        return given[0], given[1]
    codes = "|".join(LANGUAGES)
    in_name = re.search(rf"(?<![a-z])({codes})[-_]({codes})(?![a-z])", path.name.lower())
    if in_name and (not columns or set(in_name.groups()) <= set(columns)):
        return in_name[1], in_name[2]
    if len(columns) < 2 or given or layout.candidates("source"):
        return "", ""
    if len(columns) > 2:
        raise InputError(f"{path} holds {len(columns)} languages ({', '.join(columns)}). Choose two with {SETTING}.")
    source, target = columns
    # The Hub's WMT files sort their languages by name, so there the order says nothing.
    if target == "en" and columns[target] == "translation.en":
        source, target = target, source
    log.info("%s is read as %s to %s. `languages` sets the direction.", path, LANGUAGES[source], LANGUAGES[target])
    return source, target
