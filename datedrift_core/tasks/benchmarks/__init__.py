"""The benchmarks that have a name. A new one is one file with `load(name, folder)` and one line in `BENCHMARKS`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from datedrift_core.errors import InputError, log
from datedrift_core.tasks.benchmarks import arc, calendar, gpqa, gsm8k, humaneval, mmlu, starter, wmt
from datedrift_core.tasks.benchmarks.locate import Folder, Split
from datedrift_core.tasks.item import ItemSet


class Benchmark(NamedTuple):
    load: Callable[[str, Folder | None], ItemSet]
    size: int | None = None  # as published
    test: Split | None = None  # by which its folder is recognised


BENCHMARKS = {
    "mmlu": Benchmark(mmlu.load, 14_042, mmlu.TEST),
    "arc_challenge": Benchmark(arc.load, 1_172, arc.TEST),
    "gpqa_diamond": Benchmark(gpqa.load, 198, gpqa.split("gpqa_diamond")),
    "gpqa_main": Benchmark(gpqa.load, 448, gpqa.split("gpqa_main")),
    "gpqa_extended": Benchmark(gpqa.load, None, gpqa.split("gpqa_extended")),
    "gsm8k": Benchmark(gsm8k.load, 1_319, gsm8k.TEST),
    "humaneval": Benchmark(humaneval.load, 164, humaneval.TEST),
    "wmt": Benchmark(wmt.load),
    "starter": Benchmark(starter.load),
    "calendar": Benchmark(calendar.load),
}
_OTHER_NAMES = {"gpqa": "gpqa_diamond", "arc": "arc_challenge", "human_eval": "humaneval", "mmlu:all": "mmlu"}


def canonical_name(source: str) -> str | None:
    """The one spelling of a benchmark's name; None for anything else, such as a path."""
    name = re.sub(r"[-_ ]+", "_", re.sub(r"\s*:\s*", ":", source.strip().lower()))
    name = _OTHER_NAMES.get(name, name)
    if found := re.fullmatch(r"wmt_?(?:20)?(\d\d)(?:[_:]([a-z]{2})_?([a-z]{2}))?", name):
        return "wmt" + "_".join(filter(None, found.groups()))
    if re.fullmatch(r"mmlu:\w+(,\w+)*", name):
        return name
    name = name.replace(":", "_")
    return name if name in BENCHMARKS and name != "wmt" else None


def load_benchmark(name: str, folder: Folder | None) -> ItemSet:
    if name.startswith("wmt") and not re.fullmatch(r"wmt\d\d_en_\w\w", name):
        raise InputError(
            f'"{name}": WMT has a name for each pair from English, such as {name[:5]}_en_de. '
            "For another direction, give the path of the files and set `languages`."
        )
    benchmark = BENCHMARKS["wmt" if name.startswith("wmt") else name.partition(":")[0]]
    found = benchmark.load(name, folder)
    if name in BENCHMARKS and benchmark.size not in (None, len(found.items)):
        log.warning(f"{name} has {benchmark.size:,} items as published, but these files hold {len(found.items):,}.")
    return found
