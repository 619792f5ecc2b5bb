"""Files beyond the stated limits are refused by the real command, under a cap on its memory."""

import gzip
import re
import subprocess
import sys
import zipfile

import pyarrow
import pyarrow.parquet

from datedrift_core.tables import limits

MEGABYTE = 2**20
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from datedrift_core.cli import main
for path in sys.argv[1:]:
    print(main(["items", path]))
"""


def large(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)


def gzip_bomb(path):
    path.write_bytes(gzip.compress(b"a" * MEGABYTE) * 4000)


def one_long_field(path):
    path.write_bytes(gzip.compress(b"question,answer\n") + gzip.compress(b"a" * MEGABYTE) * 50)


def workbook_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("sheet.xml", "w") as part:
        for _ in range(limits.MAX_BYTES // MEGABYTE + 1):
            part.write(bytes(MEGABYTE))


def parquet_bomb(path):
    column = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["a" * MEGABYTE])
    pyarrow.parquet.write_table(pyarrow.table({"question": column}), path, store_schema=False)


def parquet_rows(path):
    pyarrow.parquet.write_table(pyarrow.table({"question": pyarrow.nulls(limits.MAX_ROWS + 1, "int8")}), path)


def text(content):
    return lambda path: path.write_text(content())


BEYOND = [
    (large, "256 MB"),
    (gzip_bomb, "256 MB"),
    (workbook_bomb, "256 MB"),
    (parquet_bomb, "256 MB"),
    (parquet_rows, "2,000,000 rows"),
    (one_long_field, "10,000,000 characters"),
    (text(lambda: "a,b\n" * (limits.MAX_ROWS + 1)), "2,000,000 rows"),
    (text(lambda: '{"a":1}\n' * (limits.MAX_ROWS + 1)), "2,000,000 rows"),
    (text(lambda: "[" + "{}," * limits.MAX_VALUES + "{}]"), "20,000,000 values"),
    (text(lambda: "a," * limits.MAX_COLUMNS + "b\n"), "1,000 columns"),
    (text(lambda: "".join(f'{{"k{n}": 1}}\n' for n in range(50_000))), "1,000 columns"),
    (text(lambda: "[" * 1_000_000), "50 levels"),
    (text(lambda: '{"a":' * 51 + "1" + "}" * 51), "50 levels"),
]


def test_each_file_beyond_a_limit_is_refused(tmp_path):
    paths = [tmp_path / f"questions-{number}" for number in range(len(BEYOND))]
    for path, (write, _) in zip(paths, BEYOND, strict=True):
        write(path)
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["2"] * len(paths), done.stderr
    for path, (_, limit) in zip(paths, BEYOND, strict=True):
        assert re.search(rf"{path.name}\b.*limit of {limit}", done.stderr), path.name


def test_brackets_in_text_are_not_nesting(cli, tmp_path):
    (path := tmp_path / "q.jsonl").write_text('{"question": "\\"' + "[" * 99 + '", "answer": 99}')
    assert cli("items", path)[0] == 0
