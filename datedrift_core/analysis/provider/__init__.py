"""What does a hosted model do from day to day?"""

from functools import cached_property

import altair as alt
import pandas as pd

from datedrift_core.analysis.provider import charts
from datedrift_core.analysis.provider import text as sentences
from datedrift_core.analysis.provider.drift import daily_distances, fingerprints, noise_and_drift, watched_cells
from datedrift_core.analysis.result import Result
from datedrift_core.store import Run


def provider(run: Run) -> "Provider":
    """How a hosted model's score moved over the real days of `datedrift watch`, and whether that is drift or noise.

    `table` has each day's score and its `distance` from the mean. `drift` has the per cent of answers that differ
    `within` a day and `between` days, with a permutation test. `fingerprints` lists what the provider said answered.
    """
    return Provider(run)


class Provider(Result):
    __doc__ = provider.__doc__
    question = "What does a hosted model do from day to day?"

    def __init__(self, run: Run) -> None:
        self.cells = watched_cells(run.cells)

    @cached_property
    def table(self) -> pd.DataFrame:
        return daily_distances(self.cells, self.drift)

    @property
    def chart(self) -> alt.FacetChart | None:
        return charts.distances(self.table)

    @property
    def text(self) -> str:
        scores = sentences.distance_sentences(self.table)[:2]
        return " ".join([*scores, sentences.drift_headline(self.drift)]) if scores else sentences.NO_DAYS

    @property
    def warnings(self) -> list[str]:
        return sentences.left_out_sentences(self.cells, self.table) + sentences.fingerprint_sentences(self.fingerprints)

    @property
    def tests(self) -> int:
        return int(self.drift["p"].count())

    @cached_property
    def drift(self) -> pd.DataFrame:
        return noise_and_drift(self.cells)

    @property
    def drift_chart(self) -> alt.Chart | None:
        return charts.disagreement(self.drift)

    @cached_property
    def fingerprints(self) -> pd.DataFrame:
        return fingerprints(self.cells)
