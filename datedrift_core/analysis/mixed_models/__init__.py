"""Variance components of any table, and each factor's effect on a run's scores. docs/statistics.md has the methods."""

from datedrift_core.analysis.mixed_models.table import Decomposition, decompose

__all__ = ["Decomposition", "decompose"]
