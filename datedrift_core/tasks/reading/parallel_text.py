"""Two files with one segment a line, such as newstest2017.en and newstest2017.de, or WMT's SGML."""

import re
from pathlib import Path

from datedrift_core.errors import InputError, log
from datedrift_core.tables import read_lines, read_text
from datedrift_core.tasks.item import Item, ItemSet
from datedrift_core.tasks.reading.languages import LANGUAGES, SETTING, parse_pair

_NAME = re.compile(r"(?P<stem>.+?)(?:-(?P<side>src|ref))?\.(?P<language>[a-z]{2})(?:\.txt|\.sgm)?(?:\.gz)?")


def language_of(path: Path) -> str | None:
    found = _NAME.fullmatch(path.name)
    return found["language"] if found and found["language"] in LANGUAGES else None


def _stem(path: Path) -> str:
    return _NAME.sub(r"\g<stem>", path.name)


def partners(path: Path) -> dict[str, Path]:
    """The same text in other languages, beside this file."""
    beside = (other for other in sorted(path.parent.iterdir()) if _stem(other) == _stem(path))
    return {code: other for other in beside if (code := language_of(other)) and code != language_of(path)}


def from_either_side(path: Path, languages: str | None) -> ItemSet:
    own = language_of(path) or ""
    files = partners(path) | {own: path}
    if languages:
        source, target = parse_pair(languages)
    elif len(files) != 2:
        raise InputError(
            f"{path}: parallel text needs one translation beside it, such as {_stem(path)}.de next to "
            f"{_stem(path)}.en; found {', '.join(files)}. Among several, choose with {SETTING}."
        )
    else:
        folder = path.resolve().parent.name
        signs = {code: ("-src." in files[code].name, folder.startswith(f"{code}-"), code == "en") for code in files}
        target, source = sorted(files, key=lambda code: (*signs[code], code == own))
        log.info("%s is read as %s to %s. `languages` sets the direction.", path, LANGUAGES[source], LANGUAGES[target])
    if missing := [code for code in (source, target) if code not in files]:
        raise InputError(f"{path}: there is no {_stem(path)}.{missing[0]} beside it. Add it, or correct `languages`.")
    return ItemSet(f"{_stem(path)}_{source}_{target}", "translation", from_pair(files[source], files[target]))


def from_pair(source: Path, target: Path) -> tuple[Item, ...]:
    sources, references = _segments(source), _segments(target)
    if len(sources) != len(references) or not any(sources):
        raise InputError(
            f"{source} has {len(sources):,} segments and {target} has {len(references):,}. "
            "They need the same number, one a line."
        )
    extra = {"source_language": language_of(source) or "", "target_language": language_of(target) or ""}
    items = []
    for number, (text, reference) in enumerate(zip(sources, references, strict=True)):
        if text and reference:
            items.append(Item(str(number), text, reference, extra=extra))
        elif text or reference:
            raise InputError(
                f"{target if text else source}, segment {number + 1}: it is empty, but its partner is not. "
                "The files may be out of step; fill it in, or remove both."
            )
    return tuple(items)


def _segments(path: Path) -> list[str]:
    if ".sgm" in path.suffixes:
        return [part.partition(">")[2].partition("</seg>")[0].strip() for part in read_text(path).split("<seg ")[1:]]
    return [line.strip() for line in read_lines(path)]
