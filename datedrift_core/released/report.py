"""The release's names for publishing and for writing a notebook."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from IPython.display import display

from datedrift_core.analysis.result import MARK, Finding
from datedrift_core.report import jupyter, privacy


class Answer(NamedTuple):
    question: str
    verdict: str
    detail: str = ""
    cautions: Sequence[str] = ()


def publish(runs: Sequence[str | Path], notebooks: Sequence[Path] | None = None, out: str | Path | None = None) -> Any:
    from datedrift_core.report import publishing

    return publishing.publish(runs, out, notebooks=notebooks)


def open_runs(runs: str | Path | Sequence[str | Path]) -> Any:
    return privacy.without_gated_text(jupyter.load_run(runs))


def say(text: str | Iterable[str] | None, headline: bool = False) -> None:
    if sentences := [sentence for sentence in ([text] if isinstance(text, str) else text or []) if sentence]:
        Finding(" ".join(sentences)).display() if headline else print(*sentences, sep="\n")


def show(result: Any, name: str, headline: bool = False) -> None:
    if result is not None:
        display(result, metadata={MARK: {"name": name}})


def show_answers(pairs: Any) -> None:
    show(pairs, "answers")


def show_methods(paragraph: Sequence[str], signatures: Any) -> None:
    if paragraph:
        Finding(" ".join(paragraph), methods=" ".join(paragraph)).display()
        show(signatures, "signatures")


def answer(short: Answer) -> None:
    Finding(f"{short.verdict.rstrip('.')}. {short.detail}", short.question, warnings=short.cautions).display()


def leave_out(reason: str) -> None:
    Finding(reason, empty=True).display()


def hidden_date(audited: Any, run: Any) -> Answer:
    return Answer(audited.question, audited.text)
