"""Functions and classes that no manual named, and that have only moved or been renamed."""

MOVED = {
    "prompts.pinning:pin": "prompts.fix:pin",
    "report.findings.summary:short_names": "analysis.phrases:short_names",
    "stats.joined": "analysis.selection",
    "stats.variance.balanced": "analysis.mixed_models.balanced",
    "stats.variance.blocks": "analysis.phrases",
    "stats.variance.blocks:root": "analysis.spread:root",
    "stats.variance.corpus": "analysis.scores",
    "stats.variance.intervals": "analysis.mixed_models.intervals",
    "stats.variance.layout": "analysis.mixed_models.layout",
    "stats.variance.moments": "analysis.mixed_models.moments",
    "stats.variance.reml": "",
    "stats.variance.reml:fit_binomial": "analysis.mixed_models.reml:fit_binomial",
    "stats.variance.source": "analysis.mixed_models.source",
    "stats.variance.spread": "analysis.spread",
    "stats.variance.table": "analysis.mixed_models.table",
    "stats.variance.terms": "analysis.mixed_models.terms",
    "sweep.hosted": "sweep.grading",
    "sweep.screen": "sweep.screened_sweep",
    "sweep.screen:screen": "sweep.screened_sweep:sweep_screened",
}
