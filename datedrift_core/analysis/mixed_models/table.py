"""Variance components of any table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from datedrift_core.analysis.mixed_models.fit import fit
from datedrift_core.analysis.mixed_models.layout import RESIDUAL, Floats, Layout
from datedrift_core.analysis.mixed_models.terms import choose_terms
from datedrift_core.errors import InputError, suggest

#: With this many levels or fewer, a standard deviation's interval spans a factor of four or more.
FEW_LEVELS = 6


@dataclass(frozen=True)
class Decomposition:
    #: A row for each term: `term`, `levels`, `variance` with its 95% interval `low` to `high`, `sd`, `share` of the
    #: total, and `unclipped`, which is the one to add up: in a balanced design it is unbiased and may be negative.
    table: pd.DataFrame
    rows: int
    method: str
    converged: bool
    confounded: list[str]  # terms that the design cannot separate; they are not in the table
    notes: list[str]

    @property
    def components(self) -> dict[str, float]:
        return dict(zip(self.table["term"], map(float, self.table["variance"]), strict=True))


def decompose(
    table: pd.DataFrame, response: str, random: Sequence[str], interactions: Sequence[Sequence[str]] | None = None
) -> Decomposition:
    """REML variance components of `response ~ 1 + (1|a) + (1|b) + (1|a:b) + …`, with 95% intervals.

    `random` names the factors. `interactions` defaults to every pair of them. Nesting is read from the data. A term
    that the design cannot separate gets a note and no number.
    """
    random = [random] if isinstance(random, str) else list(random)
    _check_names(table, response, random)
    extra = list(combinations(random, 2) if interactions is None else interactions)
    if unknown := [name for term in extra for name in term if name not in random]:
        raise InputError(f'The interactions name "{unknown[0]}", which is not a random factor. Add it to `random`.')
    values = _numbers(table[response])
    codes = {name: pd.factorize(table[name])[0] for name in random}
    present = ~np.isnan(values) & np.all([column >= 0 for column in codes.values()], axis=0)
    notes = []
    if not present.all():
        notes.append(f"{(~present).sum():,} of {len(values):,} rows lack {response} or a factor and are left out.")
        values, codes = values[present], {name: column[present] for name, column in codes.items()}
    if len(values) < 3:
        raise InputError(f'{len(values)} rows have "{response}" and every factor. A variance needs at least 3.')
    constant = [name for name in random if np.ptp(codes[name]) == 0]
    if constant == random:
        raise InputError(f'"{random[0]}" has one level. Name a factor that varies.')
    notes += [f"{name} has one level, so it has no variance to estimate." for name in constant]
    layout = Layout({name: column for name, column in codes.items() if name not in constant})
    model = choose_terms(layout, [term for term in [*zip(random), *extra] if not set(term) & set(constant)])
    if len(model.terms) == 1:
        raise InputError(f"{model.notes[0]} Name a factor whose levels repeat.")
    result = fit(layout, list(model.terms.values()), values)
    total = result.variances.sum()
    frame = pd.DataFrame({
        "term": list(model.terms), "levels": [layout.groups(term) for term in model.terms.values()],
        "variance": result.variances, "low": result.bounds[:, 0], "high": result.bounds[:, 1],
        "sd": np.sqrt(result.variances), "share": result.variances / (total or np.nan), "unclipped": result.unclipped,
    })  # fmt: skip
    frame = frame[~frame["term"].isin(model.confounded)].reset_index(drop=True)
    notes += model.notes + _cautions(frame, response, result.converged)
    if (most := layout.sizes(frozenset(layout.factors)).max()) > 1:
        notes.append(
            f"Up to {most:,.0f} rows have the same {', '.join(layout.factors)}, and count as replicates. If they "
            "differ in something else, such as the model or the task, name that column too or keep one of its levels."
        )
    if layout.degrees(model.terms.values())[layout.residual] <= 0 and not model.confounded:
        notes.append("The terms leave the residual few or no degrees of freedom, so its size rests on the model.")
    return Decomposition(frame, layout.rows, result.method, result.converged, model.confounded, notes)


def _check_names(table: pd.DataFrame, response: str, random: list[str]) -> None:
    if not random:
        raise InputError("No random factor is named. Name at least one column, such as the item.")
    for name in (response, *random):
        if name not in table.columns:
            raise InputError(f'There is no column "{name}". {suggest(str(name), map(str, table.columns))}')
        if [response, *random].count(name) > 1:
            raise InputError(f'"{name}" is named twice. Give each column once, as the response or as a factor.')
        if list(table.columns).count(name) > 1:
            raise InputError(f'Two columns are called "{name}". Rename one.')
    if RESIDUAL in random:
        raise InputError(f'A factor cannot be called "{RESIDUAL}", which is the name of the last term. Rename it.')


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind in "mMc":
        raise InputError(f'"{column.name}" holds {column.dtype} values. The response must be real numbers.')
    plain = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    wrong = ~np.isfinite(values) & column.notna().to_numpy()
    if wrong.any():
        first = int(wrong.argmax())
        label = column.index[first]
        place = label if column.index.name == "place" else f"{column.index.name or 'index'} {label}"
        raise InputError(
            f'{place}: {column.name} is "{column.iloc[first]}", which is not a finite number. '
            "Correct it, or leave it empty to skip the row."
        )
    return np.asarray(values)


def _cautions(frame: pd.DataFrame, response: str, converged: bool) -> list[str]:
    notes = [] if converged else ["The fit did not converge, so do not rely on these figures. Try fewer terms."]
    zero = frame[frame["variance"] == 0]
    if still := list(zero.loc[zero["high"].isna(), "term"]):
        notes.append(f"{response} does not vary at all with {', '.join(still)}: zero, with no basis for an interval.")
    if bounded := list(zero.loc[zero["high"].notna(), "term"]):
        notes.append(f"Estimated at zero: {', '.join(bounded)}. That means too small to see here, not absent.")
    few = frame[(frame["levels"] <= FEW_LEVELS) & (frame["term"] != RESIDUAL)]
    if len(few):
        listed = ", ".join(f"{term} ({levels})" for term, levels in zip(few["term"], few["levels"], strict=True))
        notes.append(f"Few levels: {listed}. Their variances are rough, so go by the intervals.")
    return notes
