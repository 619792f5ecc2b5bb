"""Line models up on the items and settings that they share, so that every comparison is paired."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datedrift_core.analysis.joined import crossed_rows
from datedrift_core.analysis.patterns.date_nulls import Floats
from datedrift_core.analysis.scores import unit_scores
from datedrift_core.analysis.selection import at_reference, comparable, date_series, level_ranks, varied
from datedrift_core.analysis.variance.corpus import corpus_values
from datedrift_core.columns import FACTORS, SAMPLED_FACTORS

#: Choices that are arbitrary: a claim about models should hold whichever level was taken.
NUISANCE = ("date", *SAMPLED_FACTORS)
_CORPUS = {"BLEU": "bleu_stats", "chrF": "chrf_stats"}


@dataclass(frozen=True)
class Panel:
    """One task at one number of shots. A unit is an item at one level of each nuisance factor."""

    name: str
    metric: str
    models: list[str]
    units: pd.DataFrame  # `item` and the nuisance factors
    counts: NDArray[np.floating]  # model × unit × statistic: the score, or a corpus metric's sufficient statistics
    notes: tuple[str, ...] = ()

    def totals(self, groups: NDArray[np.integer], size: int) -> tuple[Floats, Floats]:
        """The statistics summed over each group of units (model × group × statistic), and the groups' sizes."""
        sums = [[np.bincount(groups, column, size) for column in model.T] for model in self.counts]
        return np.array(sums).transpose(0, 2, 1), np.bincount(groups, minlength=size).astype(float)

    def points(self, totals: Floats, sizes: Floats | float) -> Floats:
        """Benchmark scores in points from summed statistics."""
        if self.metric not in _CORPUS:
            return 100 * totals[..., 0] / np.maximum(sizes, 1)
        rows = totals.reshape(-1, totals.shape[-1])
        return 100 * corpus_values(rows, self.metric.lower()).reshape(totals.shape[:-1])

    def select(self, keep: NDArray[np.bool_]) -> "Panel":
        if keep.all():
            return self
        return replace(self, units=self.units[keep].reset_index(drop=True), counts=self.counts[:, keep])

    def daily(self) -> "Panel":
        """The units that differ in their date alone, with the same items on every day."""
        dated = self.units[self.units["date"].notna()]
        same = pd.Categorical.from_codes(np.zeros(len(dated), dtype="int8"), [""])
        rows = date_series(dated.assign(model=same, task=same)).index if len(dated) else []
        return self.select(self.units.index.isin(rows))


def shared_panels(cells: pd.DataFrame) -> list[Panel]:
    """A panel for each task and number of shots, and for a translation one each for BLEU and chrF."""
    wanted = ["model", "task", "item", "date", "kind", "score", *_CORPUS.values(), "shots", "date_via", *varied(cells)]
    cells = comparable(cells)[list(dict.fromkeys(wanted))]
    if "placebo" in cells:
        cells = cells[~cells["placebo"].astype(bool)]
    panels, several, models = [], cells["shots"].nunique() > 1, set(cells["model"].unique())
    for (task, shots), block in cells.groupby(["task", "shots"], observed=True):
        name = f"{task} with {shots} shot{'s' * (shots != 1)}" if several else str(task)
        block, notes = _same_settings(block)
        if (block["date_via"] == "none").all():
            block = block.assign(date=pd.Categorical([None] * len(block)))
            notes += ("No prompt that is compared here has a date.",)
        if absent := sorted(map(str, models - set(block["model"].unique()))):
            notes += (f"Not measured here: {', '.join(absent)}.",)
        shared = [panel.select(crossed_rows(panel.units)) for panel in line_up(block, name, notes)]
        panels += [*shared, *_longer(block, name, shared[0].units["date"].nunique(), notes)]
    return panels


