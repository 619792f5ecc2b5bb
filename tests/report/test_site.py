"""Publish simulated runs and open them in a browser."""

import csv
import json
import re
import shutil
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import nbformat
import pandas as pd
import pytest
from report_runs import MARKUP, MODEL, SECRET, awkward_run, papers_grid, uneven_cells
from simulate import simulate_cells

from datedrift_core import InputError, load_run, report
from datedrift_core.bundle import bundled
from datedrift_core.report.notebooks import choose_notebooks, share_parameters
from datedrift_core.report.publishing import publish
from datedrift_core.store import write_run

DATE_EFFECT = bundled("notebooks") / "03_date_effect.ipynb"
NOTE = f"Simulated cells. {MARKUP}"
QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OWN = [
    "import altair as alt, datedrift_core as dd, statsmodels.formula.api as smf\nrun = dd.load_run(runs)",
    "print(f'The gap is {gap}.')\ndisplay(None, run.cells.head(0))\n'A bare text.'",
    "means = run.cells.groupby(['model', 'task'], observed=True)['score'].mean()\nmeans",
    "run.items",
    "run.cells[run.cells['task'] == 'gated']",
    "import pandas as pd\npd.DataFrame({'x': [1.5, float('inf'), None]})",
    "bars = alt.Chart(means.reset_index()).mark_bar().encode(x='score', y='model', color='model').facet('task')\nbars",
    "smf.ols('score ~ C(task)', run.cells).fit().summary()",
    'from IPython.display import SVG\nSVG(\'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>\')',
    "dd.publish(runs, out='never')",
]


def write_notebook(path, *codes):
    parameters = nbformat.v4.new_code_cell("runs = []\ngap = 1", metadata={"tags": ["parameters"]})
    cells = [nbformat.v4.new_markdown_cell("# Own\n[gone](gone.md)\n## A section"), parameters]
    path.parent.mkdir(exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=[*cells, *map(nbformat.v4.new_code_cell, codes)]), path)
    return path


