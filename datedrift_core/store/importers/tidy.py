"""Any table with a row for each item and setting, datedrift's own export among them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from datedrift_core.columns import CONTEXT, IDENTITY, LOG_PROBS, REPLICATE, RESULTS, SUBJECT_NAMES
from datedrift_core.errors import InputError, suggest
from datedrift_core.errors import log as logger
from datedrift_core.store.cells import join_batches
from datedrift_core.store.groups import first_duplicate
from datedrift_core.store.importers.log import Choices, Log, is_gated
from datedrift_core.store.importers.prompt_date import dated
from datedrift_core.store.importers.values import FLAGS, ColumnReader, place_of
from datedrift_core.store.make import flags_of, with_defaults
from datedrift_core.store.parts import KEYS
from datedrift_core.tables import Table, read_table
from datedrift_core.tables.batches import read_batches
from datedrift_core.words import listing

_EXPORT_COLUMNS = {"date_via", "letter_mass", "measured"}  # these tell an export from other tables
#: The columns of a run that a table can give.
_PARTS = (*IDENTITY, *CONTEXT, *RESULTS, REPLICATE, *FLAGS, "question", "prompt")
_ALIASES = {
    "item": ("item_id", "question_id", "doc_id", "sample_id", "example_id", "instance_id", "id"),
    "score": ("correct", "is_correct", "acc", "accuracy", "exact_match", "passed"),
    "model": ("model_name", "model_id"),
    "task": ("benchmark", "dataset"),
    "subject": SUBJECT_NAMES,
    "date": ("day",),
    "wording": ("prompt_variant", "prompt_id", "template"),
    "shots": ("num_fewshot", "n_shots"),
    "repeat": ("epoch", "run", "trial", REPLICATE),
    "output": ("response", "completion"),
}
#: Words that other people's tables use for other things. They are read from an export, or when --columns says so.
_EXPORT_ONLY = (
    "status", "measured", "kind", "channel", "date_via", "metadata", "reasoning", "error", "reason", "scorer",
    "cut_off", "deterministic", REPLICATE,
)  # fmt: skip
#: Columns that importing, storing or loading a run adds.
_RESERVED = (
    *KEYS,
    LOG_PROBS,
    "bleu_tokenizer",
    "day",
    "done",
    "failed",
    "has_answer",
    "log",
    "options",
    "picked",
    "row",
)
_SUMMARY = re.compile(r"(?i)(grand )?total:?|sum:?|mean:?|average:?|overall:?")


def read_tidy(path: Path, choices: Choices) -> Log:
    """A nested value is a column such as `doc.id`."""
    named = [*choices.columns.values(), *choices.factors, *choices.metrics]
    expect = [*_PARTS, *(alias for aliases in _ALIASES.values() for alias in aliases), *named]
    batches = None if choices.rows else read_batches(path, expect)
    # Only rows that are read whole can be searched by JMESPath.
    if batches and all(batches[0].column(name) or not re.search(r"[\[(|]", name) for name in named):
        try:
            return _log_of(*batches, choices)
        except (pa.ArrowInvalid, UnicodeError) as error:
            logger.warning("%s is irregular (%.200s), so it is read row by row, which has a size limit.", path, error)
    table = read_table(path, expect=expect, rows=choices.rows).with_paths(named).flattened()
    places = [row.place for row in table.rows]
    frame = pd.DataFrame([row.values for row in table.rows], places, table.header, dtype=object)
    return _log_of(table, [frame], choices)


def _log_of(table: Table, batches: Iterable[pd.DataFrame], choices: Choices) -> Log:
    """`table` gives the names, and `batches` the rows."""
    path = table.path
    log = Log(path, choices)
    is_export = set(table.header) >= _EXPORT_COLUMNS
    columns = _columns(table, log, is_export)
    unused = [name for name in table.header if name not in columns.values() and not (is_export and name == "day")]
    readers = [ColumnReader(table, name, part, is_export, choices.date_order) for part, name in columns.items()]
    cells = _cells(readers, batches)
    if "prompt" in cells:
        cells["date"] = list(_prompt_dates(cells, log))
        del cells["prompt"]
    if "task" in cells:
        cells["gated"] = flags_of(cells, "gated") | cells["task"].isin(filter(is_gated, cells["task"].cat.categories))
    stem = Path(path.name.removesuffix(".gz")).stem
    for part, given, default in (("model", choices.model, stem), ("task", choices.task, "task")):
        if given or part not in cells:
            cells[part] = pd.Series(given or default, cells.index, "category")
    unscored = cells["score"].isna()
    if unscored.any():
        log.note(f"WARNING: {unscored.sum():,} of {len(cells):,} rows in {path.name} have no score, and are left out.")
        cells = cells[~unscored]
    while _ends_in_a_summary(cells):
        log.note(f'The row "{cells["item"].iloc[-1]}" of {path.name} sums up those above it, and is left out.')
        cells = cells.iloc[:-1]
    cells = with_defaults(cells, log.own_factors, "other")
    _refuse_duplicates(cells, log.own_factors, path, unused)
    log.cells = cells.reset_index(drop=True)
    _note_doubts(log.cells, log)
    if unused:
        log.note(f"Columns of {path.name} that are not used: {listing(unused, 12)}. --columns and --factor read them.")
    return log


def _columns(table: Table, log: Log, is_export: bool) -> dict[str, str]:
    """The table's name for each column of the run."""
    choices = log.choices
    for part in choices.columns:
        if part not in _PARTS:
            raise InputError(f'--columns: "{part}" is not a column of a run. {suggest(part, _PARTS)}')
    columns = {part: table.require(name) for part, name in choices.columns.items()}
    if choices.metrics and "score" not in columns:
        columns["score"] = table.column(*choices.metrics) or table.require(choices.metrics[0])
    own = _own_factors(table, log, is_export)
    log.own_factors = list(own)
    columns |= own
    if is_export:
        found = {name: name for name in table.header if name in _PARTS or re.fullmatch("logprob_[A-Z]", name)}
    else:
        found = {part: table.column(part, *_ALIASES.get(part, ())) or "" for part in _PARTS if part not in _EXPORT_ONLY}
    columns = {part: name for part, name in found.items() if name and name not in columns.values()} | columns
    for part in ("item", "score"):
        if part not in columns:
            raise InputError(
                f'{table.path} has no column "{part}" among {table.listed_columns()}. Add --columns {part}=COLUMN. '
                "For nested JSON, it and --rows take JMESPath expressions."
            )
    return columns