def _longer(cells: pd.DataFrame, name: str, days: int, notes: tuple[str, ...]) -> list[Panel]:
    """A further panel for the models that have over twice so many dates, which one briefer model would hide."""
    counts = cells.groupby("model", observed=True)["date"].nunique()
    longer = counts.index[counts > 2 * max(days, 1)]
    if longer.empty:
        return []
    panels = line_up(at_reference(cells[cells["model"].isin(longer)]), name, notes)
    length = panels[0].units["date"].nunique()
    if length <= 2 * max(days, 1):
        return []
    return [replace(panel, name=f"{panel.name} over {length:,} days") for panel in panels]


def line_up(cells: pd.DataFrame, name: str, notes: tuple[str, ...] = ()) -> list[Panel]:
    """One task's cells, cut down to the units that every model has. Cells of one model and unit are averaged."""
    factors = [factor for factor in NUISANCE if factor in cells]
    model, models = pd.factorize(cells["model"], sort=True)
    apart = [factor for factor in factors if not _in_all(model, level_ranks(cells[factor]).to_numpy()).any()]
    key = np.zeros(len(cells), dtype="int64")
    for factor in ("item", *(factor for factor in factors if factor not in apart)):
        codes = level_ranks(cells[factor]).to_numpy() + np.int64(1)
        key = key * (codes.max() + 1) + codes
    unit = pd.factorize(key)[0]
    shared = _in_all(model, unit)
    if not shared.any():
        smallest = int(np.bincount(model).argmin())
        note = f"{models[smallest]} is left out: no item was measured for all models at the same settings."
        return line_up(cells[model != smallest], name, (*notes, note))
    notes += tuple(
        f"The models share no {factor}: each is averaged over its own, so every gap includes the effect of the "
        f"{factor}, and the intervals do not."
        for factor in apart
    )
    if not shared.all():
        notes += (f"Only the {shared.sum():,} of {len(cells):,} cells that all models share are compared.",)
        cells, model, unit = cells[shared], model[shared], pd.factorize(unit[shared])[0]
    size = int(unit.max()) + 1
    first = np.empty(size, dtype="int64")
    first[unit] = np.arange(len(unit))
    units = cells[["item", *factors]].iloc[first].reset_index(drop=True)
    units = units.assign(**{factor: pd.Categorical([None] * size) for factor in apart})
    slot = model * size + unit
    repeats = np.bincount(slot)

    def panel(title: str, metric: str, statistics: Floats) -> Panel:
        counts = np.stack([np.bincount(slot, column) / repeats for column in statistics.T], axis=-1)
        return Panel(title, metric, list(map(str, models)), units, counts.reshape(len(models), size, -1), notes)

    if cells["kind"].iloc[0] == "translation" and cells["bleu_stats"].notna().all():
        return [panel(f"{name} ({metric})", metric, np.stack(cells[column])) for metric, column in _CORPUS.items()]
    metric = unit_scores(cells.drop_duplicates("score").assign(bleu_stats=None), ["task"])["metric"].iloc[0]
    return [panel(name, metric, cells[["score"]].to_numpy(float))]


def _in_all(model: NDArray[np.integer], level: NDArray[np.integer]) -> NDArray[np.bool_]:
    """For each cell, whether every model has its level. A missing level is -1, which takes the last column."""
    seen = np.zeros((int(model.max()) + 1, int(level.max()) + 2), dtype=bool)
    seen[model, level] = True
    return np.asarray(seen.all(axis=0)[level])


def _same_settings(cells: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Hold the deliberate choices, such as `dtype`, at the first level that all models have."""
    notes = []
    for factor in varied(cells):
        if factor in FACTORS and factor not in NUISANCE:
            shared = _in_all(pd.factorize(cells["model"])[0], level_ranks(cells[factor]).to_numpy())
            if shared.any():
                cells = cells[shared]
            else:
                notes.append(f"The models share no level of {factor}, so every gap includes its effect.")
    return at_reference(cells, SAMPLED_FACTORS), tuple(notes)
