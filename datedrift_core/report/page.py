"""Read an executed notebook into the blocks of a page."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import unescape
from math import inf
from typing import Any, Literal

import pandas as pd
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from datedrift_core.analysis.summary import Answer
from datedrift_core.report.markup import MARK

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


@dataclass(frozen=True)
class Block:
    kind: Literal["html", "code", "text", "image", "sentences", "chart", "table", "methods"]
    content: Any
    name: str = ""  # its files, without the suffix, relative to the site
    headline: bool = False
    label: str = ""


@dataclass
class Page:
    name: str
    title: str
    failure: str = ""
    has_notebook: bool = False
    blocks: list[Block] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)  # anchor: heading
    answer: Answer | None = None
    left_out: str = ""  # the reason, if the notebook has nothing to report

    @property
    def label(self) -> str:
        return _label(self.name)

    @property
    def opening(self) -> str:
        """The first sentence of its prose."""
        paragraphs = (re.search(r"(?s)<p>(.*?)</p>", block.content) for block in self.blocks if block.kind == "html")
        text = next((unescape(re.sub(r"<[^>]*>", "", found[1])) for found in paragraphs if found), "")
        return re.split(r"(?<=[.?!])\s+(?=[A-Z])", text)[0]

    @property
    def headlines(self) -> list[str]:
        return [text for block in self.blocks if block.kind == "sentences" and block.headline for text in block.content]


def unique_name(wish: str, taken: set[str]) -> str:
    """A file name that is safe in a path and a link, and not yet taken on a disk that ignores case."""
    stem = re.sub(r"[^a-z0-9]+", "_", wish.lower()).strip("_")[:60] or "untitled"
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def read_page(name: str, notebook: Mapping[str, Any] | None, failure: str = "") -> Page:
    """`notebook` is the file's JSON, or None if there is no file to show."""
    page, names = Page(name, "", failure, has_notebook=notebook is not None), set[str]()
    for cell in notebook["cells"] if notebook else ():
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown" and "papermill-error-cell-tag" not in cell["metadata"].get("tags", []):
            if not page.title and (heading := re.match(r"\s*# (.+)", source)):
                page.title, source = heading[1].strip(), source[heading.end() :]
            page.blocks.append(Block("html", _with_anchors(_prose(source), page.sections)))
        elif cell["cell_type"] == "code":
            if page.blocks and page.blocks[-1].kind == "code":
                source = f"{page.blocks.pop().content}\n\n{source}"
            page.blocks.append(Block("code", source))
            for output in cell["outputs"]:
                mark = output.get("metadata", {}).get(MARK, {})
                if "answer" in mark:
                    page.answer = Answer(**mark["answer"])
                elif mark.get("left_out"):
                    page.left_out = mark["sentences"][0]
                else:
                    page.blocks.append(_block(output, mark, name, names))
    page.title = page.title or page.label
    return page


def code_html(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter(noclasses=True, nobackground=True)))


def _label(name: str) -> str:
    """`03_date_effect` is "Date effect"."""
    words = re.sub(r"^\d+_", "", name).replace("_", " ") or name
    return words[:1].upper() + words[1:]


def _with_anchors(html: str, sections: dict[str, str]) -> str:
    def anchored(heading: re.Match[str]) -> str:
        anchor = unique_name(text := re.sub(r"<[^>]*>", "", heading[1]), set(sections))
        sections[anchor] = unescape(text)
        return f'<h2 id="{anchor}">{heading[1]}</h2>'

    return re.sub(r"<h2>(.*?)</h2>", anchored, html)


def _prose(source: str) -> str:
    """A relative link leads nowhere on the site, so only its text is kept; the navigation reaches the other pages."""
    return re.sub(r'<a href="(?!https?:|mailto:)[^>]*>(.*?)</a>', r"\1", _MARKDOWN.render(source), flags=re.DOTALL)


def _frame(table: Mapping[str, Any]) -> pd.DataFrame:
    for value, places in zip((inf, -inf), table.get("infinite", ()), strict=False):
        for row, column in places:
            table["data"][row][column] = value
    return pd.DataFrame(table["data"], columns=table["columns"])


def _block(output: Mapping[str, Any], mark: Mapping[str, Any], page: str, names: set[str]) -> Block:
    if output["output_type"] in ("stream", "error"):
        return Block("text", "".join(output.get("text", "")) or "\n".join(output.get("traceback", "")))
    # A notebook's file holds a text as a list of lines.
    data = {mime: one if mime.endswith("json") else "".join(one) for mime, one in output["data"].items()}
    headline = bool(mark.get("headline"))

    def named(kind: Any, content: Any) -> Block:
        name = mark.get("name", kind)
        return Block(kind, content, f"{page}/{unique_name(name, names)}", headline, _label(name))

    if "methods" in mark:
        return named("methods", mark["methods"])
    if "sentences" in mark:
        return Block("sentences", mark["sentences"], headline=headline)
    if "table" in mark:
        return named("table", _frame(mark["table"]))
    for mime, content in data.items():
        if mime.startswith("application/vnd.vegalite."):
            return named("chart", content)
    for mime in ("image/png", "image/jpeg", "image/svg+xml"):
        if mime in data:
            encoded = base64.b64encode(data[mime].encode()).decode() if "svg" in mime else data[mime].strip()
            return Block("image", f"data:{mime};base64,{encoded}")
    # The site runs no notebook's scripts, so output that needs them is shown as its text.
    if "text/html" in data and "<script" not in data["text/html"]:
        return Block("html", f'<div class="scroll">{data["text/html"]}</div>')
    if "text/markdown" in data:
        return Block("html", _prose(data["text/markdown"]))
    return Block("text", data.get("text/plain", ""))
