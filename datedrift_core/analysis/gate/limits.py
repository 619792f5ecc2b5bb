"""Hold each score of a run to a largest standard deviation over dates, and to a lowest daily score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from datedrift_core.analysis.day_cautions import missing_answers
from datedrift_core.analysis.effects import ScoreModel, fit_models
from datedrift_core.analysis.estimation import SCREENED, Effect, may_be_noise
from datedrift_core.analysis.groups import has_keys, varying
from datedrift_core.analysis.selection import Selection
from datedrift_core.errors import InputError
from datedrift_core.present.phrases import Names, bounds
from datedrift_core.store import Run, group_numbers

#: Other analyses hold these at their reference. A gate must look at every level.
_EACH_LEVEL_OF = ("reasoning", "date_via", "dtype", "batch_size")
#: A score that equals its limit may differ from it by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    """In points. None sets no limit."""

    max_sd: float | None
    min_worst_day: float | None

    def __post_init__(self) -> None:
        given = [limit for limit in (self.max_sd, self.min_worst_day) if limit is not None]
        if not given or not all(map(math.isfinite, given)):
            raise InputError("Give --max-sd, --min-worst-day or both a number of points, such as --max-sd 1.")


@dataclass(frozen=True)
class ScoreCheck:
    """One score against the limits. `sd` is net of noise, and `low` to `high` is its 95% interval."""

    model: str
    task: str
    levels: dict[str, str]  # of the factors in which it differs from the run's other scores
    sd: float
    low: float
    high: float
    noise: float | None  # None where it was not measured
    worst_day: float
    exceeded: list[str]  # "max_sd", "min_worst_day"
    days: dict[str, float]  # the days at fault, with their scores, the worst first
    items: list[str]  # those that lose points on these days; the ones that do better on other days come first


@dataclass(frozen=True)
class Verdict:
    limits: Limits
    scores: list[ScoreCheck]
    unanswered: list[str]  # why the run cannot pass, whatever its scores

    @property
    def failed(self) -> bool:
        return any(score.exceeded for score in self.scores)

    @property
    def passed(self) -> bool:
        return not self.failed and not self.unanswered


def check_run(run: Run, limits: Limits) -> Verdict:
    by = varying(run.cells, _EACH_LEVEL_OF)
    models = [model for model in fit_models(run, by) if model.key.get("date_via") != "none" and model.effect().sd >= 0]
    named = [*varying(run.cells, ["shots"]), *by]
    scores = [_check_score(model, limits, named) for model in models]
    return Verdict(limits, scores, list(_unanswered(run, models, limits)))


def _check_score(model: ScoreModel, limits: Limits, named: list[str]) -> ScoreCheck:
    effect = model.effect()
    selection = model.selection()
    daily = selection.daily_scores(model.metrics[0]).sort_values(["score", "date"])
    exceeded = []
    at_fault = daily[:0]
    if _exceeds_max_sd(effect, limits):
        exceeded.append("max_sd")
        at_fault = daily[daily["score"] < daily.groupby("setting")["score"].transform("mean") - _ROUNDING]
    if limits.min_worst_day is not None and daily["score"].min() < limits.min_worst_day - _ROUNDING:
        exceeded.append("min_worst_day")
        at_fault = daily[daily["score"] < limits.min_worst_day - _ROUNDING]
    return ScoreCheck(
        model=model.key["model"],
        task=model.key["task"],
        levels={name: str(model.key[name]) for name in named},
        sd=effect.sd,
        low=effect.low,
        high=effect.high,
        noise=None if math.isnan(effect.noise) else effect.noise,
        worst_day=float(daily["score"].min()),
        exceeded=exceeded,
        days=dict(at_fault.drop_duplicates("date")[["date", "score"]].itertuples(index=False)),
        items=_losing_items(selection, at_fault) if exceeded else [],
    )


def _is_over(sd: float, limits: Limits) -> bool:
    return limits.max_sd is not None and sd > limits.max_sd + _ROUNDING


def _exceeds_max_sd(effect: Effect, limits: Limits) -> bool:
    return _is_over(effect.sd, limits) and not may_be_noise(effect)


def _is_too_noisy(effect: Effect, limits: Limits) -> bool:
    """Whether noise could both explain and hide a spread above the limit."""
    noise_matters = _is_over(effect.observed, limits) or _is_over(effect.noise, limits)
    return noise_matters and _is_over(effect.high, limits) and not _exceeds_max_sd(effect, limits)


def _losing_items(selection: Selection, days: pd.DataFrame) -> list[str]:
    cells = selection.labelled
    own_best = cells["score"].groupby(group_numbers(cells, ["item", *selection.settings])).transform("max")
    losses = cells[["item"]].assign(to_own_best=own_best - cells["score"], to_best=own_best.max() - cells["score"])
    losses = losses[has_keys(cells, days, ["setting", "date"])].groupby("item", observed=True).sum()
    losses = losses[losses["to_best"] > 0].sort_values(["to_own_best", "to_best"], ascending=False, kind="stable")
    return [str(item) for item in losses.index]


def _unanswered(run: Run, models: list[ScoreModel], limits: Limits) -> Iterator[str]:
    names = Names(run.progress["model"])
    yield from (caution.text for caution in run.cautions if caution.kind == "unfinished")
    yield from missing_answers(models)
    checked = pd.DataFrame([model.key for model in models], columns=["model", "task"])
    lacking = run.progress[~has_keys(run.progress, checked)]
    if len(lacking):
        yield f"There are no two dates to compare for {names.several(lacking)}. Sweep more `dates`."
    for model in models:
        who = names.several(pd.DataFrame([model.key]))
        effect = model.effect()
        if effect.method == SCREENED:
            yield f"Screening may have missed a bad day of {who}. Sweep again with `screen: false`."
        if _is_too_noisy(effect, limits):
            yield (
                f"Noise leaves it open whether {who} is within the limit: its standard deviation over days may be "
                f"anywhere from {bounds(effect.low, effect.high)} points. Add items or dates, or lower the temperature."
            )
