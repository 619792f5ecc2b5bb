"""How do a run's figures compare with the paper's?"""

from collections.abc import Sequence
from functools import cached_property

import altair as alt
import pandas as pd

from datedrift_core.analysis.date_effect import date_effect
from datedrift_core.analysis.leaderboard import Ranges
from datedrift_core.analysis.paper import charts, comparison
from datedrift_core.analysis.paper import text as sentences
from datedrift_core.analysis.result import Result
from datedrift_core.analysis.selection import dated_cells
from datedrift_core.store import Run


def compare_paper(run: Run) -> "PaperComparison":
    """The run beside Sanz-Guerrero et al. (2026), whose figures are in the columns that start with `paper_`.

    `table` has each range (best minus worst day) and each score with no date, in points. `differences` lists how
    the run departs from the paper's protocol, `factors` has the coefficients of variation, `published` the paper's own
    ranges, and `forecast(items)` the run's range at other numbers of items.
    """
    return PaperComparison(run)


class PaperComparison(Result):
    __doc__ = compare_paper.__doc__
    question = "How do my figures compare with the paper's?"

    def __init__(self, run: Run) -> None:
        self._run, self._series, self.published = run, dated_cells(run.cells), comparison.published_ranges()
        self.ranges = comparison.beside_ranges(date_effect(run).ranges, run.models)
        self.no_date = comparison.beside_no_date(run.cells, run.models)

    @cached_property
    def table(self) -> pd.DataFrame:
        parts = {"range": self.ranges, "score": self.no_date}
        rows = pd.concat(
            part.rename(columns={name: "this_run"}).assign(metric=part["metric"] + label)
            for (name, part), label in zip(parts.items(), (": range", " with no date"), strict=True)
        )
        return rows.astype({"days": "Int64"}).reset_index(drop=True)

    @property
    def chart(self) -> alt.FacetChart | None:
        return charts.ranges(self.ranges)

    @property
    def text(self) -> str:
        lacking = (
            "The paper has no counterpart to this run's figures: it gives ranges on MMLU, GPQA, ARC-Challenge, GSM8K, "
            "HumanEval and WMT. `datedrift run paper/multiple-choice --dry-run` sizes its own study."
        )
        return sentences.ranges(self.ranges) or sentences.no_date(self.no_date) or lacking

    @property
    def warnings(self) -> list[str]:
        return sentences.departures(self.differences)

    @cached_property
    def differences(self) -> pd.DataFrame:
        return comparison.differences(self._series, self._run.signatures, self._run.models)

    @cached_property
    def factors(self) -> pd.DataFrame:
        return comparison.beside_cv(self._run.cells, self._series)

    @property
    def factors_text(self) -> str:
        return sentences.factors(self.factors)

    def forecast(self, items: Sequence[int] = (132, 285, 1172, 14042)) -> Ranges:
        rows = comparison.forecast(self._run.cells, list(items))
        return Ranges(rows, comparison.published_for(rows, "board"), charts.CREDIT)
