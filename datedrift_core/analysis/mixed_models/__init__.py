"""Variance components of any table. docs/statistics.md has the methods."""

from datedrift_core.analysis.mixed_models.table import Decomposition, decompose

__all__ = ["Decomposition", "decompose"]
