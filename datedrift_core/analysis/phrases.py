"""Sentences computed from the statistics' frames: one module for each topic, and the phrases that they share."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 day`, `1,172 items`."""
    return f"{int(number):,} {noun if number == 1 else plural or noun + 's'}"


def listing(words: Iterable[object], most: int = 6) -> str:
    """`a, b and c`; a longer list ends in `and 3 more`."""
    names = [str(word) for word in words]
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
