"""Publish simulated runs and open them in a browser."""

import csv
import json
import re
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import nbformat
import pytest
from report_runs import MARKUP, MODEL, SECRET, awkward_run, papers_grid, uneven_cells
from simulate import simulate_cells

from datedrift_core.bundle import bundled
from datedrift_core.report import publish, publishing
from datedrift_core.store import write_run

DATE_EFFECT = bundled("notebooks") / "03_date_effect.ipynb"
NOTE = f"Simulated cells. {MARKUP}"


def write_awkward(folder):
    cells, items = awkward_run()
    return write_run(folder / "a {run} é", cells, name=MARKUP, items=items, notes=[NOTE])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    run = write_awkward(tmp_path_factory.mktemp("runs"))
    published = publish([run], [DATE_EFFECT], out=tmp_path_factory.mktemp("pages") / "repository")
    assert published.failures == []
    assert not (run / "report").exists()
    return published.index.parent


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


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
    assert page.locator("img, details[open]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    # A chart fits without scrolling, and without its type shrinking by more than a quarter.
    scales = page.eval_on_selector_all(".chart svg", "all => all.map(s => s.clientWidth / s.getAttribute('width'))")
    assert min(scales, default=1) > 0.75
    assert page.eval_on_selector_all(".scroll:has(.chart)", "all => all.every(s => s.scrollWidth <= s.clientWidth)")
    return page


def files_with(site, *texts):
    return [path.name for path in site.rglob("*.*") if any(str(text).encode() in path.read_bytes() for text in texts)]


@pytest.fixture(scope="module")
def date_effect(site, browser):
    return visit(browser, site / "03_date_effect.html")


def test_the_first_page_answers_in_short_and_is_served_from_a_sub_path(site, browser):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = visit(browser, site / "index.html", root=f"http://127.0.0.1:{server.server_port}/{site.name}")
        finally:
            server.shutdown()
    assert (site / ".nojekyll").is_file()
    assert page.inner_text("h1") == MARKUP
    assert NOTE in page.inner_text(".warning")
    assert re.fullmatch(r"Up to [\d.]+ points from the worst day to the best", page.inner_text(".verdict"))
    assert "Of 10 scores, 10 moved" in page.inner_text(".answer")
    assert page.locator(".chart svg").count() == 1
    assert "dates:2024-01-01..2024-12-31(7)" in page.text_content(".signature")
    page.click("text=A methods paragraph")
    page.click("button.copy")
    pasted = (site / "03_date_effect" / "methods.txt").read_text(encoding="utf-8")
    assert page.evaluate("getSelection().toString()").split() == pasted.split()
    assert pasted.count("|task:") == 10


def test_questions_and_answers_stay_text(date_effect):
    page = date_effect
    assert page.locator(".chart svg").count() == 9
    assert f"=1+1 {MARKUP}" in page.locator("td").all_text_contents()
    assert any(text.startswith(f"First {MARKUP}") for text in page.locator("td:has(mark)").all_text_contents())
    assert page.get_by_text(NOTE).count() == 1
    page.select_option(".own select", label="alpha on en_de: chrF")
    page.locator(".chart text", has_text="alpha on en_de: chrF").wait_for()


def test_picking_hovering_and_brushing(date_effect):
    page, figure = date_effect, date_effect.locator("figure:has(a[href$='score_by_date.svg'])")
    lines, dots = figure.locator(".mark-line path"), figure.locator(".mark-symbol.role-mark path")
    figure.locator("label:has-text('Task') select").select_option(label="quiz: accuracy")
    drawn(page)
    assert (lines.count(), dots.count()) == (2, 14)

    figure.locator(".role-legend-label text", has_text="alpha").click(force=True)
    figure.locator(".mark-line path[opacity='0.1']").wait_for(state="attached")
    assert sorted(line.get_attribute("opacity") for line in lines.all()) == ["0.1", "0.9"]

    figure.locator("label:has-text('Model') select").select_option(label=MODEL)
    drawn(page)
    assert (lines.count(), dots.count()) == (1, 7)

    # The days are 1 January, 2 March, 2 May, 1 July, 31 August, 31 October and 31 December.
    figure.locator(".widget_strip_marks").scroll_into_view_if_needed()
    strip = figure.locator(".widget_strip_marks").bounding_box()
    page.mouse.move(strip["x"] + 0.25 * strip["width"], strip["y"] + strip["height"] / 2)
    page.mouse.down()
    page.mouse.move(strip["x"] + 0.75 * strip["width"], strip["y"] + strip["height"] / 2, steps=2)
    page.mouse.up()
    dots.nth(3).wait_for(state="detached")
    assert dots.count() == 3
    dots.first.hover(force=True)
    assert re.search(rf"{re.escape(MODEL)}.*2024-05-02", page.inner_text("#vg-tooltip-element"), re.DOTALL)
    page.mouse.dblclick(strip["x"] + 0.9 * strip["width"], strip["y"] + strip["height"] / 2)
    dots.nth(6).wait_for(state="attached")
    drawn(page)


def test_a_charts_files_show_everything_without_the_widgets(site):
    lines, calendar = (
        (site / "03_date_effect" / name).read_text("utf-8") for name in ("score_by_date.svg", "calendar.svg")
    )
    assert lines.count('class="mark-line role-mark') == 12
    assert "Drag here" not in lines
    assert len(re.findall(r">alpha on \w+: ", calendar)) == 6
    pictures = list(site.glob("*/*.svg"))
    assert [picture.with_suffix(".pdf").read_bytes()[:5] for picture in pictures] == [b"%PDF-"] * 9


def test_no_file_holds_a_local_path(site):
    assert files_with(site, site.parents[1], Path(__file__).parents[2], sys.prefix) == []
    notebook = nbformat.read(site / "03_date_effect" / "03_date_effect.ipynb", 4)
    assert r'runs = ["a {run} \xe9"]' in "".join(cell.source for cell in notebook.cells)


def test_downloads_are_safe_and_a_gated_question_is_in_no_file(site):
    with (site / "03_date_effect" / "flipping_items.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["model"] for row in rows} == {"alpha", f"'{MODEL}"}
    assert {(row["task"] == "gated", row["question"]) for row in rows} == {(True, ""), (False, f"'=1+1 {MARKUP}")}
    assert files_with(site, SECRET) == []


def test_a_folder_that_is_no_run_is_refused(cli, tmp_path):
    code, _, error = cli("report", tmp_path)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert "is not a run" in error


@pytest.mark.slow
def test_every_notebook_on_an_awkward_run(cli, tmp_path, browser):
    run = write_awkward(tmp_path)
    code, printed, error = cli("report", run)
    assert code == 0, error
    assert printed.endswith(f"Report: {run / 'report' / 'index.html'}\n")
    pages = sorted((run / "report").glob("*.html"))
    assert {page.name[:2] for page in pages} >= {"01", "03", "04", "05", "06", "in"}
    for page in pages:
        assert visit(browser, page).locator("pre.output").count() == 0, f"{page.name} shows a warning or stray output"
    assert files_with(run / "report", SECRET, tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("make", [uneven_cells, lambda: simulate_cells(["one"], items=30, days=2, date_sd=0.4)])
def test_five_answers_whatever_the_run(cli, tmp_path, browser, make):
    code, _, error = cli("report", write_run(tmp_path / "run", make(), name="simulated"), "--out", tmp_path / "site")
    assert code == 0, error
    assert not list((tmp_path / "site").glob("07_*"))
    page = visit(browser, tmp_path / "site" / "index.html", width=1200)
    assert page.locator(".verdict").count() == 5
    assert page.locator(".verdict").last.bounding_box()["y"] < 700
    assert not re.search(r"\b(nan|inf|NA)\b", page.inner_text("main"))


@pytest.mark.slow
def test_a_studys_own_notebooks_join_the_report_and_one_that_fails_is_named(cli, tmp_path, browser, monkeypatch):
    monkeypatch.setattr(publishing, "bundled", lambda _: tmp_path / "none")
    chart = "import altair as alt; alt.Chart(open_runs(runs).cells[['score']]).mark_bar().encode(x='mean(score)')"
    sources = {
        "index": ["from datedrift_core.report.notebook import open_runs, say; say('Mine.', headline=True)", chart],
        "broken": ["import json; json.loads('')"],
        "idle": ["from datedrift_core.report.notebook import leave_out; leave_out('Nothing to say.')"],
    }
    for name, codes in sources.items():
        cells = [nbformat.v4.new_markdown_cell("# Own\n[gone](gone.md)"), *map(nbformat.v4.new_code_cell, codes)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / f"{name}.ipynb")
    run = write_run(tmp_path / "run", simulate_cells(items=100, days=30), name="simulated")
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["study"] = {"notebooks": [str(tmp_path / f"{name}.ipynb") for name in (*sources, "missing")]}
    (run / "manifest.json").write_text(json.dumps(manifest))
    shutil.copyfile(tmp_path / "index.ipynb", run / "sweep.ipynb")
    (run / "report").mkdir()
    (run / "report" / "stale.html").write_text("Made with datedrift 0.")

    code, printed, error = cli("report", run)
    assert (code, printed.splitlines()[0]) == (1, "Mine.")
    assert "broken.ipynb stopped early. JSONDecodeError" in error
    assert "missing.ipynb: there is no such notebook" in error
    pages = {path.stem: visit(browser, path) for path in (run / "report").glob("*.html")}
    assert set(pages) == {"index", "index_2", "broken", "missing", "sweep", "downloads"}
    assert "JSONDecodeError" in pages["index"].inner_text(".warning")
    assert pages["index_2"].locator(".chart svg").count() == 1
    assert "Mine." in pages["index"].inner_text("main")
    assert not list(run.glob("report/.report-*"))
    assert files_with(run / "report", tmp_path, sys.base_prefix) == []


@pytest.mark.slow
def test_the_papers_grid(tmp_path, browser):
    published = publish([write_run(tmp_path, papers_grid(), name="simulated")], [DATE_EFFECT])
    assert published.failures == []
    assert len(published.headlines) <= 4
    assert visit(browser, published.index).locator(".chart .mark-rect.role-mark path").count() == 72
    page = visit(browser, published.index.with_name("03_date_effect.html"), width=1200)
    assert page.locator("figure:has(a[href$='score_by_date.svg']) .mark-line path").count() == 72
