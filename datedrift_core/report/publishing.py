"""From a run to `index.html`."""

import json
import os
import re
import tempfile
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import psutil
from joblib import cpu_count

from datedrift_core.bundle import bundled
from datedrift_core.errors import InputError, log
from datedrift_core.report.execute import Job, execute_all
from datedrift_core.report.jupyter import (
    Location,
    choose_notebooks,
    in_report,
    load_run,
    share_parameters,
    write_snapshot,
)
from datedrift_core.report.page import Page, read_page, unique_name
from datedrift_core.report.privacy import LocalPaths, with_item_text, without_gated_text
from datedrift_core.report.site import about_run, replacing, write_downloads, write_site
from datedrift_core.store import Run
from datedrift_core.store.manifest import SWEEP_NOTEBOOK

#: A kernel's peak: its libraries, and the copies of the cells that an analysis makes.
_KERNEL_BYTES, _COPIES = 600e6, 3


@dataclass(frozen=True, repr=False)
class Published:
    """A finished report. It prints as its findings and its path."""

    index: Path
    headlines: list[str]  # the text of each page's first result
    notes: list[str]  # the run's warnings
    failures: list[str]  # one sentence for each notebook that stopped early; the other pages are complete

    def __repr__(self) -> str:
        # A command between backticks stays on one line, so that it can be copied.
        texts = (re.sub("`[^`]*`", lambda found: found[0].replace(" ", "\0"), text) for text in self.headlines)
        lines = (textwrap.fill(text, 110, break_long_words=False, break_on_hyphens=False) for text in texts)
        return "\n".join([*lines, f"Report: {self.index}"]).replace("\0", " ")


def publish(
    run: Run | Location | Iterable[Location],
    out: Location | None = None,
    *,
    notebooks: Location | Iterable[Location] | None = None,
    parameters: Mapping[str, Any] | None = None,
    data_dir: Location | None = None,
) -> Published:
    """Run the analysis notebooks on a run, and write them as a static site that replaces the last report in `out`.

    run: a `Run`, of which only what a filter has left is published, or the folders of one.
    out: by default `report` in the run's folder.
    notebooks: a folder or file of your own, which joins the bundled notebooks and replaces those of the same name;
        or a list of the only ones to publish. A notebook that the run itself names is never run.
    parameters: for the notebooks that declare them, as in `{"gap": 2}`.
    data_dir: the benchmarks' files, for a run that holds no questions. By default they come from the Hub.
    """
    if in_report():  # a notebook that publishes itself would never end
        return Published(Path("index.html"), [], [], [])
    chosen = choose_notebooks(notebooks)
    shares = share_parameters(chosen, parameters or {})
    given = [] if isinstance(run, Run) else [*map(Path, [run] if isinstance(run, str | PathLike) else run)]
    run = run if isinstance(run, Run) else load_run(given)
    if run.cells.empty:
        raise InputError(f"{run.paths[0]}: no cell has finished, so there is nothing to report. Run the sweep first.")
    paths = given or run.paths
    out = paths[0] / "report" if out is None else Path(out).expanduser()
    named = {Path(path).name for study in run.studies for path in study.get("notebooks") or ()}
    for name in sorted(named - {path.name for path in chosen}):
        remedy = "If you trust it, give it as --notebooks."
        log.warning(f"Left out {name}: a notebook that a run names is not run. {remedy}")
    with replacing(out) as site, tempfile.TemporaryDirectory(prefix="datedrift-") as private:
        run = with_item_text(without_gated_text(run), None if data_dir is None else Path(data_dir))
        local, names = LocalPaths(run, [*paths, *chosen, out]), {"index", "downloads", "static"}
        jobs = []
        for one, share in zip(chosen, shares, strict=True):
            output = Path(private, f"{unique_name(one.stem, names)}.ipynb")
            jobs.append(Job(one, output, {"runs": [*map(str, paths)], **share}, one.parent != bundled("notebooks")))
        about, notes, at_once, env = about_run(run, local), run.notes, _at_once(run), write_snapshot(run, Path(private))
        if at_once > 1:
            env["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", str(cpu_count() // at_once))
        del run  # the kernels need the memory
        built: dict[str, Page] = {job.output.stem: Page("") for job in jobs}  # in the notebooks' order

        def done(job: Job, error: str) -> None:
            failure = error and f"{job.notebook.name} stopped early. {error}"
            built[job.output.stem] = _write_page(site, job.output.stem, job.output, failure, local)

        execute_all(jobs, done, at_once, env)
        # It describes the whole sweep, and a Run may be a part of that.
        if given and (sweep := paths[0] / SWEEP_NOTEBOOK).is_file():
            with suppress(ValueError, LookupError, TypeError):  # one that a sweep is still writing
                built[SWEEP_NOTEBOOK] = _write_page(site, unique_name("sweep", names), sweep, "", local)
        pages = [page for page in built.values() if (site / page.name).is_dir()]
        write_site(site, about, pages, [page for page in built.values() if not (site / page.name).is_dir()])
    headlines = [one.text for page in pages for one in page.findings[:1] if one.topic not in ("paper", "patterns")]
    failures = [page.failure for page in pages if page.failure]
    for failure in failures:
        log.warning(f"Warning: {failure}")
    return Published(out / "index.html", list(dict.fromkeys(headlines)), notes, failures)


def _write_page(site: Path, name: str, executed: Path, failure: str, local: LocalPaths) -> Page:
    """Write the notebook and its downloads to a folder of their own, unless its first result is empty."""
    notebook, copy = local.clean_notebook(executed), Path(name, f"{name}.ipynb")
    text = json.dumps(notebook, ensure_ascii=False, separators=(",", ":"))
    page = read_page(name, notebook, local.shorten_message(failure.replace(str(executed), copy.as_posix())))
    if page.findings and page.findings[0].empty and not failure:
        log.info(f"Left out {name}: {page.findings[0].text}")
    else:
        (site / name).mkdir()
        (site / copy).write_text(text, encoding="utf-8", errors="replace")
        write_downloads(site, page)
    return page


def _at_once(run: Run) -> int:
    """Two notebooks at a time if there is room. A third kernel would cost more to start than it saves."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return 2 if cpu_count() > 1 and free > 2 * (_KERNEL_BYTES + _COPIES * run.cells.memory_usage().sum()) else 1