def _own_factors(table: Table, log: Log, is_export: bool) -> dict[str, str]:
    """The table's columns that are factors of the user's own, under names that are free and serve in a formula."""
    columns = [table.require(name) for name in log.choices.factors]
    if is_export and "order_per_item" in table.header[:-1]:
        last = table.header[table.header.index("order_per_item") + 1 :]
        columns += last
        log.note(f"The last columns of {table.path.name} are read as factors: {listing(last)}.")
    factors: dict[str, str] = {}
    for column in dict.fromkeys(columns):
        name = re.sub(r"\W+", "_", column).strip("_")
        while not name.isidentifier() or name in (*_PARTS, *_RESERVED, *factors):
            name = f"own_{name}"
        factors[name] = column
    return factors


def _cells(readers: list[ColumnReader], batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
    packed = []
    for batch in batches:
        columns = {reader.part: reader.pack(batch[reader.column]) for reader in readers}
        packed.append(columns | {"row": batch.index.to_series()})
    if not packed:
        raise InputError(f"{readers[0].table.path} holds no scored items to import: it has a header, but no rows.")
    cells = join_batches(packed).set_index("row")
    for reader in readers:
        cells[reader.part] = reader.finish(cells[reader.part])
    return cells


def _prompt_dates(cells: pd.DataFrame, log: Log) -> Iterator[str | None]:
    known = cells.reindex(columns=["prompt", "question", "date"]).astype(object).replace({np.nan: None})
    for prompt, question, day in known.itertuples(index=False):
        stated = dated(prompt, question, log)["date"]
        if day and stated and stated != day:
            log.note(f"WARNING: prompts in {log.path.name} state another day than its date column, which is used.")
        yield day or stated


def _refuse_duplicates(cells: pd.DataFrame, own_factors: list[str], path: Path, unused: list[str]) -> None:
    if twice := first_duplicate(cells, [*IDENTITY, *own_factors, "device", REPLICATE]):
        first, second = map(place_of, cells.index[list(twice)])
        remedy = f"If they differ in a factor ({listing(unused)}), name it with --factor" if unused else "Remove one"
        raise InputError(
            f'{path}, {second} has the same item ("{cells["item"].iloc[twice[0]]}"), model, task, date and '
            f"factors as {first}. {remedy}, or number the tries in a `repeat` column."
        )


def _ends_in_a_summary(cells: pd.DataFrame) -> bool:
    """A spreadsheet's total would pass for an item, and change the scale of its task. An item may be named "sum"."""
    if len(cells) < 3 or not _SUMMARY.fullmatch(str(cells["item"].iloc[-1])):
        return False
    if (cells["item"] == cells["item"].iloc[-1]).sum() > 1:
        return False
    above = cells.iloc[:-1]
    scores = above.loc[~above["item"].str.fullmatch(_SUMMARY), "score"]
    return any(abs(cells["score"].iloc[-1] - summary) <= 0.005 for summary in (scores.sum(), scores.mean()))


def _note_doubts(cells: pd.DataFrame, log: Log) -> None:
    # A slip of the keyboard would split one model's items between two.
    for part in ("model", "task", "wording", *log.own_factors):
        seen: dict[str, str] = {}
        for name in sorted(cells[part].cat.categories):
            first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
            if first != name:
                log.note(f"WARNING: {log.path.name} has the {part}s {first!r} and {name!r}, which are kept apart.")
    if flags_of(cells, "order_per_item")[cells["order"] != 0].nunique() > 1:
        log.note(f"WARNING: {log.path.name} mixes shared and per-item option orders. All count as per-item here.")
