"""Show a sweep's progress, and say what is going wrong while there is still time to stop."""

import sys
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from datedrift_core.errors import log
from datedrift_core.store.notes import LOW_LETTER_MASS, letter_mass_warning
from datedrift_core.store.parts import FAILED

_CELLS_BEFORE_WARNING = 50


class Tally:
    def __init__(self, total: int = 0, done: int = 0) -> None:
        self.failures: dict[str, str] = {}
        self._warned = False
        self._masses: dict[tuple[str, str], list[float]] = defaultdict(list)
        # Papermill shows nothing that a cell prints, but the kernel's own standard error is the terminal.
        stream = sys.__stderr__ if "ipykernel" in sys.modules and sys.__stderr__ else sys.stderr
        self._bar = tqdm(
            total=total,
            initial=done,
            unit="cell",
            file=stream,
            smoothing=0,  # cells arrive in bursts, so only the mean rate gives a steady time left
            mininterval=1 if stream.isatty() else 10,
            miniters=1,
            disable=done == total,
        )

    def add(self, rows: pa.Table, again: int = 0) -> None:
        """`again` of these cells were counted before, when screening inferred them."""
        failed = rows.select(["model", "task", "item", "output"]).filter(pc.equal(rows["status"], FAILED))
        for row in failed.to_pylist():
            place = f'{row["task"]}, item "{row["item"]}" on {row["model"]}'
            if not self.failures:
                log.warning(f"\nFailed: {place}: {row['output']}. The other items go on.")
            self.failures.setdefault(place, f"{place}: {row['output']}.")
        if (
            not self._warned
            and pc.any(pc.and_(pc.equal(rows["output"], ""), pc.equal(rows["status"], "cut_off"))).as_py()
        ):
            self._warned = True
            log.warning(
                "\nWARNING: a reply used all its tokens and has no text, so it counts as unanswered. A model that "
                "thinks first needs `reasoning_effort: none`, or more `decoding.max_tokens`."
            )
        for row in rows.select(["model", "task", "letter_mass"]).slice(0, _CELLS_BEFORE_WARNING).to_pylist():
            seen = self._masses[row["model"], row["task"]]
            if row["letter_mass"] is not None and len(seen) < _CELLS_BEFORE_WARNING:
                seen.append(row["letter_mass"])
                if len(seen) == _CELLS_BEFORE_WARNING and (mean := sum(seen) / len(seen)) < LOW_LETTER_MASS:
                    log.warning("\nWARNING: " + letter_mass_warning(row["model"], row["task"], mean, " so far"))
        self._bar.update(len(rows) - again)

    def close(self) -> None:
        self._bar.close()
