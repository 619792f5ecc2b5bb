"""What each importer hands over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datedrift_core.errors import InputError, suggest

#: Settings that say where or how fast a model ran, or that are factors of their own. Others can change its answers.
_HARMLESS = {
    "api_key", "attempt_timeout", "base_url", "batch", "batch_size", "cache", "cache_dir", "data_parallel_size",
    "device", "device_map", "dtype", "gpu_memory_utilization", "max_connections", "max_retries", "num_concurrent",
    "parallelize", "pretrained", "model", "seed", "tensor_parallel_size", "timeout", "token", "trust_remote_code",
}  # fmt: skip


@dataclass(frozen=True)
class Choices:
    """What the user settles where a log leaves it open."""

    model: str | None = None
    task: str | None = None
    metrics: Sequence[str] = ()
    filters: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # a run's column, and the table's name for it
    factors: Sequence[str] = ()  # a table's columns that go into the factor `metadata`


@dataclass
class Log:
    """One run of a harness, or one table."""

    path: Path
    #: Cells, which may also have `question` and `options`, and two digests: `item_print` of the question, and
    #: `prompt_print` of the prompt without its date. Each has `logged_task`, the name before --task or pooling.
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    setups: dict[str, dict[str, Any]] = field(default_factory=dict)  # for each task, how the model was set up
    scorings: dict[str, str] = field(default_factory=dict)  # for each task, the metric and filter
    is_table: bool = False

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)


@dataclass
class Block:
    """The cells of one log, model and task."""

    log: Log
    model: str
    task: str
    rows: list[dict[str, Any]]

    def __post_init__(self) -> None:
        self.setup, self.scoring = self.log.setups.get(self.task, {}), self.log.scorings.get(self.task)
        self.dates = frozenset(row["date"] for row in self.rows)

    def by_item(self, column: str) -> dict[str, Any]:
        return {row["item"]: row[column] for row in self.rows if column in row}

    def update(self, column: str, value: Any) -> None:
        for row in self.rows:
            row[column] = value


def settings_that_matter(*settings: Mapping[str, Any] | None) -> dict[str, Any]:
    pairs = (pair for each in settings for pair in (each or {}).items())
    return {name: value for name, value in pairs if name not in _HARMLESS and value is not None}


def choose(offered: Sequence[str], wanted: Sequence[str], what: str, task: str, log: Log) -> str:
    """The first that the user wants, or else the first. Only ever one, or each item would count several times."""
    if found := next((name for name in wanted if name in offered), None):
        return found
    if wanted and len(offered) > 1:
        raise InputError(
            f'{log.path}: {task} has no {what} "{wanted[0]}". {suggest(wanted[0], offered)} Repeat --{what} to name '
            "one for each task."
        )
    if len(offered) > 1:
        log.note(f'{task} is scored by the {what} "{offered[0]}"; --{what} chooses {" or ".join(offered[1:])}.')
    elif wanted and what == "metric":
        log.note(f'{task} has no metric "{wanted[0]}", so it is scored by "{offered[0]}".')
    return offered[0]


def shorten(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
