"""The result of an audit, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

#: From worst to best.
VERDICTS = {
    "clock": "the prompt changes with the day on which it is rendered",
    "fixed": 'the prompt states a constant "today"',
    "unknown": "the whole prompt cannot be seen, so it may hold a date",
    "none": "the prompt holds no current date",
    "refused": "the conversation was not accepted",
}


@dataclass(frozen=True)
class Audit:
    """Whether a target's prompts hold a date. It shows itself in Jupyter, and `print` gives the command's output."""

    target: str
    date: str  # the verdict: clock, fixed, unknown or none
    template: str | None = "default"  # None where no template was rendered
    line: str | None = None  # the words that state the date
    format: str | None = None  # its strftime pattern
    variable: str | None = None  # the template variable that overrides the date, or supplies one
    cases: dict[str, str] = field(default_factory=dict)  # the verdict for each conversation, or "refused"
    llama_cpp: str = "none"  # the verdict with the variables that llama.cpp fills from its clock
    notes: list[str] = field(default_factory=list)
    model: str = ""  # of a server or a log
    evidence: list[str] = field(default_factory=list)
    days: list[str] = field(default_factory=list)  # the ISO dates stated; "none" for logged prompts that state none

    @property
    def text(self) -> str:
        """The finding."""
        return f"{self._verdict}." + (f' It states "{self.line}"{self._test_clock}.' if self.line else "")

    @property
    def warnings(self) -> list[str]:
        """What a system message, a server or one of the template's own switches changes."""
        return self.notes

    @property
    def table(self) -> "pd.DataFrame":
        """The verdict for each conversation that was tried."""
        import pandas as pd

        return pd.DataFrame(self.cases.items() or [("any", self.date)], columns=["case", "date"])

    @property
    def _verdict(self) -> str:
        part = self.model or (self.template != "default" and self.template)
        return f"{self.target}{f' ({part})' if part else ''}: {self.date} ({VERDICTS[self.date]})"

    @property
    def _test_clock(self) -> str:
        return " (under a test clock, not today's date)" if self.date == "clock" and self.template else ""

    def __str__(self) -> str:
        fix = f"datedrift pin {self.target} --remove (or --date DATE)"
        if self.model:
            fix = "use a template from `datedrift pin`; where you cannot, report the date with each score"
        dated = [case for case, verdict in self.cases.items() if verdict == self.date]
        others = [case for case, verdict in self.cases.items() if verdict not in (self.date, "refused")]
        rows = [
            ("line", self.line and self.line + self._test_clock),
            ("format", self.format),
            ("variable", self.variable),
            ("only with", ", ".join(dated)) if len(dated) < len(others) else ("not with", ", ".join(others)),
            *(("evidence", each) for each in self.evidence),
            *(("note", note) for note in self.notes),
            ("fix", fix if "clock" in (self.date, self.llama_cpp) and (self.cases or self.model) else None),
        ]
        # A template's own words could hold control codes for the terminal.
        details = [f"  {label:<10}{text if text.isprintable() else repr(text)}" for label, text in rows if text]
        return "\n".join([self._verdict, *details])

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def worst(audits: Iterable[Audit]) -> Audit:
    """The first of the audits with the worst verdict."""
    return min(audits, key=lambda audit: list(VERDICTS).index(audit.date))


def preformatted(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{escape(text)}</pre>'
