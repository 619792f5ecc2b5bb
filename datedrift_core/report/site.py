"""Write pages, their downloads and the scripts that they need, so that the site works from a disk with no network."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import altair as alt
import jinja2
import vl_convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from datedrift_core.analysis.charts.widgets import without_widgets
from datedrift_core.analysis.phrases import count
from datedrift_core.analysis.result import paragraphs_html
from datedrift_core.report.latex import methods_latex, table_latex
from datedrift_core.report.markup import table_html
from datedrift_core.report.page import Block, Page
from datedrift_core.report.privacy import LocalPaths
from datedrift_core.store import Run
from datedrift_core.store.cache import cached
from datedrift_core.store.export import write_csv

_STATIC = Path(__file__).parent / "static"
_VEGA_LITE = ".".join(alt.SCHEMA_VERSION.split(".")[:2])


@dataclass(frozen=True)
class About:
    """What every page says of the run."""

    name: str
    sizes: list[str]
    notes: list[str]
    signatures: list[tuple[str, str]]  # each under its label

    @classmethod
    def of(cls, run: Run, local: LocalPaths) -> "About":
        sizes = [count(run.cells[name].nunique(), name) for name in ("model", "task", "date")]
        # Only the first few are in view. Short ones, such as "Simulated cells.", tend to be about the whole run.
        notes = sorted(local.shorten(run.notes), key=lambda note: ("unfinished" not in note, len(note)))
        rows = local.shorten(run.signatures[["model", "task", "signature"]].to_numpy().tolist())
        signatures = [(f"{model} on {task}", signature) for model, task, signature in rows]
        return cls(local.shorten(run.name), [*sizes, count(len(run.cells), "cell")], notes, signatures)


def write_downloads(folder: Path, page: Page) -> None:
    """A chart that cannot be drawn is taken off the page, and becomes its failure."""
    for block in [block for block in page.blocks if block.files]:
        try:
            _write_files(folder / block.stem, block)
        except ValueError as error:
            if block.kind != "chart":
                raise
            page.blocks.remove(block)
            reason = " ".join(str(error).splitlines()[:2])
            page.failure = page.failure or f'{page.name}.ipynb: the chart "{block.label}" cannot be drawn. {reason}'


def write_site(folder: Path, about: About, pages: Sequence[Page], left_out: Sequence[Page]) -> None:
    """The first page also says why the notebooks in `left_out` have no answer."""
    static = folder / "static"
    shutil.copytree(_STATIC, static, ignore=shutil.ignore_patterns("*.html"), copy_function=shutil.copyfile)
    (folder / ".nojekyll").touch()  # GitHub Pages then serves the files as they are
    # Packing Vega takes longer than drawing all the charts.
    key = ("vega", version("vl-convert-python"), _VEGA_LITE)
    _write(static / "vega.js", cached(key, lambda: vl_convert.javascript_bundle(vl_version=_VEGA_LITE)))
    # A result that two notebooks show counts once.
    findings = list({(one.topic, one.text): one for page in pages for one in page.findings}.values())
    methods = " ".join(dict.fromkeys(finding.methods for finding in findings if finding.methods))
    if methods:
        lines = (f"{label}: {signature}" for label, signature in about.signatures)
        _write(static / "methods.txt", "\n".join([methods, "", "Signatures:", *lines, ""]))
        _write(static / "methods.tex", methods_latex(methods, about.signatures))

    loader = jinja2.FileSystemLoader(_STATIC)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters.update(
        paragraphs=paragraphs_html,
        table=table_html,
        code=lambda source: highlight(source, PythonLexer(), HtmlFormatter(noclasses=True, nobackground=True)),
        linked=lambda html: _link_notebooks(html, pages),
    )
    templates.globals.update(about=about, pages=pages, left_out=left_out, count=count, version=version("datedrift"))
    templates.globals.update(methods=methods, tests=sum(finding.tests for finding in findings))
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    own = [("index", "index", None), ("downloads", "downloads", None)]
    for name, template, page in [*own, *((page.name, "page", page) for page in pages)]:
        _write(folder / f"{name}.html", templates.get_template(f"{template}.html").render(name=name, page=page))


def _write_files(stem: Path, block: Block) -> None:
    if block.kind == "chart":
        svg = vl_convert.vegalite_to_svg(without_widgets(block.content), vl_version=_VEGA_LITE, allowed_base_urls=[])
        _write(stem.with_suffix(".svg"), svg)
        _write(stem.with_suffix(".pdf"), vl_convert.svg_to_pdf(svg))
    elif block.kind == "table":
        write_csv(block.content, stem.with_suffix(".csv"))
        _write(stem.with_suffix(".tex"), table_latex(block.content))
    else:
        _write(stem.with_suffix(f".{next(iter(block.files))}"), block.content)


def _write(path: Path, content: str | bytes) -> None:
    path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def _link_notebooks(html: str, pages: Sequence[Page]) -> str:
    """The navigation shows no numbers, so "notebook 04" becomes a link to that page."""
    names = {page.name[:2]: page.name for page in reversed(pages)}
    return re.sub(
        r"(<[^>]*>)|\b[Nn]otebook (\d\d)\b",
        lambda found: f'<a href="{names[found[2]]}.html">{found[0]}</a>' if found[2] in names else found[0],
        html,
    )
