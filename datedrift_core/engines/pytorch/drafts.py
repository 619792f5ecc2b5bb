"""Use one day's answer as the draft of another's.

The date leaves most answers as they were. One pass checks all of a draft's tokens, where writing them takes a step
each. The answer keeps the draft only as far as the model chooses the same tokens, so a wrong draft costs time alone.
"""

from collections.abc import Sequence

from datedrift_core.engines.pytorch.sampling import Row
from datedrift_core.engines.pytorch.tree import shared_length


class Drafts:
    """What was last answered in each series of requests."""

    def __init__(self) -> None:
        self._answers: dict[int, Sequence[int]] = {}
        self._drafts: dict[int, Sequence[int]] = {}

    def remember(self, series: int, answer: Sequence[int]) -> None:
        """A draft ends where the last two answers part, so that little is wasted on those that change every day."""
        before = self._answers.get(series, answer)
        self._answers[series] = answer
        self._drafts[series] = answer[: shared_length(before, answer)]

    def hand_out(self, rows: Sequence[Row], longest: int) -> list[Row]:
        """The rows to answer now, with their drafts. The first of a new series goes ahead, and the others wait."""
        ready = []
        started = set()
        for row in rows:
            if row.series in started:
                continue
            ready.append(row)
            if row.series is None or row.written:
                continue
            if row.series in self._drafts:
                row.draft = self._drafts[row.series][:longest]
            else:
                started.add(row.series)
        return ready
