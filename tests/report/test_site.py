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
from datedrift_core.report.jupyter import choose_notebooks, share_parameters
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
    cells = cells[(cells["model"] == "alpha") | (cells["task"] != "sums")]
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
    page.set_default_timeout(60_000)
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


def test_the_first_page_leads_with_the_finding_and_is_served_from_a_sub_path(site, browser):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = visit(browser, site / "index.html", root=f"http://127.0.0.1:{server.server_port}/{site.name}")
        finally:
            server.shutdown()
    assert page.inner_text("h1") == MARKUP
    assert page.inner_text(".answer h2") == "How far does the date move the score?"
    assert page.locator(".first .chart svg").count() == 1
    assert NOTE in page.text_content(".first + .warning")
    page.click("text=A methods paragraph")
    page.click("button.copy")
    pasted = (site / "static" / "methods.txt").read_text(encoding="utf-8")
    assert page.evaluate("getSelection().toString()").split() == pasted.split()
    assert pasted.count("alpha on ") >= 3


def days_shown(figure):
    labels = figure.locator(".mark-symbol.role-mark path").evaluate_all(
        "all => all.map(dot => dot.__data__.datum.date)"
    )
    return sorted({str(pd.Timestamp(label, unit="ms").date()) for label in labels})


@pytest.mark.parametrize("width", [1280, 375])
def test_a_drag_zooms_in_on_the_dates_under_it_and_menus_keep_the_zoom(site, browser, width):
    page = visit(browser, site / "03_date_effect.html", width)
    figure = page.locator("figure:has(a[href$='daily.svg'])")
    # The days are 1 January, 2 March, 2 May, 1 July, 31 August, 31 October and 31 December.
    ticks = figure.locator(".widget_strip_marks.mark-rect > path")
    ticks.first.scroll_into_view_if_needed()
    march, july = (ticks.nth(place).bounding_box() for place in (1, 3))
    page.mouse.move(march["x"] - 3, march["y"] + 4)
    page.mouse.down()
    page.mouse.move(july["x"] + 4, july["y"] + 4, steps=3)
    page.mouse.up()
    page.evaluate("new Promise(requestAnimationFrame)")
    assert days_shown(figure) == ["2024-03-02", "2024-05-02", "2024-07-01"]

    figure.locator("label:has-text('Task') select").select_option(label="quiz: accuracy")
    drawn(page)
    figure.locator("label:has-text('Model') select").select_option(label=MODEL)
    drawn(page)
    assert days_shown(figure) == ["2024-03-02", "2024-05-02", "2024-07-01"]
    assert figure.locator(".mark-line path").count() == 1
    assert "quiz: accuracy" in figure.locator(".role-title-text").first.text_content()
    figure.locator(".mark-symbol.role-mark path").first.hover(force=True)
    assert re.search(rf"{re.escape(MODEL)}.*2024-03-02", page.inner_text("#vg-tooltip-element"), re.DOTALL)

    figure.locator("label:has-text('Model') select").select_option(label="All 2")
    drawn(page)
    figure.locator("label:has-text('Task') select").select_option(label="sums: accuracy")
    drawn(page)
    assert figure.locator("option:disabled").all_inner_texts() == [MODEL]


def test_a_charts_files_show_everything_without_the_widgets(site):
    lines = (site / "03_date_effect" / "daily.svg").read_text("utf-8")
    assert lines.count('class="mark-line role-mark') == 5
    assert "Drag here" not in lines
    assert (site / "03_date_effect" / "daily.pdf").read_bytes()[:5] == b"%PDF-"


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
    assert f"=1+1 {MARKUP}" in page.locator("td, .below span").all_text_contents()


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


@pytest.mark.slow
@pytest.mark.parametrize("make", [awkward_run, lambda: (uneven_cells(), None), lambda: (simulate_cells(days=2), None)])
def test_three_answers_on_the_first_screen_whatever_the_run(cli, tmp_path, browser, make):
    cells, items = make()
    code, _, error = cli("report", write_run(tmp_path / "run", cells, name="simulated", items=items))
    assert code == 0, error
    site = tmp_path / "run" / "report"
    first = visit(browser, site / "index.html", width=1280)
    assert first.locator(".answer").count() == 3
    assert first.locator(".answer p").last.bounding_box()["y"] < 750
    assert not re.search(r"\b(nan|inf|NA)\b", first.inner_text("main"))
    for page in site.glob("0*.html"):
        assert "Warning:" not in "".join(visit(browser, page).locator("pre.output").all_inner_texts()), page.name
    assert not list(site.glob("07_*"))
    assert files_with(site, SECRET, tmp_path) == []


@pytest.mark.slow
def test_the_papers_grid(tmp_path, browser):
    published = publish(write_run(tmp_path, papers_grid(), name="simulated"), notebooks=[DATE_EFFECT])
    assert published.failures == []
    page = visit(browser, published.index.with_name("03_date_effect.html"), width=1200)
    assert page.locator("figure:has(a[href$='daily.svg']) .mark-line path").count() == 72
