"""How do a run's figures compare with the paper's?

No sentence holds figures of both. In a chart the run has its models' colours, and the paper is grey.
"""

from collections.abc import Sequence
from functools import cached_property

import altair as alt
import pandas as pd

from datedrift_core.analysis.charts import theme
from datedrift_core.analysis.charts.panels import in_panels, with_panels
from datedrift_core.analysis.date_effect import date_effect
from datedrift_core.analysis.leaderboard import Ranges
from datedrift_core.analysis.paper import comparison
from datedrift_core.analysis.paper.comparison import PAPER_DAYS, published_for
from datedrift_core.analysis.phrases import Names, count, factor_name, listing, number, short_names
from datedrift_core.analysis.result import Result
from datedrift_core.analysis.selection import dated_cells
from datedrift_core.store import Run

CREDIT = "Grey marks, where there are any, are the nine ranges of Sanz-Guerrero et al. (2026), not measured here."
_NO_COUNTERPART = (
    "The paper has no counterpart to this run's figures: it gives ranges on MMLU, GPQA, ARC-Challenge, GSM8K, "
    "HumanEval and WMT. `datedrift run paper/multiple-choice --dry-run` sizes its own study."
)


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
    table, text, warnings = pd.DataFrame(), "", []

    def __init__(self, run: Run) -> None:
        self._cells, self._series = run.cells, dated_cells(run.cells)
        self.published = comparison.published_ranges()
        self.ranges = comparison.beside_ranges(date_effect(run).ranges, run.models)
        self.no_date = comparison.beside_no_date(run.cells, run.models)
        self.differences = comparison.differences(self._series, run.signatures, run.models)
        ranges = self.ranges.rename(columns={"range": "this_run"}).assign(metric=self.ranges["metric"] + ": range")
        scores = self.no_date.rename(columns={"score": "this_run"})
        scores["metric"] += " with no date"
        self.table = pd.concat([ranges, scores], ignore_index=True).astype({"days": "Int64"})
        self.text = ranges_text(self.ranges) or no_date_text(self.no_date) or _NO_COUNTERPART
        self.warnings = departures(self.differences)

    @property
    def chart(self) -> alt.FacetChart | None:
        return ranges_chart(self.ranges)

    @cached_property
    def factors(self) -> pd.DataFrame:
        return comparison.beside_cv(self._cells, self._series)

    @property
    def factors_text(self) -> str:
        return factors_text(self.factors)

    def forecast(self, items: Sequence[int] = (132, 285, 1172, 14042)) -> Ranges:
        rows = comparison.forecast(self._cells, list(items))
        return Ranges(rows, published_for(rows, "board"), CREDIT)


def ranges_text(beside: pd.DataFrame) -> str:
    """Of the ranges that the paper has too, the one that was measured most."""
    for top in beside.dropna(subset="paper_median").sort_values(["days", "items", "range"])[-1:].itertuples():
        return (
            f"In this run, {Names(beside['model']).one(top)} has a range of {number(top.range)} points of {top.metric} "
            f"({count(top.items, 'item')}, {count(top.days, 'day')}, widest setting). The paper reports "
            f"{top.paper_lowest:.2f} to {top.paper_highest:.2f} for its nine models over {PAPER_DAYS} days"
            + (f", and {top.paper_same_model:.2f} for this one." if pd.notna(top.paper_same_model) else ".")
        )
    return ""


def no_date_text(beside: pd.DataFrame) -> str:
    for top in beside[beside["metric"] == "accuracy"].sort_values("paper_same_model")[:1].itertuples():
        theirs = f"{top.paper_lowest:.1f} to {top.paper_highest:.1f} for its nine models"
        theirs = f"{top.paper_same_model:.1f} for this model" if pd.notna(top.paper_same_model) else theirs
        ours = f"{Names(beside['model']).one(top)} scores {top.score:.1f} with no date ({count(top.items, 'item')})"
        return f"In this run, {ours}. The paper reports {theirs}."
    return ""


def factors_text(cv: pd.DataFrame) -> str:
    if cv.empty:
        return "This run has no multiple-choice score that is above 0 at two levels of one of the paper's factors."
    same_items = (block for _, block in cv.groupby(["model", "task", "items"]))
    own = max(same_items, key=lambda one: (len(one), one["levels"].sum()))
    rows = list(own.itertuples())
    here = (f"{number(row.accuracy_cv)}% for {factor_name(row.factor)} ({row.levels:,} levels)" for row in rows)
    theirs = (f"{row.paper_accuracy_cv:.2f}% for {factor_name(row.factor)}" for row in rows)
    return (
        f"In this run, the accuracy of {Names(cv['model']).one(rows[0])} ({count(rows[0].items, 'item')}) varies by "
        f"{listing(here)}. The paper reports {listing(theirs)}, for Llama 3.1 8B on MMLU."
    )


def departures(differences: pd.DataFrame) -> list[str]:
    caution = "This run departs from the paper's protocol, so it can neither confirm nor refute a figure."
    return [caution] * bool((differences["differs_from_the_paper"] != "none known").any())


def ranges_chart(beside: pd.DataFrame) -> alt.FacetChart | None:
    """For each task that the paper has too: a row for each of the run's models, over one for the paper's nine."""
    if (ours := with_panels(beside.dropna(subset="paper_median"))).empty:
        return None
    ours = ours.replace({"model": short_names(beside["model"])})
    labels = [f"{row.model}\nthis run: {row.items:,} items, {row.days:,} days" for row in ours.itertuples()]
    theirs = published_for(ours, "panel").assign(label=f"The paper's nine models\npublished: {PAPER_DAYS} days")
    rows = pd.concat([ours[["panel", "model", "range"]].assign(label=labels), theirs], ignore_index=True)
    axis = alt.Axis(labelExpr=r"split(datum.value, '\n')", labelOffset=-6, ticks=False, domain=False, labelPadding=8)
    base = alt.Chart(width=theme.WIDTH - 220, height=alt.Step(34)).encode(
        alt.X("range:Q", title="Best minus worst day (points)"),
        alt.Y("label:N", title=None, sort=list(rows["label"].unique()), axis=axis),
    )
    dots = base.transform_filter("isValid(datum.model)").mark_circle(size=110, opacity=1)
    squares = base.transform_filter("!isValid(datum.model)").mark_point(shape="square", color=theme.GREY, opacity=1)
    dots = dots.encode(theme.model_color(ours["model"]).legend(None), tooltip=["model:N", "range:Q"])
    title = theme.title("This run's ranges beside the published ones, each at its own size", CREDIT)
    layers = dots + squares.encode(tooltip=["paper_model:N", "range:Q"])
    return in_panels(layers, rows, title, columns=1, x="independent", y="independent")
