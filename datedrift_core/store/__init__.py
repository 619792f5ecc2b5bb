"""The run folder: write it safely, read it back, export it, and import other harnesses' logs."""

from datedrift_core.store.imported import write_run
from datedrift_core.store.load import load_run
from datedrift_core.store.run import Run

__all__ = ["Run", "load_run", "write_run"]