def write_awkward(folder):
    cells, items = awkward_run()
    return write_run(folder / "a {run} é", cells, name=MARKUP, items=items, notes=[NOTE])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A filtered run, whose manifest names a notebook that must not run."""
    folder = tmp_path_factory.mktemp("runs")
    run = load_run(write_awkward(folder)).filter(task=["quiz", "sums", "gated"])
    run = replace(run, studies=[{"notebooks": [str(write_notebook(folder / "received.ipynb", "1"))]}])
    notebooks = [DATE_EFFECT, write_notebook(folder / "mine" / "index.ipynb", *OWN).parent]
    published = publish(
        run, tmp_path_factory.mktemp("pages") / "repository", notebooks=notebooks, parameters={"gap": 7}
    )
    assert published.failures == []
    return published.index.parent


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


def drawn(page):
    page.wait_for_selector(".chart:not([data-state])", state="detached")
    assert page.problems == []
    return page


def visit(browser, path, width=375, root=None):
    """Open a page west of Greenwich, from the disk or else below the URL `root`, and check what must hold on each."""
    size = {"width": width, "height": 800}
    page = browser.new_page(viewport=size, timezone_id="America/Los_Angeles", offline=root is None)
    page.set_default_timeout(120_000)
    root, problems = root or path.parent.as_uri(), []
    page.problems = problems
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith((root, "data:")) or problems.append(request.url))
    page.goto(f"{root}/{path.name}")
    drawn(page)
    marks = page.eval_on_selector_all(".chart", "all => all.map(c => c.querySelectorAll('.role-mark > *').length)")
    assert all(marks), f"{path.name} has an empty chart"
    for link in page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))"):
        if link.startswith("#"):
            assert page.locator(f'[id="{link[1:]}"]').count() == 1
        elif not link.startswith("https:"):
            assert (path.parent / url2pathname(urlparse(link).path)).resolve().is_relative_to(path.parent.resolve())
            assert (path.parent / url2pathname(urlparse(link).path)).is_file(), link
    assert page.evaluate("window.broken") is None
    assert page.locator("img[src=x], details[open]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    # A chart fits without scrolling, and without its type shrinking by more than a quarter.
    scales = page.eval_on_selector_all(".chart svg", "all => all.map(s => s.clientWidth / s.getAttribute('width'))")
    assert min(scales, default=1) > 0.75
    assert page.eval_on_selector_all(".scroll:has(.chart)", "all => all.every(s => s.scrollWidth <= s.clientWidth)")
    return page


def files_with(site, *texts):
    return [path.name for path in site.rglob("*.*") if any(str(text).encode() in path.read_bytes() for text in texts)]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_plain_outputs_reach_the_site_with_downloads(site, browser):
    assert {page.stem for page in site.glob("*.html")} == {"index", "03_date_effect", "index_2", "downloads"}
    tables, charts = ("means", "items", "a_section", "a_section_2"), ("bars.svg", "bars.pdf")
    files = [*(f"{name}.{suffix}" for name in tables for suffix in ("csv", "tex")), *charts]
    assert {path.name for path in (site / "index_2").iterdir()} == {
        *files,
        "model_summary.txt",
        "a_section.svg",
        "index_2.ipynb",
    }
    assert {row["task"] for row in rows_of(site / "index_2" / "means.csv")} == {"quiz", "sums", "gated"}
    assert [row["x"] for row in rows_of(site / "index_2" / "a_section_2.csv")] == ["1.5", "inf", ""]
    page = visit(browser, site / "index_2.html")
    assert page.locator(".finding").all_inner_texts() == ["The gap is 7.", "A bare text."]
    assert "OLS Regression Results" in page.inner_text("figure pre")
    assert page.eval_on_selector("figure > img", "picture => picture.naturalWidth") == 9
    assert f"=1+1 {MARKUP}" in page.locator("td").all_text_contents()


def test_no_file_holds_a_gated_text_a_filtered_task_or_a_local_path(site):
    rows = rows_of(site / "index_2" / "items.csv")
    assert {(row["task"] == "gated", row["question"]) for row in rows} == {(True, ""), (False, f"'=1+1 {MARKUP}")}
    assert files_with(site, SECRET, "en_de", site.parents[1], Path(__file__).parents[2], sys.prefix) == []


def test_own_notebooks_replace_their_namesakes_and_get_the_parameters_that_they_declare(tmp_path):
    own = [write_notebook(tmp_path / f"{name}.ipynb") for name in ("03_date_effect", "extra", "02_sweep")]
    chosen = choose_notebooks(tmp_path)
    assert [path.name[:2] for path in chosen] == ["01", "03", "04", "05", "06", "07", "08", "ex"]
    assert [path for path in chosen if path.parent == tmp_path] == choose_notebooks([tmp_path]) == own[:2]
    assert share_parameters([DATE_EFFECT, own[1]], {"gap": 2}) == [{}, {"gap": 2}]
    with pytest.raises(InputError, match='Did you mean "gap"'):
        share_parameters(chosen, {"gapp": 2})
    with pytest.raises(InputError, match="no such notebook or folder"):
        choose_notebooks(tmp_path / "none")


def test_a_folder_that_is_no_run_is_refused(cli, tmp_path):
    code, _, error = cli("report", tmp_path)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert "is not a run" in error


@pytest.mark.slow
def test_a_moved_run_and_notebooks_that_fail_or_have_nothing_to_say(tmp_path, browser, caplog):
    sources = {
        "old": "from datedrift_core.report.notebook import say; say('Mine.', headline=True)",
        "broken": "import json; json.loads('')",
        "idle": "from datedrift_core.report.notebook import leave_out; leave_out('Nothing to say.')",
    }
    notebooks = [write_notebook(tmp_path / f"{name}.ipynb", code) for name, code in sources.items()]
    run = write_run(tmp_path / "run", simulate_cells(items=10, days=3), name="simulated")
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps({**manifest, "study": {"notebooks": ["/gone/missing.ipynb"]}}))
    shutil.copyfile(notebooks[0], run / "sweep.ipynb")

    published = report.publish([run], notebooks, tmp_path / "site")
    assert published.headlines == ["Mine."]
    assert "Left out missing.ipynb" in caplog.text
    assert [failure[:43] for failure in published.failures] == ["broken.ipynb stopped early. JSONDecodeError"]
    pages = {path.stem: visit(browser, path) for path in (tmp_path / "site").glob("*.html")}
    assert set(pages) == {"index", "old", "broken", "sweep", "downloads"}
    assert "JSONDecodeError" in pages["index"].inner_text(".failure")
    assert "Mine." in pages["index"].inner_text("main")
    assert files_with(tmp_path / "site", tmp_path, sys.base_prefix) == []
