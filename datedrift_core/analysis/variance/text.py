"""What the factors' effects and the variance components say."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.analysis.mixed_models.mixedlm import CrossCheck
from datedrift_core.analysis.mixed_models.table import FEW_LEVELS
from datedrift_core.analysis.phrases import count, listing
from datedrift_core.analysis.variance.blocks import KEYS, LOG_ODDS, factor_name
from datedrift_core.analysis.variance.effects import FEW_CHANGES, NOT_SEPARABLE, REML

#: With more blocks than this, sentences summarise them and the tables give each.
FEW = 4
_LINES = {"date": "dates: {from: 2024-01-01, to: 2024-12-31, sample: 12}", "wording": "wording: 6", "order": "order: 5"}
_SCORES = {"score": "the score", "bleu": "BLEU", "chrf": "chrF", LOG_ODDS: "the log-odds"}


def name(row: Any, shots: bool = True) -> str:
    extras = [count(row.shots, "shot")] * bool(shots and row.shots) + [row.reasoning] * (row.reasoning != "direct")
    return f"{row.model} on {row.task}" + (f" ({', '.join(extras)})" if extras else "")


def names(rows: pd.DataFrame) -> str:
    return listing(dict.fromkeys(map(name, rows.itertuples())), most=4)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def table(frame: pd.DataFrame, columns: Iterable[str] | None = None) -> pd.DataFrame:
    """The frame for display, without the columns that say nothing here."""
    idle = [key for key, usual in (("reasoning", "direct"), ("shots", 0)) if (frame[key] == usual).all()]
    return frame[[*KEYS, *columns] if columns else list(frame)].drop(columns=idle).dropna(axis=1, how="all")


def headline(effects: pd.DataFrame) -> str:
    """One sentence for the whole run."""
    rows = on_scores(effects)
    if rows.empty:
        return "This run varies nothing that its design can separate, so there is no variance to divide."
    blocks = len(rows[KEYS].drop_duplicates())
    if blocks == 1:
        return _block(rows)
    factors = {_phrase(factor): part for factor, part in rows.groupby("factor", sort=False)}
    # A fit can find an effect among items that no pair of cells shows.
    still = [what for what, part in factors.items() if not part[["changed", "sd"]].any(axis=None)]
    sizes = {what: part["sd"] for what, part in factors.items() if what not in still}
    sizes["the choice of items"] = rows.drop_duplicates(KEYS)["item_error"]
    parts = [f"{_span(sds)}{' points' * (not place)} with {what}" for place, (what, sds) in enumerate(sizes.items())]
    opening = f"no item's score changed with {' or '.join(still)}; " * bool(still)
    return (
        f"Over {blocks} combinations of model, task and shots, {opening}a score moves by "
        f"{listing(parts, most=len(parts))} (standard deviations, smallest to largest)."
    )


def each_block(effects: pd.DataFrame) -> list[str]:
    blocks = [rows for _, rows in on_scores(effects).groupby(KEYS, sort=False)]
    return [_block(rows) for rows in blocks] if 1 < len(blocks) <= FEW else []


def cautions(effects: pd.DataFrame) -> list[str]:
    """Factors that are missing, cannot be separated, or have very few levels."""
    sentences = []
    for factor, line in _LINES.items():
        if factor not in set(effects["factor"]):
            place = "the study" if factor == "date" else "the study's `factors`"
            sentences.append(f"This run does not vary {_phrase(factor)}: add `{line}` to {place}.")
    lost = effects[effects["method"] == NOT_SEPARABLE]
    for factor, rows in lost.groupby("factor", sort=False):
        sentences.append(
            f"No figure for {_phrase(factor)} for {names(rows)}: too few items were measured at two of its levels "
            "with everything else the same."
        )
    few = effects[effects["sd"].notna() & (effects["levels"] <= FEW_LEVELS)].groupby("factor")["levels"].min()
    if len(few):
        listed = listing(f"{factor_name(factor)} ({levels})" for factor, levels in few.items())
        sentences.append(f"Few levels: {listed}. They say little about other levels, hence the long intervals.")
    if len(fitted := effects[effects["method"] == REML]):
        which = listing(map(_phrase, fitted["factor"].unique()))
        sentences.append(
            f"Items were asked at different settings, so the figures for {which} come from a model fit. They lean "
            "high, and a lower limit above zero may be churn alone: it does not show that one level is better, nor "
            "that the levels that were run lie so far apart."
        )
    return sentences


def shift(effects: pd.DataFrame) -> list[str]:
    """Whether the items move together with the date."""
    rows = effects[effects["p"].notna()]
    if rows.empty:
        return ["No item was measured on two dates, so there is no shift to test."]
    sentences = []
    for response, tested in rows.groupby("response", sort=False):
        found = tested[tested["p"] <= 0.05]
        if len(tested) == 1:
            verdict = "more than chance" if len(found) else "no more than chance could give"
            sentences.append(
                f"On {_SCORES[response]}, the date's shared shift is {verdict} (p = {tested['p'].iloc[0]:.2g})."
            )
        else:
            sentences.append(
                f"On {_SCORES[response]}, the date's shared shift is more than chance in {len(found)} of {len(tested)} "
                "tests (each at 5%, uncorrected)" + (f": {names(found)}." if len(found) else ".")
            )
    if ((rows["response"] == "score") & (rows["p"] > 0.05)).any():
        sentences.append(
            "On right/wrong scores this test has little power, so finding nothing does not rule a shift out."
        )
    few = rows[(rows["response"] == "score") & (rows["changed"] < FEW_CHANGES)]
    if len(few):
        counts = listing((f"{row.changed:.0f} of {row.items:,} for {name(row)}" for row in few.itertuples()), most=4)
        odds = len(few[KEYS].merge(rows.loc[rows["response"] == LOG_ODDS, KEYS]))
        remedy = "go by the log-odds" + " where there are any" * (odds < len(few)) if odds else "measure more items"
        sentences.append(
            f"Few items change score with the date: {counts}. Below about {FEW_CHANGES}, shift and churn cannot be "
            f"told apart and the interval is less sure, so {remedy}."
        )
    return sentences


def components(fits: pd.DataFrame) -> list[str]:
    """Which terms carry the variance, and what to know about the fits."""
    if fits.empty:
        return ["No model could be fitted: that needs two items, each measured at two levels of a factor."]
    sentences = []
    dated = fits[fits["fit"].str.startswith("item × date") & fits["share"].notna() & (fits["lost"] == "")]
    for response, rows in dated.groupby("response", sort=False):
        blocks = len(rows[[*KEYS, "fit"]].drop_duplicates())
        shares = 100 * rows.groupby("term")["share"].sum() / blocks
        date = shares[shares.index.str.contains(r"(?:^|:)date(?:$|:)|^residual$")].sum()
        sentences.append(
            f"Of the variance of {_SCORES[response]} from cell to cell, {shares.idxmax()} holds most, "
            f"{number(shares.max())}%; the date's terms and the residual hold {number(date)}%"
            + (f" (means of {blocks} fits)." if blocks > 1 else ".")
        )
    if len(zero := fits[fits["variance"] == 0]):
        listed = listing(dict.fromkeys(zero["term"]), most=12)
        sentences.append(f"Estimated at zero in at least one fit: {listed}. That means too small to see, not absent.")
    if len(lost := fits[fits["lost"] != ""]):
        sentences.append(f"The design cannot separate {lost['lost'].iloc[0]} for {names(lost)}; they get no number.")
    if len(part := fits[fits["rows"] < fits["cells"]]):
        sentences.append(f"Only part of the cells were fitted for {names(part)}; the table gives the number of rows.")
    return sentences + unconverged(fits)


def unconverged(fits: pd.DataFrame) -> list[str]:
    failed = fits[~fits["converged"].astype(bool)]
    return [f"The fit did not converge for {names(failed)}, so do not rely on it."] if len(failed) else []


def binomial(checks: pd.DataFrame) -> list[str]:
    if checks.empty:
        return ["The binomial check needs right/wrong scores that change with the date, and this run has none."]
    row = next(checks.loc[[(checks["linear"] - checks["binomial"]).abs().idxmax()]].itertuples())
    where = "Where they differ most, for" if len(checks) > 1 else "For"
    return [
        f"{where} {name(row)}, the date's shift is {row.linear:.2f} points by the linear model and {row.binomial:.2f} "
        f"by the binomial one, both fitted to {count(row.rows, 'cell')}.",
        *unconverged(checks),
    ]


def cross_check(check: CrossCheck | None) -> list[str]:
    if check is None:
        return ["The first block of this run has nothing that this formula can fit."]
    first, both = next(check.subset.itertuples()), check.variances.dropna()
    text = f"MixedLM was fitted to {check.response} in {count(len(check.subset), 'cell')} of {name(first)}."
    if len(both):
        gap = (both["mixedlm"] - both["datedrift"]).abs().max() / both["datedrift"].sum()
        share = np.ceil(1e4 * gap) / 100
        text += f" No component differs from datedrift's by more than {share:.2f}% of the total variance."
    return [text] + ["MixedLM did not converge, so do not rely on its figures."] * (not check.converged)


def _phrase(factor: str) -> str:
    return "a repeated run" if factor == "repeat" else f"the {factor_name(factor)}"


def _span(sizes: pd.Series) -> str:
    return " to ".join(dict.fromkeys([number(sizes.min()), number(sizes.max())]))


def on_scores(effects: pd.DataFrame) -> pd.DataFrame:
    """The effects that have a figure on the benchmark's own score."""
    return effects[effects["response"].isin(["score", "bleu"]) & effects["sd"].notna()]


def _block(rows: pd.DataFrame) -> str:
    first, *others = rows.itertuples()
    what, factor = _SCORES[first.response], _phrase(first.factor)
    if pd.isna(first.high):
        opening = f"{factor} did not move {what} on any of {count(first.items, 'item')}"
    else:
        opening = (
            f"{factor} moves {what} by {number(first.sd)} points (standard deviation on {count(first.items, 'item')}; "
            f"95% interval {number(first.low)} to {number(first.high)})"
        )
    parts = [f"{_phrase(row.factor)} moves it by {number(row.sd)} points" for row in others[:1]]
    parts += [f"{_phrase(row.factor)} by {number(row.sd)}" for row in others[1:]]
    error = number(first.item_error)
    parts.append(f"the choice of items by {error}" if others else f"the choice of items moves it by {error} points")
    # Notebook 03 holds the other factors at one level, so its figure for the date differs.
    scope = ", over all its settings" if others else ""
    return f"For {name(first)}{scope}, {opening}; {listing(parts, most=len(parts))}."
