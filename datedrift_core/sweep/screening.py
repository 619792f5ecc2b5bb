"""Which cells of an item × day grid to measure, and which to infer. Arrays alone, so a full grid can replay it.

docs/screening.md explains the method. Every choice follows from the seed and from the cells that were asked for, so a
resumed run asks for the same cells again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datedrift_core.columns import FACTORS
from datedrift_core.keys import key

PILOT_DAYS = 6
FEWEST_DAYS = 2 * PILOT_DAYS  # with fewer, little is saved
AUDIT = 0.03
REACH = 3.0  # the net on an ordinary day, in an item's standard deviations from a tie
WIDENING = 1.25
_PRIOR_DAYS = 5  # an item's variance starts as that of all items, with the weight of so many days
_LONGEST_ROUND = 32

UNKNOWN, NO_ANSWER = -1, -2
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """What is known of each item (a row) on each day (a column, in order of time)."""

    answers: NDArray[np.int8]  # the chosen option's number; NO_ANSWER where the cell failed
    margins: NDArray[np.float32]  # its log-probability less the runner-up's

    @classmethod
    def empty(cls, items: int, days: int) -> "Grid":
        return cls(np.full((items, days), UNKNOWN, np.int8), np.full((items, days), np.nan, np.float32))

    @property
    def known(self) -> Mask:
        return np.asarray(self.answers != UNKNOWN)

    def copy_from(self, other: "Grid", cells: Mask) -> None:
        self.answers[cells], self.margins[cells] = other.answers[cells], other.margins[cells]

    def usual(self) -> NDArray[np.int8]:
        """An answer that each item gave. An item with inferred cells gave no other."""
        return np.asarray(self.answers.max(axis=1))

    def unsteady(self) -> Mask:
        return np.asarray((self.known & (self.answers != self.usual()[:, None])).any(axis=1))


class Step(NamedTuple):
    cells: Mask
    inclusion: float  # missing on a pilot day, where no outcome has a say
    measure: bool = True  # or else: infer


def seed_of(cell: Mapping[str, object]) -> list[str]:
    """From the columns of any of a series' cells. Series get audits of their own, so that they can be pooled."""
    return [str(cell[name]) for name in ("model", "task", *FACTORS)]


def screen(
    grid: Grid, items: Sequence[str], days: Sequence[str], seed: object, spare: Mask | None = None
) -> Iterator[Step]:
    """The steps of a screened sweep. Put each step's results into `grid` before taking the next.

    `grid` may start with cells that were chosen without regard to their outcome. `spare` marks those that an earlier
    screening chose: they cost nothing, but are looked at last, or they would change the choices that led to them.
    """
    order = np.array(sorted(range(len(days)), key=lambda day: key("screen", days[day])))
    item_keys = np.array([key(item) for item in items], np.uint64)
    seen = _pilot(grid.known.sum(axis=0), np.argsort(order))
    yield Step(~grid.known & seen, np.nan)
    reach = REACH
    while not seen.all():
        fresh = order[~seen[order]][: min(seen.sum(), _LONGEST_ROUND)]
        seen[fresh] = True
        yield from _fill_net(grid, seen, reach)
        audit, expected = np.zeros_like(grid.known), grid.usual()
        audit[:, fresh] = _uniform(item_keys, [key(seed, days[day]) for day in fresh]) < AUDIT
        audit &= ~grid.known
        yield Step(audit, AUDIT)
        if (audit & (grid.answers != expected[:, None])).any():
            reach *= WIDENING
        yield from _fill_net(grid, seen, reach)
        if seen.all() and spare is not None:
            yield Step(spare & ~grid.known, 1.0)
            yield from _fill_net(grid, seen, reach)
        # Last, so that a day with inferred cells is a day whose audit has been acted on.
        yield Step(~grid.known & np.isin(np.arange(len(days)), fresh), AUDIT, measure=False)


def replay(full: Grid, items: Sequence[str], days: Sequence[str], seed: object) -> tuple[Grid, NDArray[np.float64]]:
    """What screening would have measured of a full grid, and each cell's inclusion probability."""
    grid, inclusion = Grid.empty(len(items), len(days)), np.full(full.answers.shape, np.nan)
    for step in screen(grid, items, days, seed):
        inclusion[step.cells] = step.inclusion
        if step.measure:
            grid.copy_from(full, step.cells)
    return grid, inclusion


def _pilot(known: NDArray[np.intp], rank: NDArray[np.intp]) -> Mask:
    """From each stretch of the range, the day with most cells known, or else a random one.

    Evenly spaced days would share their day of the month, and with it most of their tokens.
    """
    pilot = np.zeros(len(rank), bool)
    for stretch in np.array_split(np.arange(len(rank)), min(PILOT_DAYS, len(rank))):
        pilot[min(stretch, key=lambda day: (-known[day], rank[day]))] = True
    return pilot


def _fill_net(grid: Grid, days: Mask, reach: float) -> Iterator[Step]:
    """Measure what is in the net on these days. That moves the net, so go on until nothing in it is unknown."""
    while True:
        distance, movement = _distances(grid)
        cells = (distance[:, None] <= reach * np.maximum(movement, 1)) & days & ~grid.known
        if not cells.any():
            return
        yield Step(cells, 1.0)


def _distances(grid: Grid) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each item's distance from a tie, and the root mean square of each day's moves, in the items' deviations.

    An item that gave two answers, or whose margin is not known on two days, is at no distance.
    """
    (items, days), (item, day) = grid.margins.shape, np.nonzero(np.isfinite(grid.margins))
    lead = grid.margins[item, day] * np.where(grid.answers[item, day] == grid.usual()[item], 1.0, -1.0)
    counts = np.bincount(item, minlength=items)
    if counts.max() < 2:
        return np.zeros(items), np.zeros(days)
    means = np.bincount(item, lead, items) / np.maximum(counts, 1)
    moves, freedom = lead - means[item], np.maximum(counts - 1, 0)
    squares = np.bincount(item, moves**2, items)
    pooled = max(float(np.mean(squares[counts > 1] / freedom[counts > 1])), 1e-12)
    deviations = np.sqrt((squares + _PRIOR_DAYS * pooled) / (freedom + _PRIOR_DAYS))
    # The mean is itself an estimate, which a new day misses by a little more than one deviation.
    distance = means / (deviations * np.sqrt(1 + 1 / np.maximum(counts, 1)))
    movement = np.bincount(day, (moves / deviations[item]) ** 2, days) / np.maximum(np.bincount(day, minlength=days), 1)
    return np.where(grid.unsteady() | (counts < 2), 0.0, distance), np.sqrt(movement)


def _uniform(items: NDArray[np.uint64], days: Sequence[int]) -> NDArray[np.float64]:
    """A draw for each cell that stays the same when items or days are added (SplitMix64's mixing of their keys)."""
    bits = items[:, None] ^ np.array(days, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits / 2.0**64)
