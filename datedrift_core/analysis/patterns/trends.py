"""Is any day better in general? Trend, weekday and month effects, and agreement between data sets and models."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from datedrift_core.analysis.mixed_models.layout import Codes, Floats
from datedrift_core.analysis.patterns.date_nulls import Dates, correlation_test, fields, relabelled, swapped_months
from datedrift_core.analysis.phrases import short_names
from datedrift_core.analysis.scores import unit_scores
from datedrift_core.analysis.selection import SERIES, dated_cells

#: With fewer days, no arrangement of the scores is rare enough to count as a pattern.
FEWEST_DAYS = 6


def daily_series(cells: pd.DataFrame) -> dict[tuple[str, str], pd.Series]:
    """Each model and task's score by ISO date, in order of time, at the reference level of every other factor."""
    # Rounding lets equal scores tie, whatever the order in which their items were added up.
    scores = unit_scores(dated_cells(cells), [*SERIES, "date"]).astype({"date": "str"}).round(9).set_index("date")
    groups = scores.groupby(SERIES, observed=True)["score"]
    return {(str(model), str(task)): own.sort_index() for (model, task), own in groups}


def trend_test(dates: Dates, scores: Floats, draws: int = 1999) -> tuple[float, float]:
    """Spearman's rho and its two-sided p-value."""
    if len(scores) < 3 or not np.ptp(scores):
        return np.nan, np.nan
    times, ranks = relabelled(dates, draws)[0], stats.zscore(stats.rankdata(scores))
    rhos = times @ ranks / (len(scores) * times[0].std())
    return float(rhos[0]), _p_value(np.abs(rhos)) if len(scores) >= FEWEST_DAYS else np.nan


def period_test(dates: Dates, scores: Floats, period: str, draws: int = 1999) -> tuple[int, float, float]:
    """For `weekday` or `month`: the number of levels, the best level's mean minus the worst's, and the p-value."""
    labels = fields(dates)[3 if period == "weekday" else 1]
    means = pd.Series(scores).groupby(labels).mean()
    p = np.nan
    if len(means) > 1 and len(scores) >= max(FEWEST_DAYS, len(means) + 2) and np.ptp(scores):
        groups = relabelled(dates, draws)[1] if period == "weekday" else swapped_months(dates, draws)
        if (groups != groups[0]).any():
            p = _p_value(_f_ratios(groups, scores))
    return len(means), float(np.ptp(means)), p


def direction_test(dates: Dates, first: Floats, second: Floats) -> tuple[int, int, float]:
    """Steps from one date to the next on which both scores move, those on which they move the same way, and p."""
    one, other = np.sign(np.diff(first)), np.sign(np.diff(second))
    moves, same = int((one * other != 0).sum()), int((one * other > 0).sum())
    return moves, same, correlation_test(dates, one, other, changes=True)[2] if moves >= FEWEST_DAYS else np.nan


def pattern_tests(cells: pd.DataFrame) -> pd.DataFrame:
    """Every pattern test, one a row, with Holm's correction over all of them. `Patterns` describes the columns."""
    series = daily_series(cells)
    short = short_names(model for model, _ in series)
    series = {(short[model], task): scores for (model, task), scores in series.items()}
    pairs = [(a, b) for a, b in itertools.combinations(series, 2) if a[0] == b[0] or a[1] == b[1]]
    # The smallest p-value is 1 / (draws + 1), and it has to survive the correction.
    draws, rows = max(1999, 40 * (3 * len(series) + 2 * len(pairs))), []
    for (model, task), scores in series.items():
        dates, values, row = tuple(scores.index), scores.to_numpy(), {"series": f"{model} on {task}"}
        rho, p = trend_test(dates, values, draws)
        rows.append({"test": "trend", **row, "days": len(dates), "value": rho, "p": p})
        for period in ("weekday", "month"):
            levels, gap, p = period_test(dates, values, period, draws)
            gap = gap if levels > 1 else np.nan
            rows.append({"test": period, **row, "days": len(dates), "levels": levels, "value": gap, "p": p})
    for a, b in pairs:
        both = pd.concat([series[a], series[b]], axis=1, join="inner").sort_index()
        if len(both) < FEWEST_DAYS:
            continue
        dates, (first, second) = tuple(both.index), both.to_numpy().T
        test = "across data sets" if a[0] == b[0] else "across models"
        row = {"series": f"{a[0]} on {a[1]} and {b[1]}" if a[0] == b[0] else f"{a[0]} and {b[0]} on {a[1]}"}
        r, worth, p = correlation_test(dates, first, second)
        rows.append({"test": test, **row, "days": len(dates), "effective_days": worth, "value": r, "p": p})
        moves, same, p = direction_test(dates, first, second)
        share = same / moves if moves else np.nan
        rows.append({"test": "same direction", **row, "days": len(dates), "moves": moves, "value": share, "p": p})
    columns = ["test", "series", "days", "effective_days", "levels", "moves", "value", "p"]
    return with_holm(pd.DataFrame(rows, columns=columns))


def _f_ratios(groups: Codes, scores: Floats) -> Floats:
    """The one-way F ratio for each row of group labels."""
    slots, centred = (groups + 12 * np.arange(len(groups))[:, None]).ravel(), stats.zscore(scores)
    sums = np.bincount(slots, np.tile(centred, len(groups)), 12 * len(groups)).reshape(-1, 12)
    sizes = np.bincount(slots, minlength=12 * len(groups)).reshape(-1, 12)
    between, levels = (sums**2 / np.maximum(sizes, 1)).sum(axis=1), (sizes > 0).sum(axis=1)
    within = np.maximum(len(scores) - between, 1e-9)
    return np.asarray(between / np.maximum(levels - 1, 1) * (len(scores) - levels) / within)


def _p_value(statistics: Floats) -> float:
    """The share of arrangements at least as extreme as the first, which is the real one."""
    return float(np.mean(statistics >= statistics[0] * (1 - 1e-9) - 1e-12))


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Add `p_adjusted`: Holm's correction over the rows that have a `p`."""
    tests = tests.assign(p=tests["p"].astype(float), p_adjusted=np.nan)
    done = tests["p"].notna()
    if done.any():
        tests.loc[done, "p_adjusted"] = multipletests(tests.loc[done, "p"], method="holm")[1]
    return tests


def p_value(adjusted: float) -> str:
    return "adjusted p < 0.001" if adjusted < 0.001 else f"adjusted p = {adjusted:.2g}"
