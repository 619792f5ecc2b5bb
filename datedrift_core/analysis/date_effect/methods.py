"""How the daily scores came about: what else may be in their range, and a paragraph for a paper."""

from collections.abc import Sequence

import pandas as pd

from datedrift_core.analysis.date_effect.daily import SERIES
from datedrift_core.analysis.date_effect.text import compared, names, signed_scores
from datedrift_core.analysis.scope import scope
from datedrift_core.columns import SAMPLED_FACTORS

_SAMPLED, _IMPORTED, _WATCHED = "|answer:sampled", "source:imported", "|channel:provider"


def cautions(spread: pd.DataFrame, series: pd.DataFrame, signatures: pd.DataFrame) -> list[str]:
    """One warning for the ranges that hold more than the date, and for scores that had no room to move."""
    rows = compared(spread)
    moved = rows[rows["range"] > 0]
    cases = [
        (
            _signed(rows, signatures, _SAMPLED),
            "The answers of {} were sampled with one seed on all days, so their range may be ordinary sampling "
            "noise that the date sets off. Compare it with the spread over seeds (the factor `seed`).",
        ),
        (
            _signed(moved, signatures, _IMPORTED),
            "The scores of {} were imported, so their range also holds whatever else differed between the "
            "logs, such as sampling noise.",
        ),
        (
            _signed(moved, signatures, _WATCHED),
            "The days of {} are real days at a provider, so their range also holds noise and any change of its "
            "model. Notebook 07 weighs these.",
        ),
        (
            _mixed(moved, series, ["device"]),
            "The scores of {} come from more than one device, so their range may be partly the device's.",
        ),
        (
            rows[rows["best"] == 0],
            "The score of {} is 0 on every day, which says little about a model that can do the task.",
        ),
    ]
    text = " ".join(sentence.format(names(found)) for found, sentence in cases if len(found))
    return [f"Caution: {text[0].lower()}{text[1:]}"] if text else []


def methods(spread: pd.DataFrame, series: pd.DataFrame, signatures: pd.DataFrame) -> list[str]:
    """A paragraph to paste into a paper. It claims no control that the run did not have."""
    rows = compared(spread)
    if rows.empty:
        return []
    what, when, particulars = scope(rows, series)
    watched = _signed(rows, signatures, _WATCHED)
    if len(_signed(rows, signatures, _IMPORTED)):
        text = f"We analysed logged results of {what} with datedrift, comparing the same items on {when}."
    elif len(watched) == len(rows):
        text = (
            f"We evaluated {what} with datedrift, asking on each of {when} as it came, with no date in our prompt, "
            "while the items and our settings stayed fixed."
        )
    else:
        text = (
            f"We evaluated {what} with datedrift, giving the model each of {when} as the current date while the items "
            "and all other settings stayed fixed."
        )
        if len(watched):
            text += f" The exception is {names(watched)}, which we asked on real days, with no date in our prompt."
    text += particulars
    if len(_mixed(rows, series, SAMPLED_FACTORS)):
        text += " Items were asked under different prompt settings, each under the same one on every date."
    if len(_mixed(rows, series, ["device"])):
        text += " The work was spread over more than one device."
    if len(sampled := _signed(rows, signatures, _SAMPLED)):
        text += f" The answers of {names(sampled)} were sampled with one fixed seed."
    text += " We report the mean, the standard deviation (with n − 1) and the range of the daily scores."
    if rows["sd_high"].notna().any():
        text += " Intervals for the standard deviation are 95% χ² intervals with a finite-population correction."
    if (rows["metric"] == "BLEU").any():
        from datedrift_core.tasks.kinds import translation

        metrics = "; ".join(f"{metric} {line}" for metric, line in translation.signatures().items())
        text += f" BLEU and chrF are sacreBLEU's corpus scores for each day ({metrics})."
    return [text]


def _signed(rows: pd.DataFrame, signatures: pd.DataFrame, part: str) -> pd.DataFrame:
    rows = signed_scores(rows, signatures)
    return rows[rows["signature"].astype("str").str.contains(part, regex=False, na=False)]


def _mixed(rows: pd.DataFrame, series: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The rows whose series has several levels of any of these columns."""
    several = (series.groupby(SERIES, observed=True)[list(columns)].nunique() > 1).any(axis=1)
    return rows.merge(several[several].index.to_frame(index=False))
