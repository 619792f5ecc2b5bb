"""Items from a file or a folder: the user's own, or a benchmark's, told apart by their content."""

from dataclasses import replace
from pathlib import Path

from datedrift_core.errors import InputError
from datedrift_core.tasks.benchmarks import BENCHMARKS, gpqa, load_benchmark, mmlu
from datedrift_core.tasks.benchmarks.locate import Folder
from datedrift_core.tasks.from_table import from_table, open_table, read_items, stem
from datedrift_core.tasks.item import ItemSet
from datedrift_core.tasks.reading import parallel_text
from datedrift_core.tasks.reading.languages import parse_pair
from datedrift_core.tasks.reading.layout import Settings

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
#: Where the publishers keep the dev split, seen from the test split.
_DEV_SPLITS = {
    "ARC-*-Test.jsonl": ("{arc}-Dev.jsonl",),
    "test/*_test.csv": ("../dev/{subject}_dev.csv",),
    "gsm8k/test.jsonl": ("train*.jsonl",),
    "grade_school_math/data/test.jsonl": ("train.jsonl",),
    "test-00000-of-00001.parquet": ("dev-00000-of-00001.parquet", "validation-00000-of-00001.parquet"),
}


def read_file(path: Path, settings: Settings) -> ItemSet:
    if parallel_text.language_of(path) and settings.kind in (None, "translation"):
        return parallel_text.from_either_side(path, settings.languages)
    table = open_table(path, settings)
    if gpqa.recognises(table) and not settings.columns:
        return gpqa.read(table)
    found, dev = from_table(table, settings), _dev_split(path)
    splits = [found.items, read_items(dev, settings, "dev/") if dev else ()]
    if found.kind == "choice" and not any(item.subject for item in found.items):
        splits = [tuple(replace(item, subject=mmlu.subject_of(path)) for item in split) for split in splits]
    gated = gpqa.recognises(table) or bool(table.column("Canary String"))
    return replace(found, items=splits[0], examples=splits[1], gated=gated)


def _dev_split(path: Path) -> Path | None:
    names = {"arc": stem(path).removesuffix("-Test"), "subject": mmlu.subject_of(path)}
    patterns = (each for test, patterns in _DEV_SPLITS.items() if path.absolute().match(test) for each in patterns)
    return next((found for pattern in patterns for found in sorted(path.parent.glob(pattern.format(**names)))), None)


def read_folder(path: Path, settings: Settings) -> ItemSet:
    folder = Folder(path, depth=2)
    named = [name for name, benchmark in BENCHMARKS.items() if benchmark.test and benchmark.test.in_folder(folder)]
    if len(named) > 1:
        raise InputError(f"{path} holds {', '.join(named)}. Give one of these names, with this folder as --data-dir.")
    if named and not (settings.columns or settings.answer_base is not None):
        if named == ["mmlu"] and path.resolve().name == "test":
            beside = Folder(path.resolve().parent / "dev", depth=0)
            examples = mmlu.read_subjects(mmlu.DEV.in_folder(beside), id_prefix="dev/") if beside.path.is_dir() else ()
            return replace(load_benchmark("mmlu", folder), examples=examples)
        return load_benchmark(named[0], folder)
    tables = [file for file in folder.files if file.name.lower().removesuffix(".gz").endswith(_TABLES)]
    if len(tables) > 1 and all(map(mmlu.subject_of, tables)) and settings == Settings():
        return ItemSet(path.resolve().name, "choice", mmlu.read_subjects(tables))
    candidates = tables + _parallel_texts(folder, settings.languages)
    chosen = [file for file in candidates if stem(file).lower().partition("-")[0] == "test"] or candidates
    if len(chosen) != 1:
        names = ", ".join(str(Path(*file.parts[-2:])) for file in chosen[:5]) + (", ..." if len(chosen) > 5 else "")
        holds = f"several sets of questions ({names})" if chosen else "no table and no parallel text"
        raise InputError(f"{path} holds {holds}. Give the path of one file.")
    found = read_file(chosen[0], settings)
    return replace(found, name=path.resolve().name) if found.name.startswith("test") else found


def _parallel_texts(folder: Folder, languages: str | None) -> list[Path]:
    """One file of each set of parallel texts."""
    wanted = set(parse_pair(languages)) if languages else set()
    sets = (
        (file, own, parallel_text.partners(file)) for file in folder.files if (own := parallel_text.language_of(file))
    )
    return [file for file, own, others in sets if others and own < min(others) and wanted <= {own, *others}]
