"""What should be done about the date?"""

import altair as alt
import pandas as pd

from datedrift_core.analysis import screening_text
from datedrift_core.analysis.audit import ModelAudit
from datedrift_core.analysis.date_effect.methods import rounding_caution
from datedrift_core.analysis.phrases import Names
from datedrift_core.analysis.remedies import text as sentences
from datedrift_core.analysis.remedies.advice import fixes_for, recommend
from datedrift_core.analysis.remedies.charts import trade_offs
from datedrift_core.analysis.remedies.options import compare_options, usefulness
from datedrift_core.analysis.result import Result
from datedrift_core.analysis.screening import screening_summary
from datedrift_core.analysis.variance.controls import precision_ratios
from datedrift_core.store import Run

_SHOWN = ["model", "task", "option", "items", "days", "sd", "ratio", "change", "change_low", "change_high"]


def remedies(run: Run, average_over: int = 5, tolerance: float = 1.0) -> "Remedies":
    """Compare the remedies for the date, and give the fix for each model.

    `table` has a row for each model, task and option, in points: the day-to-day `sd`, as `date_effect` gives it;
    the `ratio` of its spread to that of the study's own setting; and the `change` in score. These two are measured on
    the `items`, `days` and settings that both share, so a ratio is not the quotient of two forecasts of `sd`.
    The pinned date and the mean of `average_over` dates are derived from the study's days. `options` has every column.

    `advice` has each model's `action`: `pin` its date; `remove` it, where that was run on every task and the interval
    excludes a loss above `tolerance` points in 100; `none`, where the template has no date; `audit`, where the run
    holds no template; or `report` the days, for a provider. `fixes` has the pinned templates and their recipes.
    `usefulness` has the per cent right of the task `calendar`, whose questions need today's date. In words:
    `evidence_text`, `stability_text`, `cost_text` and `usefulness_text`.
    """
    return Remedies(run, average_over, tolerance)


class Remedies(Result):
    __doc__ = remedies.__doc__
    question = "What should I do?"
    table, text, warnings, tests = pd.DataFrame(), "", [], 0

    def __init__(self, run: Run, average_over: int, tolerance: float) -> None:
        cells = self._cells = run.cells
        self.options, self.usefulness = compare_options(cells, average_over), usefulness(cells)
        dated = {model: {one.date, one.llama_cpp} != {"none"} for model, one in ModelAudit(run).audits.items()}
        self.advice = recommend(cells, self.options, self.usefulness, tolerance, dated)
        tried = fixes_for(run, self.advice)
        self.fixes = {model: fix for model, fix in tried.items() if fix.recipes}
        refused = [note for fix in tried.values() if not fix.recipes for note in fix.notes]
        self.warnings = [*refused, *screening_text.scores(screening_summary(cells))]
        self.table = (self.options if len(self.advice) else self.options[:0])[_SHOWN]
        self.tests = int(self.options["p"].count())
        commands = {model: fix.recipes["datedrift"] for model, fix in self.fixes.items()}
        self.text = sentences.advice(self.advice, commands)
        self.evidence_text = "\n".join(sentences.evidence(self.advice, self.options))
        self.cost_text = "\n".join(sentences.costs(self.options))
        self.usefulness_text = "\n".join(sentences.knowing_the_date(self.usefulness, self.options))

    @property
    def chart(self) -> alt.VConcatChart | None:
        return trade_offs(self.options, self.usefulness)

    @property
    def stability_text(self) -> str:
        finer = sentences.rounding(precision_ratios(self._cells)) if self._cells["dtype"].nunique() > 1 else []
        coarse = rounding_caution(self._cells, Names(self._cells["model"].unique()))
        return "\n".join([*sentences.stability(self.options), *finer, *coarse])
