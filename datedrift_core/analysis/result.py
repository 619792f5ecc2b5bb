"""What every analysis returns."""

from abc import ABC, abstractmethod
from typing import ClassVar

import altair as alt
import pandas as pd


class Result(ABC):
    """The answer to one question about a run. It shows itself in Jupyter, and `print` gives its text."""

    #: The question, as the report's first page asks it.
    question: ClassVar[str]

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The figures. It is empty if the run cannot answer the question; `text` then says why."""

    @property
    @abstractmethod
    def chart(self) -> alt.TopLevelMixin | None:
        """The main chart, or None where there is nothing to draw."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The finding in one to three sentences. The terminal, the notebooks and the report all print this."""

    @property
    def warnings(self) -> list[str]:
        """Cautions that belong beside the finding."""
        return []

    def __repr__(self) -> str:
        return self.text
