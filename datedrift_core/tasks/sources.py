"""From a benchmark's name or a path to its items."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datedrift_core.errors import InputError
from datedrift_core.tables.json_rows import table_of
from datedrift_core.tasks.benchmarks import BENCHMARKS, canonical_name, load_benchmark
from datedrift_core.tasks.benchmarks.locate import Folder
from datedrift_core.tasks.from_table import from_table
from datedrift_core.tasks.item import ItemSet
from datedrift_core.tasks.paths import read_file, read_folder
from datedrift_core.tasks.reading.languages import parse_pair
from datedrift_core.tasks.reading.layout import Settings


def is_benchmark(source: str) -> bool:
    """A name wins over a file or folder of that name; `./mmlu` is a path."""
    return canonical_name(source) is not None


def load_items(
    source: str,
    *,
    data_dir: Path | None = None,
    kind: str | None = None,
    columns: Mapping[str, str | list[str]] | None = None,
    answer_base: int | None = None,
    languages: str | None = None,
    header: bool | None = None,
) -> ItemSet:
    """Read a benchmark by name, from `data_dir` or else the Hugging Face Hub, or a file or folder by path."""
    settings = _checked(Settings(kind, columns or {}, answer_base, languages, header))
    name = canonical_name(source)
    found = _by_name(name, data_dir, settings) if name else _by_path(Path(source).expanduser(), settings)
    if kind not in (None, found.kind):
        raise InputError(f"{source} is a {found.kind} task, not a {kind} task. Leave out `kind`.")
    return found


def items_from_rows(name: str, rows: Iterable[Mapping[str, Any]], **settings: Any) -> ItemSet:
    """Read mappings as the rows of a file are read, with the settings of `load_items`."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value

    entries = [(f"item {at}", {str(key): plain(row[key]) for key in row}) for at, row in enumerate(rows, 1)]
    given = Settings(**{key: value for key, value in settings.items() if value is not None})
    return replace(from_table(table_of(Path(name), entries), _checked(given)), name=name)


def _checked(settings: Settings) -> Settings:
    if settings.answer_base not in (None, 0, 1):
        raise InputError(f"`answer_base` is {settings.answer_base}. It is the index of the first option: 0 or 1.")
    return settings


def _by_name(name: str, data_dir: Path | None, settings: Settings) -> ItemSet:
    if settings.columns or settings.answer_base is not None:
        raise InputError(f"{name} has a fixed format. Leave out `columns` and `answer_base`, or give a file's path.")
    if settings.languages:
        pair = "_".join(parse_pair(settings.languages))
        if not name.startswith("wmt") or name[6:] not in ("", pair):
            raise InputError(f"{name} does not translate {settings.languages}. Leave out `languages`.")
        name = f"{name[:5]}_{pair}"
    return load_benchmark(name, Folder(Path(data_dir).expanduser()) if data_dir else None)


def _by_path(path: Path, settings: Settings) -> ItemSet:
    if path.is_dir():
        return read_folder(path, settings)
    if path.exists():
        return read_file(path, settings)
    names = ["wmt16_en_de" if name == "wmt" else name for name in BENCHMARKS]
    beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
    nearest = difflib.get_close_matches(path.name, names + beside, n=1)
    hint = f'Did you mean "{nearest[0]}"?' if nearest else f"The benchmarks are {', '.join(names)}."
    raise InputError(f"{path}: there is no such file, folder or benchmark. {hint}")
