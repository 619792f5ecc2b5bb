"""How far the date moves a benchmark's score, and on which items."""

from datedrift_core.analysis.date_effect.result import DateEffect, date_effect

__all__ = ["DateEffect", "date_effect"]
