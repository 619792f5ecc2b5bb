"""From run folders to `report/index.html`."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from datedrift_core.bundle import bundled
from datedrift_core.errors import InputError, log
from datedrift_core.report import snapshot
from datedrift_core.report.folder import replacing
from datedrift_core.report.privacy import LocalPaths, without_gated_text
from datedrift_core.store import Run, load_run
from datedrift_core.store.manifest import SWEEP_NOTEBOOK

_NOT_ANALYSIS = ("00_", "02_")
#: A kernel's peak: its libraries, and the copies of the cells that an analysis makes.
_KERNEL_BYTES, _COPIES = 600e6, 3


@dataclass(frozen=True)
class Published:
    index: Path
    headlines: list[str]
    notes: list[str]  # the run's warnings
    failures: list[str]  # one sentence for each notebook that stopped early; the other pages are complete


def publish(
    runs: Sequence[str | Path], notebooks: Sequence[Path] | None = None, out: str | Path | None = None
) -> Published:
    """Run the analysis notebooks on these runs, and replace the report in `out`: by default `report` in the first.

    `notebooks` defaults to the bundled ones and those that the studies name.
    """
    # Here, so that a notebook which imports its helpers from this package does not also load Papermill.
    from datedrift_core.report.execute import Job, execute_all
    from datedrift_core.report.page import Page, read_page, unique_name
    from datedrift_core.report.site import RESERVED, About, write_downloads, write_site

    paths = [Path(path) for path in runs]
    run = without_gated_text(load_run(paths))
    if run.cells.empty:
        raise InputError(f"{runs[0]}: no cell has finished, so there is nothing to report. Run the sweep first.")
    out = paths[0] / "report" if out is None else Path(out)
    notebooks, notes, names = _notebooks(run) if notebooks is None else notebooks, list(run.notes), set(RESERVED)
    with replacing(out) as site, tempfile.TemporaryDirectory(prefix="datedrift-") as private:
        scratch, ours = Path(private), bundled("notebooks")
        jobs = [Job(one, scratch / f"{unique_name(one.stem, names)}.ipynb", one.parent != ours) for one in notebooks]
        local = LocalPaths(run, [*paths, *notebooks, out])
        about, at_once = About.of(run, paths, local), _at_once(run)
        variables = snapshot.write(run, paths, scratch)
        if at_once > 1:
            variables |= {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(_cores() // at_once))}
        del run  # the kernels need the memory
        pages: dict[str, Page] = {}
        failures: dict[str, str] = {}

        def add_page(name: str, executed: Path, failure: str) -> None:
            copy, notebook = Path(name, f"{name}.ipynb"), None
            try:
                notebook = local.clean_notebook(executed, site / copy)
            except (OSError, ValueError, LookupError, TypeError):
                failure = failure or f"{executed.name} is damaged and cannot be shown."
            page = read_page(name, notebook, local.shorten_message(failure.replace(str(executed), copy.name)))
            if page.left_out and not failure:
                log.info(f"Left out {name}: {page.left_out}")
                (site / copy).unlink()
                (site / name).rmdir()
                return
            pages[name] = write_downloads(site, page)
            if pages[name].failure:  # the terminal may name paths
                failures[name] = failure.replace(str(executed), str(out / copy)) or pages[name].failure

        def done(job: Job, error: str) -> None:
            add_page(job.output.stem, job.output, error and f"{job.notebook.name} stopped early. {error}")

        execute_all(jobs, {"runs": [str(path) for path in paths]}, done, at_once, variables)
        order = [job.output.stem for job in jobs]
        if (paths[0] / SWEEP_NOTEBOOK).is_file():
            order.append(unique_name("sweep", names))
            add_page(order[-1], paths[0] / SWEEP_NOTEBOOK, "")
        shown = [pages[name] for name in order if name in pages]
        write_site(site, about, shown)
    headlines = [sentence for page in shown for sentence in page.headlines if sentence not in about.notes]
    return Published(out / "index.html", headlines, notes, [failures[name] for name in order if name in failures])


def _notebooks(run: Run) -> list[Path]:
    ours = [
        path for path in sorted(bundled("notebooks").glob("[0-9][0-9]_*.ipynb")) if path.name[:3] not in _NOT_ANALYSIS
    ]
    theirs = [Path(path) for study in run.studies for path in study.get("notebooks") or ()]
    return list(dict.fromkeys([*ours, *theirs]))


def _at_once(run: Run) -> int:
    """Two notebooks at a time if there is room. A third kernel would cost more to start than it saves."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return 2 if _cores() > 1 and free > 2 * (_KERNEL_BYTES + _COPIES * run.cells.memory_usage().sum()) else 1


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
