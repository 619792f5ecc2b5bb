"""What a published report holds: the questions of public benchmarks, but no gated text and no path of this machine."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from datedrift_core.errors import InputError, log
from datedrift_core.store import Run
from datedrift_core.store.manifest import MANIFEST, read_manifest, read_plan
from datedrift_core.store.shards import shard_folders
from datedrift_core.tasks.benchmarks import canonical_name
from datedrift_core.tasks.item import Item, item_digest
from datedrift_core.tasks.sources import load_items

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


def with_item_text(run: Run, data_dir: Path | None) -> Run:
    """Fetch the questions that a run lacks: of named benchmarks only, never a gated one or a manifest's path.

    An item gets a text only if that has the digest which the run stored. A note says where text is still missing.
    """
    if not (lacking := run.items["question"].isna() & ~run.items["gated"]).any():
        return run
    others = set(run.items["task"]) - set(run.items.loc[lacking, "task"])
    tasks = [task for study in run.studies for task in study.get("tasks", ())]
    named = {name: task.get("name") or name for task in tasks if (name := canonical_name(str(task.get("source"))))}
    wanted = [name for name, task in named.items() if task not in others and task in {*run.items["task"], name}]
    texts: dict[str, Item] = {}
    for name in wanted:
        try:
            found = load_items(name, data_dir=data_dir)
        except InputError as error:
            log.info(f"No questions of {name} are shown: {error}")
            continue
        texts |= {item_digest(item): item for item in found.items if not found.gated}
    items = run.items.astype({"question": object, "options": object})
    if texts:
        stored = _digests(run).reindex(pd.MultiIndex.from_frame(items[["task", "item"]])).set_axis(items.index)
        matched = stored[lacking & stored.isin(texts)].map(texts)
        items.loc[matched.index, "question"] = matched.map(lambda item: item.question)
        items.loc[matched.index, "options"] = matched.map(lambda item: list(item.options))
    missing = items.loc[lacking & items["question"].isna(), "task"].value_counts(sort=False)
    counts = ", ".join(f"{task} ({number:,})" for task, number in missing.items() if number)
    remedy = " To show them, build the report with `--data-dir`, a folder that holds the benchmark's files."
    notes = [f"Items whose text is not in the run are shown by their id: {counts}.{remedy if wanted else ''}"]
    return replace(run, items=items.astype({"question": "str"}), notes=[*run.notes, *notes] if counts else run.notes)


def _digests(run: Run) -> pd.Series:
    """By task and item. Where two folders mean different items by one id, there is none."""
    folders = [one for path in run.paths for one in (path, *shard_folders(path)) if (one / MANIFEST).exists()]
    rows = pd.concat(read_plan(one, read_manifest(one)).items[["task", "item", "digest"]] for one in folders)
    return rows.drop_duplicates().drop_duplicates(["task", "item"], keep=False).set_index(["task", "item"])["digest"]
