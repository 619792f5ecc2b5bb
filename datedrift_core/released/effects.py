"""The released statistics, charts and sentences of notebooks 03 and 04, as callers of `date_effect` and `variance`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from pandas import DataFrame
from scipy.special import chdtri

from datedrift_core.analysis.date_effect import methods, ranges
from datedrift_core.analysis.mixed_models.intervals import TAIL
from datedrift_core.analysis.phrases import Names, count, listing
from datedrift_core.analysis.spread import root
from datedrift_core.analysis.variance import charts, controls, factors, result, shift
from datedrift_core.analysis.variance import components as fitted
from datedrift_core.analysis.variance.blocks import KEYS
from datedrift_core.columns import factors_of
from datedrift_core.released.report import Answer

_PAPER_CV = {"date": 0.78, "wording": 0.78, "order": 0.75, "batch_size": 0.61, "dtype": 0.52, "device": 0.48}


def date_spread(daily: DataFrame, by: Sequence[str] = ()) -> DataFrame:
    """With the χ² interval for all days of the span, where some were not measured."""
    rows = ranges.date_spread(daily, by)
    df = ((rows["days"] - 1) / (1 - rows["days"] / rows["span"])).where(rows.eval("sd > 0 and days < span"))
    low, high = (rows["sd"] * (df / chdtri(df.astype(float), tail)) ** 0.5 for tail in (TAIL, 1 - TAIL))
    return rows.assign(sd_low=low, sd_high=high)


def held_levels(cells: DataFrame, series: DataFrame) -> dict[str, list[object]]:
    return {name: list(series[name].unique()) for name in factors_of(cells) if cells[name].nunique() > 1}


def against_no_date(spread: DataFrame, no_date: DataFrame) -> DataFrame:
    rows = spread[spread["days"] > 1].merge(no_date)
    inside = rows["no_date"].between(rows["worst"] - 1e-9, rows["best"] + 1e-9)
    return rows[["model", "task", "metric", "days", "items", "worst", "best", "no_date"]].assign(inside=inside)


def reasoning_table(arms: DataFrame) -> DataFrame:
    rows = controls.control_ratios(arms, ["reasoning"]).query("response == 'score'")
    names = {"top": "cot_sd", "bottom": "direct_sd", "ratio": "sd_ratio", "low": "ratio_low", "high": "ratio_high"}
    return rows.rename(columns=names)[["model", "task", "days", "items", *names.values()]]


def orders_per_item(studies: Iterable[Mapping[str, Any]]) -> bool:
    return {bool(study.get("order_per_item")) for study in studies} == {True}


def factor_effects(cells: DataFrame, order_per_item: bool = False) -> DataFrame:
    rows = factors.factor_table(_ordered(cells, order_per_item), ["score", "bleu", "chrf", "log_odds"])
    rows = rows[rows["method"] != factors.NOT_VARIED].reset_index(drop=True)
    tests = shift.shift_tests(cells).set_index(KEYS)["p"].to_dict()
    main = rows["response"].isin(["score", "bleu"])
    rows["p"] = np.array([tests.get(key) for key in rows[KEYS].itertuples(index=False)], float)
    paper_cv = rows["factor"].map(_PAPER_CV).where(rows["response"] == "score")
    return rows.assign(p=rows["p"].where(main & (rows["factor"] == "date")), paper_cv=paper_cv)


def run_components(cells: DataFrame, order_per_item: bool = False) -> DataFrame:
    return fitted.run_components(_ordered(cells, order_per_item))


def date_check(effects: DataFrame, components: DataFrame) -> DataFrame:
    """The date's `sd`, beside the sum of the components that hold it and the measured days' own."""
    keys, fits = [*KEYS, "response"], components[components["fit"].str.startswith("item × date")].query("lost == ''")
    rows = effects.query("factor == 'date'").dropna(subset="sd").set_index(keys).assign(from_components=np.nan)
    for key, fit in fits.groupby(keys):
        if items := rows["items"].get(key):
            common, churn, *_ = fitted.score_variance(fit[fit["fit"] == fit["fit"].iloc[0]], "date", items)
            rows.loc[key, "from_components"] = (1 if "log_odds" in key else 100) * root(common + churn / items)
    return rows[["sd", "from_components", "observed"]].reset_index()


def cross_check(cells: DataFrame, formula: str) -> SimpleNamespace | None:
    """`y` is the log-odds, or else the score."""
    part = result.variance(cells).sample
    response = "log_odds" if part["log_odds"].notna().any() else "score"
    model = result.variance(part[part["shots"] == part["shots"].min()].assign(y=part[response]), formula)
    if (fit := model.mixedlm) is None:
        return None
    fixed = DataFrame({"estimate": fit.fe_params, "standard_error": fit.bse_fe}).reset_index(names="term")
    about = {"subset": model.cells, "response": response, "converged": fit.converged, "refused": model.refused}
    return SimpleNamespace(variances=model.cross_check, fixed=fixed, **about)


def table(frame: DataFrame, columns: Iterable[str] | None = None) -> DataFrame:
    return frame[[*KEYS, *columns] if columns else list(frame)].dropna(axis=1, how="all")


def deviations(spread: DataFrame) -> Any:
    rows = methods.compared(spread).rename(columns={"sd_low": "low", "sd_high": "high"})
    return charts.effects_chart(rows.assign(factor="date", response="score"))


def _each(table: DataFrame, template: str) -> list[str]:
    """A sentence for each row."""
    names = Names(table["model"])
    return [f"For {names.one(row)}, {template.format(**row._asdict())}." for row in table.itertuples()]


def _says(template: str) -> Callable[[DataFrame], list[str]]:
    return partial(_each, template=template)


no_date = _says("{metric} is {no_date:.2f} with no date, and {worst:.2f} to {best:.2f} with one")
reasoning = _says("the standard deviation is {cot_sd:.2f} points with chain of thought, {direct_sd:.2f} without")
outcomes = _says("of {answers:,} generated answers, {cut_off:,} were cut off and {unparsed:,} not parsed")
shots_effect = _says("the mean score differs by {change:+.1f} points from that with {against} shots")
expected_changes = _says("with sampling noise taken out, the date moves the expected score by {sd:.2f} points")
screening = _says("screening computed {computed:.1f}% of the cells, and likely missed at most {missed_at_most:,} flips")


def probabilities(table: DataFrame, what: str) -> list[str]:
    return _each(table.assign(what=what), "{what} rests on the {whole_days:,} days that were measured in full")


def headline(spread: DataFrame) -> list[str]:
    template = "{metric} runs from {worst:.2f} to {best:.2f} over {days:,} days and {items:,} items"
    return _each(methods.compared(spread), template)


calibration = headline


def deviation(spread: DataFrame, screened: DataFrame | None = None) -> list[str]:
    return _each(methods.compared(spread), "the {days:,} days measured have a standard deviation of {sd:.2f} points")


def setting(levels: dict[str, list[object]], spread: DataFrame, progress: DataFrame) -> list[str]:
    return [f"{name} is held at {listing(used)}." for name, used in levels.items() if used]


def subjects(spread: DataFrame) -> str:
    rows = methods.compared(spread).sort_values("range")[-1:]
    return " ".join(_each(rows, "the widest range is in {subject}, {range:.2f} points on {items:,} items"))


def trend(trends: DataFrame) -> str:
    return " ".join(_each(trends.dropna(), "Spearman's rho with time is {rho:+.2f}, adjusted p = {p_adjusted:.3f}"))


def flips(items: DataFrame) -> list[str]:
    totals = items.groupby(["model", "task"], observed=True)["flips"].agg(["sum", "size"]).reset_index()
    return _each(totals, "the answer changes with the date for {sum:,} of {size:,} items")


def habits(table: DataFrame) -> str:
    return " ".join(_each(table, "accuracy is {accuracy:.1f}%, and chance {chance:.1f}%"))


def excluded(table: DataFrame) -> str:
    dated = table["time_dependent"].sum() if "time_dependent" in table else len(table)
    return f"Left out because the right answer may depend on the date: {count(dated, 'item')}."


def ratios(table: DataFrame, control: str) -> list[str]:
    return [result.control_finding(result.corrected(table)[0], control)]


def each_block(effects: DataFrame) -> list[str]:
    rows = effects[effects["response"].isin(["score", "bleu"])].dropna(subset="sd")
    return [result.finding(block) for _, block in rows.groupby(KEYS, sort=False)]


def shift_sentences(effects: DataFrame) -> list[str]:
    return [result.shift_finding(*result.corrected(effects[effects["p"].notna()]))]


def component_sentences(fits: DataFrame) -> list[str]:
    return _each(fits[~fits["converged"].astype(bool)].drop_duplicates(KEYS), "the fit did not converge")


def binomial(checks: DataFrame) -> list[str]:
    return _each(checks, "the date's shift is {linear:.2f} points by the linear model, {binomial:.2f} by the binomial")


def check_sentences(check: SimpleNamespace | None) -> list[str]:
    if check is None:
        return ["This run has nothing that this formula can fit."]
    state = "converged" if check.converged else "did not converge"
    return [f"MixedLM {state}.", *dict.fromkeys(check.refused.values())]


def date_answer(spread: DataFrame, signatures: DataFrame, screened: DataFrame, cautions: Sequence[str] = ()) -> Answer:
    widest = "".join(headline(methods.compared(spread).sort_values("range")[-1:])) or "Not measured"
    return Answer("How far does it move the scores?", widest.removesuffix("."), cautions=cautions)


def largest_factor(effects: DataFrame) -> Answer:
    return Answer("Which factor matters most?", result.finding(effects).removesuffix("."))


def _ordered(cells: DataFrame, order_per_item: bool) -> DataFrame:
    return cells.assign(order_per_item=True) if order_per_item else cells
