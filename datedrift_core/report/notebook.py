"""What an analysis notebook calls: open the runs, say a finding, show a chart or a table.

Each output carries its content as data in its metadata, under `MARK`. The site is built from that.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from IPython.display import display

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.summary import Answer
from datedrift_core.bundle import bundled
from datedrift_core.report import snapshot
from datedrift_core.report.markup import MARK, answers_html, methods_text, sentence_html, table_html
from datedrift_core.report.privacy import without_gated_text
from datedrift_core.store import Run, load_run

#: JupyterLab draws this type with its own copy of Vega, so a notebook needs no network.
VEGA_LITE = "application/vnd.vegalite.v5+json"


def open_runs(runs: str | Path | Sequence[str | Path]) -> Run:
    """The runs as one, without the text of gated tasks, since a notebook may be published.

    A relative path that is not found here is looked for beside the notebooks' folder.
    """
    paths = [Path(runs)] if isinstance(runs, str | Path) else [Path(path) for path in runs]
    homes = (Path(), Path(".."), bundled("notebooks").parent)
    found = [next((home / path for home in homes if (home / path).exists()), path) for path in paths]
    run = snapshot.read(paths) or without_gated_text(load_run(found))
    theme.enable(run.cells["model"].drop_duplicates().sort_values())
    # Altair's own way to show a chart loads scripts from the web.
    alt.renderers.register(MARK, lambda spec: {"text/plain": "Chart", VEGA_LITE: spec})
    alt.renderers.enable(MARK)
    return run


def say(text: str | Iterable[str] | None, headline: bool = False) -> None:
    """Show sentences as plain text. A headline also goes to the terminal and the first page; see `answer`."""
    sentences = [sentence for sentence in ([text] if isinstance(text, str) else text or []) if sentence]
    if sentences:
        html = "".join(map(sentence_html, sentences))
        _emit({"text/plain": "\n".join(sentences), "text/html": _inert(html)}, sentences=sentences, headline=headline)


def show(result: alt.TopLevelMixin | pd.DataFrame | None, name: str, headline: bool = False) -> None:
    """Show a chart or a table, which the report offers for download under `name`. None and an empty table show nothing.

    A headline also goes to the report's first page; see `answer`.
    """
    if isinstance(result, pd.DataFrame):
        if result.empty:
            return
        frame = result.reset_index(drop=not any(result.index.names))
        frame.columns = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in frame.columns]
        table = json.loads(frame.to_json(orient="split", index=False, date_format="iso", double_precision=15))
        # JSON has no infinity, and a missing value would mean something else.
        table["infinite"] = [np.argwhere(frame.isin([sign * np.inf]).to_numpy(bool)).tolist() for sign in (1, -1)]
        bundle = {"text/plain": frame.to_string(max_rows=20, index=False), "text/html": _inert(table_html(frame))}
        _emit(bundle, name=name, table=table, headline=headline)
    elif result is not None:
        _emit({"text/plain": f"Chart: {name}", VEGA_LITE: theme.to_spec(result)}, name=name, headline=headline)


def show_answers(pairs: pd.DataFrame) -> None:
    """Show the pairs of `parting_answers` side by side."""
    for pair in pairs.itertuples():
        text = f"{pair.model} on {pair.task}, item {pair.item}: {pair.first_date} against {pair.second_date}"
        _emit({"text/plain": text, "text/html": _inert(answers_html(pair))})


def show_methods(paragraph: Sequence[str], signatures: pd.DataFrame) -> None:
    """Show a methods paragraph with the run's signatures. The report offers it as plain text and as LaTeX."""
    if paragraph:
        text, lines = " ".join(paragraph), list(dict.fromkeys(signatures["signature"]))
        html = "".join(map(sentence_html, [text, *(f"`{line}`" for line in lines)]))
        _emit({"text/plain": methods_text(text, lines), "text/html": _inert(html)}, methods=[text, lines])


def answer(short: Answer) -> None:
    """Give the notebook's answer in short. It opens the notebook's page, and is a row of the report's first page.

    There it takes the place of the notebook's headline sentences. Of the headline charts of all notebooks that answer,
    the first page draws the first; their headline tables are folded away.
    """
    lines = [f"{short.question} {short.verdict}.", short.detail]
    _emit(
        {"text/plain": " ".join(lines), "text/html": _inert("".join(map(sentence_html, lines)))}, answer=asdict(short)
    )


def leave_out(reason: str) -> None:
    """Say why this notebook has nothing to report on these runs. The site then has no page for it."""
    _emit({"text/plain": reason, "text/html": _inert(sentence_html(reason))}, sentences=[reason], left_out=True)


def _inert(html: str) -> str:
    # Without these classes, MathJax would typeset whatever stands between two dollar signs in a question.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _emit(bundle: dict[str, Any], **content: Any) -> None:
    display(bundle, raw=True, metadata={MARK: content})
