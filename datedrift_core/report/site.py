"""Write pages, their downloads and the scripts that they need, so that the site works from a disk with no network."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import altair as alt
import jinja2
import pandas as pd
import vl_convert

from datedrift_core.analysis.charts.widgets import without_widgets
from datedrift_core.analysis.phrases import count
from datedrift_core.analysis.summary import short_names, shorten_names
from datedrift_core.report.markup import methods_latex, methods_text, sentence_html, table_html, table_latex
from datedrift_core.report.page import Block, Page, code_html
from datedrift_core.report.privacy import LocalPaths
from datedrift_core.store import Run
from datedrift_core.store.cache import cached
from datedrift_core.store.export import write_csv

#: Names that no notebook's page may take.
RESERVED = ("index", "downloads", "static")
_HERE = Path(__file__).parent
_VEGA_LITE = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
_FORMATS = {
    "chart": {"svg": "SVG", "pdf": "PDF"},
    "table": {"csv": "CSV", "tex": "LaTeX"},
    "methods": {"txt": "Text", "tex": "LaTeX"},
}


@dataclass(frozen=True)
class About:
    """What every page says of the run."""

    name: str
    sizes: list[str]
    notes: list[str]
    short_names: dict[str, str]  # of the models: pages use them, and downloads and signatures the whole ones

    @classmethod
    def of(cls, run: Run, given: Sequence[Path], local: LocalPaths) -> "About":
        sizes = [count(run.cells[name].nunique(), name) for name in ("model", "task", "date")]
        # Only the first few are in view. Short ones, such as "Simulated cells.", tend to be about the whole run.
        notes = sorted(map(local.shorten, run.notes), key=lambda note: ("unfinished" not in note, len(note)))
        # A folder of several studies goes by its own name.
        name = given[0].resolve().name if len(given) == 1 < len(run.paths) and " + " in run.name else run.name
        models = short_names(run.cells["model"].cat.categories)
        return cls(local.shorten(name), [*sizes, count(len(run.cells), "cell")], notes, models)


def write_downloads(folder: Path, page: Page) -> Page:
    """Gives the page; without a chart that cannot be drawn, which it then names as its failure."""
    blocks, failure = [], page.failure
    for block in page.blocks:
        try:
            _write_files(folder / block.name, block)
            blocks.append(block)
        except ValueError as error:
            if block.kind != "chart":
                raise
            reason = " ".join(str(error).splitlines()[:2])
            failure = failure or f'{page.name}.ipynb: the chart "{block.label}" cannot be drawn. {reason}'
    return replace(page, blocks=blocks, failure=failure)


def write_site(folder: Path, about: About, pages: Sequence[Page]) -> None:
    static = folder / "static"
    static.mkdir(parents=True)
    (folder / ".nojekyll").touch()  # GitHub Pages then serves the files as they are
    for name in ("style.css", "charts.js", "copy.js"):
        shutil.copyfile(_HERE / "static" / name, static / name)
    # Packing Vega takes longer than drawing all the charts.
    vega = cached(
        ("vega", version("vl-convert-python"), _VEGA_LITE), lambda: vl_convert.javascript_bundle(vl_version=_VEGA_LITE)
    )
    (static / "vega.js").write_text(vega, encoding="utf-8")

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "static"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    short = partial(shorten_names, short=about.short_names)
    templates.filters.update(
        short=short,
        sentence=lambda text: sentence_html(short(text)),
        table=lambda frame: table_html(_with_short_names(frame, short)),
        code=code_html,
        linked=lambda html: _link_notebooks(html, pages),
    )
    templates.globals.update(about=about, pages=pages, formats=_FORMATS, count=count, version=version("datedrift"))
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    own = [("index", "index", None), ("downloads", "downloads", None)]
    for name, template, page in [*own, *((page.name, "page", page) for page in pages)]:
        html = templates.get_template(f"{template}.html").render(name=name, page=page)
        (folder / f"{name}.html").write_text(html, encoding="utf-8", errors="replace")


def _write_files(stem: Path, block: Block) -> None:
    texts = {}
    if block.kind == "chart":
        still = without_widgets(block.content)
        texts[".svg"] = vl_convert.vegalite_to_svg(still, vl_version=_VEGA_LITE, allowed_base_urls=[])
        stem.with_suffix(".pdf").write_bytes(vl_convert.svg_to_pdf(texts[".svg"]))
    elif block.kind == "table":
        write_csv(block.content, stem.with_suffix(".csv"))
        texts[".tex"] = table_latex(block.content)
    elif block.kind == "methods":
        texts = {".txt": methods_text(*block.content), ".tex": methods_latex(*block.content)}
    for suffix, text in texts.items():
        stem.with_suffix(suffix).write_text(text, encoding="utf-8", errors="replace")


def _with_short_names(frame: pd.DataFrame, short: Callable[[str], str]) -> pd.DataFrame:
    names = [name for name in ("model", "rival", "series") if list(frame.columns).count(name) == 1]
    return frame.assign(
        **{name: [short(one) if isinstance(one, str) else one for one in frame[name]] for name in names}
    )


def _link_notebooks(html: str, pages: Sequence[Page]) -> str:
    """The navigation shows no numbers, so "notebook 04" becomes a link to that page."""
    names = {page.name[:2]: page.name for page in reversed(pages)}
    return re.sub(
        r"(<[^>]*>)|\b[Nn]otebook (\d\d)\b",
        lambda found: f'<a href="{names[found[2]]}.html">{found[0]}</a>' if found[2] in names else found[0],
        html,
    )
