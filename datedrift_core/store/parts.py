"""The Parquet parts that hold a run's cells."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datedrift_core.columns import CONTEXT, FACTORS, LOG_PROBS, RESULTS
from datedrift_core.store.files import whole_file

KEYS = ["setting_key", "item_key"]
#: The status of a cell that has no result. `output` holds the reason, and the next sweep tries again. If only its
#: scorer failed, `prediction` keeps the model's text, and `answer` says whether that was cut off.
FAILED = "failed"

_TYPES = {"str": pa.string(), "float64": pa.float64(), "Int64": pa.int64(), "bool": pa.bool_(), "boolean": pa.bool_()}
SCHEMA = pa.schema(
    [(name, pa.int64()) for name in KEYS]
    + [(name, pa.string()) for name in ("model", "task", "item", "date")]
    + [(name, pa.scalar(level).type) for name, level in FACTORS.items()]
    + [(name, pa.string()) for name in CONTEXT]
    + [(name, pa.list_(pa.int32()) if dtype == "object" else _TYPES[dtype]) for name, dtype in RESULTS.items()]
    + [(LOG_PROBS, pa.list_(pa.float64()))]
)


def part_paths(folder: Path) -> list[Path]:
    """Oldest first. Where two parts hold the same cell, the later one counts."""
    return sorted((folder / "parts").glob("[0-9]" * 8 + ".parquet"))


def write_part(folder: Path, number: int, table: pa.Table) -> Path:
    path = folder / "parts" / f"{number:08d}.parquet"
    with whole_file(path) as file:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)
    return path


def read_parts(paths: Sequence[Path], damaged: list[Path]) -> Iterator[pa.Table]:
    """Each readable part, its repeated text dictionary-encoded. The others are added to `damaged`.

    Beside the columns of `SCHEMA`, a part has one of text for each factor of the user's own.
    """
    repeated = [field.name for field in SCHEMA if field.type == pa.string() and field.name not in RESULTS]
    for path in paths:
        try:
            with pq.ParquetFile(path, read_dictionary=[*repeated, "device"], page_checksum_verification=True) as part:
                table = part.read()
        except (OSError, KeyError, pa.ArrowException):
            damaged.append(path)
        else:
            for field in SCHEMA:
                if field.name not in table.column_names:  # a column that a later format added
                    table = table.append_column(field, pa.nulls(len(table), field.type))
            yield table
