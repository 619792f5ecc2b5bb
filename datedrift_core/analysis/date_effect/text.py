"""What the comparison with the paper still imports from here."""

from datedrift_core.analysis.date_effect.methods import compared, signed_scores
from datedrift_core.analysis.date_effect.result import NO_DAYS
from datedrift_core.analysis.phrases import FEW, Names

name, names = Names([]).one, Names([]).several
__all__ = ["FEW", "NO_DAYS", "compared", "name", "names", "signed_scores"]
