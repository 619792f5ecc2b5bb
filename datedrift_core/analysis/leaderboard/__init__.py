"""Does A beat B on every day?"""

from collections.abc import Sequence
from functools import cached_property

import altair as alt
import pandas as pd

from datedrift_core.analysis import screening_text
from datedrift_core.analysis.leaderboard import charts, planning, ranks
from datedrift_core.analysis.leaderboard import text as sentences
from datedrift_core.analysis.paired import shared_panels
from datedrift_core.analysis.patterns import Patterns
from datedrift_core.analysis.phrases import short_names
from datedrift_core.analysis.result import Result
from datedrift_core.analysis.screening import screening_summary
from datedrift_core.analysis.selection import rows_where
from datedrift_core.errors import InputError, suggest
from datedrift_core.store import Run

_METHODS = (
    "Models were compared on shared items and settings, with jackknife intervals over items (whole subjects or "
    "passages, where there are enough) and each varied factor, and Bonferroni's correction across pairs."
)


def leaderboard(run: Run) -> "Leaderboard":
    """Rank the models of each task and number of shots, on the items and settings that they all share.

    `table` has each model's score with its 95% interval, and the ranks that it could hold. `pairs` has each `lead`
    with its own interval (`low`, `high`), that for all pairs together (`_joint`, which decides `clear`), that for just
    the wordings and orders that were run (`_as_run`), each source's standard error, and the settings won, tied and
    lost. `settings` has the scores and ranks at each setting. See also `patterns`, `study_sizes` and `ranges`.
    """
    return Leaderboard(run.cells)


def compare(run: Run, a: str, b: str) -> "Comparison":
    """Does the lead of model `a` over `b` survive other items, dates, wordings, orders and examples?

    `table` has a row for each task and number of shots: the `lead` in points, its 95% interval over all of those
    together, and the `share` of settings in which `a` is ahead. To find a lead of that size four times in five takes
    `items_needed` items like these, or on these very items `settings_needed` runs at random settings.
    `leads` has the finding for each row. A model may be named without its owner.
    """
    short = short_names(run.cells["model"].unique())
    known = {name: model for model in short for name in (short[model], model)}
    for name in (a, b):
        if name not in known:
            raise InputError(f'The run "{run.name}" has no model "{name}". {suggest(name, short.values())}')
    if known[a] == known[b]:
        raise InputError(f'"{a}" and "{b}" are the same model. Name two of: {", ".join(short.values())}.')
    return Comparison(rows_where(run.cells, run.cells["model"].isin([known[a], known[b]])), known[a])


class Leaderboard(Result):
    __doc__ = leaderboard.__doc__
    question = "Which rankings hold?"
    table, text, warnings, tests, methods = pd.DataFrame(), "", [], 0, ""

    def __init__(self, cells: pd.DataFrame, first: str | None = None) -> None:
        panels = [panel for panel in shared_panels(cells) if len(panel.models) > 1]
        self._cells, self._boards = cells, ranks.rank(panels, first)
        self.table = ranks.table(self._boards, "models")
        self.pairs = ranks.table(self._boards, "pairs")
        self.settings = ranks.table(self._boards, "settings")
        self.text = sentences.headline(self._boards)
        screened = screening_text.scores(screening_summary(cells)) if panels else []
        self.warnings = [*sentences.cautions(self._boards), *screened]
        self.tests, self.methods = len(self.pairs), _METHODS if panels else ""

    @property
    def chart(self) -> alt.VConcatChart | None:
        return charts.rank_intervals(self._boards)

    @property
    def pairs_chart(self) -> alt.VConcatChart | None:
        return charts.gaps(self._boards)

    @property
    def settings_chart(self) -> alt.VConcatChart | None:
        return charts.ranks_by_day(self._boards)

    @cached_property
    def patterns(self) -> Patterns:
        """Is any day better in general?"""
        return Patterns(self._cells)

    def study_sizes(self, gap: float = 1.0, days: Sequence[int] = (1, 5, 30)) -> "StudySizes":
        """The items that find a true `gap` in points between neighbours, when scores are averaged over so many days."""
        return StudySizes(planning.study_sizes(self._boards, gap, days))

    def ranges(self, days: Sequence[int] = (7, 30, 366), items: Sequence[int] = (100, 1000)) -> "Ranges":
        """Each model's expected best minus worst day in a study of another size."""
        return Ranges(planning.expected_ranges(self._cells, days, items))


class Comparison(Leaderboard):
    __doc__ = compare.__doc__
    question = "Does this lead hold?"

    def __init__(self, cells: pd.DataFrame, first: str) -> None:
        super().__init__(cells, first)
        sizes = [planning.study_size(board, board.pairs.iloc[0], abs(board.pairs["lead"][0])) for board in self._boards]
        self.pairs = self.pairs.join(pd.DataFrame([size.iloc[0].drop("days").to_dict() for size in sizes]))
        counts = ["items", "settings", "wins", "ties", "losses", "share", "items_needed", "settings_needed"]
        self.table = self.pairs.reindex(columns=["board", "lead", "low", "high", "clear", *counts])
        self.leads = [sentences.comparison(board, self.pairs.iloc[row]) for row, board in enumerate(self._boards)]
        if len(self.leads) < 2:
            self.text = "".join(self.leads) or "The two models share no item of any benchmark. Run both in one study."

    @property
    def chart(self) -> alt.VConcatChart | None:
        return self.pairs_chart


class StudySizes(Result):
    """`items_needed` is missing where the run cannot tell whether any number is enough; see `items_at_least` then."""

    question = "How many items and days settle a gap?"
    table, chart, text = pd.DataFrame(), None, ""

    def __init__(self, plans: pd.DataFrame) -> None:
        self.table, self.text = plans, sentences.needs(plans)


class Ranges(Result):
    """The `range` in points for each number of `items` and `days`; it is `extrapolated` beyond what was measured.

    With more items, it lies between `if_churn`, where all movement averages out, and `if_shift`, where all of it stays.
    A single figure, and one for more days, need 6 measured days and 30 items that change score.
    """

    question = "What range should I expect from another study?"
    table, text = pd.DataFrame(), ""

    def __init__(self, expected: pd.DataFrame, marks: pd.DataFrame | None = None, note: str = "") -> None:
        self._drawn, self.text = (expected, marks, note), sentences.ranges(expected)
        self.table = expected[["board", "model", "items", "days", "range", "if_churn", "if_shift", "extrapolated"]]

    @property
    def chart(self) -> alt.FacetChart | None:
        return charts.range_curves(*self._drawn)
