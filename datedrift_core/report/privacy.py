"""What a published report must not hold: the text of gated tasks, and the paths of the machine that made it."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.store import Run

#: A letter or a number is no quotation, but an imported prediction may be a whole response.
_LONGEST_PREDICTION = 12
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FOLDERS = re.compile(r"""(?<![\w.:/~<])~?(?:/[^\s/"':]+)+/(?=[^\s/])""")


def without_gated_text(run: Run) -> Run:
    """Generated text may quote its question, so it becomes a token. Equal texts get equal tokens, so flips remain."""
    gated = run.items.loc[run.items["gated"], "task"].unique()
    if not len(gated):
        return run
    cells, items, excluded = (frame.copy(deep=False) for frame in (run.cells, run.items, run.excluded))
    for column, longest in (("output", 0), ("prediction", _LONGEST_PREDICTION), ("answer", _LONGEST_PREDICTION)):
        texts = cells.loc[cells["task"].isin(gated), column].dropna()
        if len(texts := texts[texts.astype("str").str.len() > longest]):
            tokens = pd.Series(pd.factorize(texts)[0], texts.index).astype("str")
            cells[column] = cells[column].astype("str").mask(cells.index.isin(texts.index), "withheld #" + tokens)
    for column in ("question", "options"):
        items[column] = items[column].mask(items["task"].isin(gated))
    # A reason quotes the words that gave the item away.
    excluded["reason"] = excluded["reason"].mask(excluded["task"].isin(gated), "withheld: the task is gated")
    return replace(run, cells=cells, items=items, excluded=excluded)


class LocalPaths:
    """Shortens this machine's paths: to a relative one below the working folder, and otherwise to the last name.

    Only messages are searched for whatever looks like a path. A question about `/usr/bin` stays as it is.
    """

    def __init__(self, run: Run, given: Iterable[Path]) -> None:
        named = [Path(text) for text in _texts([run.studies, run.models["id"].tolist()]) if Path(text).is_absolute()]
        paths = [*named, *(form for path in (*given, *run.paths) for form in (path.absolute(), path.resolve()))]
        here = Path.cwd()
        roots = {here, Path.home(), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]}
        # A folder that every machine has, such as /usr or /tmp, gives nothing away, and questions mention it.
        short = {str(root / "_")[:-1]: "" for root in roots - {Path("/usr/local")} if len(root.parts) > 2}
        for path in paths:
            if len(path.parts) > 2 and not (len(here.parts) > 2 and here in path.parents):
                short[str(path)] = path.name
        self._short = {spell(long): spell(name) for long, name in short.items() for spell in (str, _in_python, escape)}
        # A path starts no later than its word does: https://x.org/home/ann/a is a link.
        longest_first = map(re.escape, sorted(self._short, key=len, reverse=True))
        self._pattern = re.compile(rf"(?<![\w.~-])(?:{'|'.join(longest_first) or '(?!)'})")

    def shorten(self, value: Any) -> Any:
        """A text, or all texts within lists and mappings."""
        if isinstance(value, dict):
            return {self.shorten(key): self.shorten(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.shorten(part) for part in value]
        return self._pattern.sub(lambda found: self._short[found[0]], value) if isinstance(value, str) else value

    def shorten_message(self, text: str) -> str:
        return _FOLDERS.sub("", self.shorten(_TERMINAL_CODES.sub("", text)))

    def clean_notebook(self, source: Path) -> dict[str, Any]:
        """The notebook's JSON, without paths and without Papermill's records."""
        notebook = json.loads(source.read_bytes())
        notebook["metadata"].pop("papermill", None)
        for cell in notebook["cells"]:
            for record in ("papermill", "execution"):
                cell["metadata"].pop(record, None)
            if "injected-parameters" in cell["metadata"].get("tags", []):
                cell["source"] = self.shorten_message("".join(cell["source"]))
            for output in cell.get("outputs", []):
                if output["output_type"] == "error":
                    output["evalue"] = self.shorten_message(output["evalue"])
                    output["traceback"] = [self.shorten_message(line) for line in output["traceback"]]
                elif output.get("name") == "stderr":
                    output["text"] = self.shorten_message("".join(output["text"]))
        return dict(self.shorten(notebook))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)


def _in_python(text: str) -> str:
    """As Papermill writes a parameter."""
    return text.encode("unicode_escape").decode().replace('"', r"\"")
