"""What should be done about the date?"""

from functools import cached_property

import altair as alt
import pandas as pd

from datedrift_core.analysis import screening_text
from datedrift_core.analysis.audit import ModelAudit, fix_for
from datedrift_core.analysis.date_effect.methods import rounding_caution
from datedrift_core.analysis.phrases import Names
from datedrift_core.analysis.remedies import text as sentences
from datedrift_core.analysis.remedies.advice import recommend
from datedrift_core.analysis.remedies.charts import trade_offs
from datedrift_core.analysis.remedies.options import compare_options, usefulness
from datedrift_core.analysis.result import Result
from datedrift_core.analysis.screening import screening_summary
from datedrift_core.analysis.variance.controls import precision_ratios
from datedrift_core.prompts.fix import Fix
from datedrift_core.store import Run


def remedies(run: Run, average_over: int = 5, tolerance: float = 1.0) -> "Remedies":
    """Compare the remedies for the date, and give the fix for each model.

    `table` has a row for each model, task and option, in points: the day-to-day `sd`, as `date_effect` gives it;
    the `ratio` of its spread to that of the study's own setting; and the `change` in score. These two are measured on
    the `items`, `days` and settings that both share, so a ratio is not the quotient of two forecasts of `sd`.
    The pinned date and the mean of `average_over` dates are derived from the study's days. `options` has every column.

    `advice` has each model's `action`: `pin` its date; `remove` it, where that was run on every task and the interval
    excludes a loss above `tolerance` points in 100; `none`, where the template has no date; `audit`, where the run
    holds no template; or `report` the days, for a provider. `fixes` has the pinned templates and their recipes.
    """
    return Remedies(run, average_over, tolerance)


class Remedies(Result):
    __doc__ = remedies.__doc__
    question = "What should I do?"

    def __init__(self, run: Run, average_over: int, tolerance: float) -> None:
        self._run, self._tolerance = run, tolerance
        self.options = compare_options(run.cells, average_over)

    @cached_property
    def table(self) -> pd.DataFrame:
        figures = ["sd", "ratio", "change", "change_low", "change_high"]
        return self.options[["model", "task", "option", "items", "days", *figures]][: None if len(self.advice) else 0]

    @property
    def chart(self) -> alt.VConcatChart | None:
        return trade_offs(self.options, self.usefulness)

    @property
    def text(self) -> str:
        return sentences.advice(self.advice, {model: fix.recipes["datedrift"] for model, fix in self.fixes.items()})

    @cached_property
    def warnings(self) -> list[str]:
        refused = [note for model, fix in self._fixes.items() if not fix.recipes for note in fix.notes]
        return [*refused, *screening_text.scores(screening_summary(self._run.cells))]

    @property
    def tests(self) -> int:
        return int(self.options["p"].count())

    @cached_property
    def usefulness(self) -> pd.DataFrame:
        """The per cent right of the task `calendar`, whose questions need today's date."""
        return usefulness(self._run.cells)

    @cached_property
    def advice(self) -> pd.DataFrame:
        audit = ModelAudit(self._run).audits
        dated = {model: {one.date, one.llama_cpp} != {"none"} for model, one in audit.items()}
        return recommend(self._run.cells, self.options, self.usefulness, self._tolerance, dated)

    @cached_property
    def _fixes(self) -> dict[str, Fix]:
        rows = self.advice[self.advice["action"].isin(["pin", "remove"])].itertuples()
        return {row.model: fix_for(self._run, row.model, row.date if row.action == "pin" else None) for row in rows}

    @property
    def fixes(self) -> dict[str, Fix]:
        return {model: fix for model, fix in self._fixes.items() if fix.recipes}

    @property
    def evidence_text(self) -> str:
        return "\n".join(sentences.evidence(self.advice, self.options))

    @property
    def stability_text(self) -> str:
        cells = self._run.cells
        finer = sentences.rounding(precision_ratios(cells)) if cells["dtype"].nunique() > 1 else []
        return "\n".join(
            [*sentences.stability(self.options), *finer, *rounding_caution(cells, Names(cells["model"].unique()))]
        )

    @property
    def cost_text(self) -> str:
        return "\n".join(sentences.costs(self.options))

    @property
    def usefulness_text(self) -> str:
        return "\n".join(sentences.knowing_the_date(self.usefulness, self.options))
