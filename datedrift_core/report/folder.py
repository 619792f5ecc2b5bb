"""Replace the report in a folder, and nothing else that the folder holds."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from datedrift_core.errors import InputError

#: In the footer of every page.
_MADE_BY = b"Made with datedrift"


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A folder to build in. Its content moves to `out` at the end, so an interrupted report leaves the last one whole.

    What no report wrote stays, such as the `.git` and `CNAME` of a published site.
    """
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        aside = tempfile.TemporaryDirectory(prefix=".report-", dir=out)
    except OSError as error:
        raise InputError(f"{out}: the report cannot be written there ({error.strerror}). Give --out FOLDER.") from None
    try:
        with aside:
            new, old = Path(aside.name) / "new", Path(aside.name) / "old"
            _refuse_to_overwrite(out, ["index.html", "static"])
            new.mkdir()
            yield new
            _refuse_to_overwrite(out, [path.name for path in new.iterdir()])
            old.mkdir()
            for name in _written_earlier(out):
                (out / name).rename(old / name)
            for path in list(new.iterdir()):
                path.rename(out / path.name)
    finally:
        if is_new:
            with suppress(OSError):  # unless it is still empty
                out.rmdir()


def _written_earlier(out: Path) -> set[str]:
    pages = [page for page in out.glob("*.html") if page.is_file() and _MADE_BY in page.read_bytes()]
    names = {page.name for page in pages} | {".nojekyll"}
    names |= {page.stem for page in pages if (out / page.stem / f"{page.stem}.ipynb").is_file()}
    if (out / "static" / "charts.js").is_file() and (out / "static" / "vega.js").is_file():
        names.add("static")
    return {name for name in names if (out / name).exists()}


def _refuse_to_overwrite(out: Path, names: list[str]) -> None:
    ours = _written_earlier(out)
    for name in names:
        if name not in ours and (out / name).exists():
            raise InputError(
                f"{out / name} is not from a report, and the report would replace it. Move it, or give --out FOLDER."
            )
