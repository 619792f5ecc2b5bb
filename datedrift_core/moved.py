"""Where the names that a release offered live now. Importing an old name gives the new thing."""

import pkgutil
import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "datedrift_core."

#: `old.module` to the modules that hold its names now, and `old.module:name` to `new.module:name`.
MOVED = {
    "charts": "",
    "charts.leaderboard": "analysis.leaderboard",
    "charts.mitigations": "analysis.remedies",
    "charts.panels": "analysis.charts.panels",
    "charts.paper": "released.ranks",
    "charts.paper:ranges": "analysis.paper:ranges_chart",
    "charts.patterns": "analysis.patterns",
    "charts.planning": "analysis.leaderboard.planning",
    "charts.provider": "analysis.provider",
    "charts.spread": "analysis.date_effect.charts released.effects",
    "charts.theme": "analysis.charts.theme",
    "charts.variance": "analysis.variance.charts",
    "charts.widgets": "analysis.charts.theme",
    "charts.year": "analysis.date_effect.charts",
    "commands": "",
    "commands.audit": "cli.templates",
    "commands.audit:audit": "auditing:audit",
    "commands.doctor": "cli.sweeps",
    "commands.export": "cli.results",
    "commands.grade": "cli.questions",
    "commands.import_logs": "cli.results",
    "commands.items": "cli.questions",
    "commands.notebooks": "cli.results",
    "commands.pin": "cli.templates",
    "commands.prompts": "cli.sweeps",
    "commands.regrade": "cli.sweeps",
    "commands.report": "cli.results",
    "commands.run": "cli.sweeps",
    "commands.status": "cli.results",
    "commands.study_flags": "cli.sweeps",
    "commands.sweep": "cli.sweeps",
    "commands.variance": "cli.results",
    "commands.watch": "cli.sweeps",
    "engines.http.auditing": "auditing.server",
    "engines.http.replies": "engines.protocol engines.http.engine",
    "engines.pytorch.rows": "engines.pytorch.sampling",
    "engines:settle": "released.engines:settle",
    "prompts.frame": "prompts.composer",
    "prompts.gguf_file": "prompts.sources",
    "prompts.limits": "prompts.template",
    "prompts.messages": "prompts.composer",
    "prompts.pinning": "prompts.rewriting prompts.fix",
    "prompts.spelling": "prompts.statements",
    "report.findings": "analysis.phrases",
    "report.findings.answers": "released.effects analysis.date_effect.answers",
    "report.findings.answers:habit_warnings": "analysis.date_effect.answers:bias_warnings",
    "report.findings.audit": "released.logs",
    "report.findings.controls": "released.effects",
    "report.findings.date_effect": "released.effects analysis.date_effect.result analysis.date_effect.methods",
    "report.findings.leaderboard": "released.ranks",
    "report.findings.leaderboard:gaps": "released.ranks:by_day",
    "report.findings.leaderboard:ranks": "analysis.leaderboard:cautions",
    "report.findings.mitigations": "released.ranks analysis.remedies",
    "report.findings.paper": "released.ranks",
    "report.findings.paper:forecast": "released.ranks:forecast_text",
    "report.findings.paper:ranges": "released.ranks:paper_ranges",
    "report.findings.patterns": "released.ranks",
    "report.findings.planning": "released.ranks",
    "report.findings.provenance": "analysis.date_effect.methods",
    "report.findings.provider": "analysis.provider released.ranks",
    "report.findings.screening": "analysis.screening_text released.effects",
    "report.findings.screening:headline": "released.effects:screening",
    "report.findings.summary": "released.report",
    "report.findings.summary:date_effect": "released.effects:date_answer",
    "report.findings.summary:largest_factor": "released.effects:largest_factor",
    "report.findings.summary:rankings": "released.ranks:rankings",
    "report.findings.summary:remedy": "released.ranks:remedy",
    "report.findings.summary:short_names": "analysis.phrases:short_names",
    "report.findings.variance": "released.effects analysis.variance.result",
    "report.findings.variance:components": "released.effects:component_sentences",
    "report.findings.variance:cross_check": "released.effects:check_sentences",
    "report.findings.variance:headline": "analysis.variance.result:finding",
    "report.findings.variance:shift": "released.effects:shift_sentences",
    "report.folder": "report.site",
    "report.notebook": "released.report",
    "report:Published": "report.publishing:Published",
    "report:publish": "released.report:publish",
    "stats": "",
    "stats.calibration": "analysis.scores",
    "stats.controls": "analysis.variance.controls",
    "stats.daily": "released.effects analysis.selection analysis.scores analysis.date_effect.ranges",
    "stats.date_nulls": "analysis.patterns",
    "stats.flips": "analysis.date_effect.flips",
    "stats.flips:parting_answers": "analysis.date_effect.flips:diverging_answers",
    "stats.jackknife": "analysis.jackknife",
    "stats.joined": "analysis.selection",
    "stats.leaderboard": "released.ranks analysis.leaderboard.ranks",
    "stats.mitigations": "analysis.remedies.options analysis.remedies",
    "stats.panels": "analysis.paired",
    "stats.paper": "released.ranks analysis.paper",
    "stats.patterns": "released.ranks analysis.patterns",
    "stats.planning": "released.ranks analysis.leaderboard.planning",
    "stats.provider": "analysis.provider",
    "stats.scores": "analysis.scores",
    "stats.screening": "analysis.screening",
    "stats.series": "analysis.selection",
    "stats.soundness": "analysis.date_effect.answers",
    "stats.soundness:letter_habits": "analysis.date_effect.answers:letter_bias",
    "stats.spread": "released.effects analysis.date_effect.ranges",
    "stats.variance": "analysis.mixed_models",
    "stats.variance.balanced": "analysis.mixed_models.fit",
    "stats.variance.blocks": "analysis.phrases",
    "stats.variance.blocks:root": "analysis.spread:root",
    "stats.variance.components": "released.effects analysis.variance.components",
    "stats.variance.corpus": "analysis.scores",
    "stats.variance.effects": "released.effects",
    "stats.variance.intervals": "analysis.mixed_models.intervals",
    "stats.variance.layout": "analysis.mixed_models.layout",
    "stats.variance.levels": "analysis.variance.factors",
    "stats.variance.mixedlm": "released.effects",
    "stats.variance.mixedlm:shots_effect": "analysis.variance.controls:shots_effect",
    "stats.variance.moments": "analysis.mixed_models.moments",
    "stats.variance.reml": "",
    "stats.variance.reml:fit_binomial": "analysis.mixed_models.reml:fit_binomial",
    "stats.variance.source": "analysis.mixed_models.source",
    "stats.variance.spread": "analysis.spread",
    "stats.variance.table": "analysis.mixed_models.table",
    "stats.variance.terms": "analysis.mixed_models.terms",
    "store.cells:standing": "store.cells:cell_states",
    "store.importers.date_warnings": "store.importers.combine",
    "store.importers.likelihoods": "store.importers.lm_eval_samples",
    "store.importers.sources": "store.importers",
    "store.table": "store.imported",
    "study.design:deal": "study.design:assign_combinations",
    "study.executor": "study.schema",
    "study.file:study_from_parameters": "released.measuring:study_from_parameters",
    "sweep.cells": "sweep.plan",
    "sweep.hosted": "sweep.grading",
    "sweep.needs": "sweep.estimate",
    "sweep.rows": "sweep.grading",
    "sweep.screen": "sweep.screened_sweep",
    "sweep.screen:screen": "sweep.screened_sweep:sweep_screened",
    "sweep.tally": "sweep.session",
    "tables.files": "tables.read",
    "tasks.cross_references": "tasks.item_rules",
    "tasks.kinds.base": "tasks.item",
    "tasks.kinds.stated": "tasks.kinds.replies",
    "tasks.kinds.thinking": "tasks.kinds.replies",
    "tasks.paths": "tasks.sources",
    "tasks.reading": "",
    "tasks.reading.answers": "tasks.options",
    "tasks.reading.by_kind": "tasks.options tasks.kinds.code tasks.kinds.translation",
    "tasks.reading.cells": "tasks.layout",
    "tasks.reading.from_table": "tasks.from_table",
    "tasks.reading.languages": "tasks.kinds.translation",
    "tasks.reading.layout": "tasks.layout",
    "tasks.reading.number_items": "tasks.kinds.number",
    "tasks.reading.options": "tasks.options",
    "tasks.reading.parallel_text": "tasks.kinds.translation",
    "tasks.time_dependent": "tasks.item_rules",
}
# What was a command's module is now the `Command` of that name.
MOVED |= {
    f"{old}:{part}": f"{MOVED[old]}:{old.removeprefix('commands.')}.{part}"
    for old in MOVED
    for part in ("configure", "run")
    if old.startswith("commands.") and ":" not in old and old != "commands.study_flags"
}


def lookup(module: str, name: str) -> Any:
    """What `module.name` was in a release. A module that lost a name has `__getattr__ = partial(lookup, __name__)`."""
    old = module.removeprefix(_ROOT)
    if not name.startswith("__"):
        if home := MOVED.get(f"{old}:{name}"):
            return pkgutil.resolve_name(_ROOT + home)
        if f"{old}.{name}" in MOVED:
            return import_module(f"{module}.{name}")
        for home in MOVED.get(old, "").split():
            if hasattr(new := import_module(_ROOT + home), name):
                return getattr(new, name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        moved = fullname.startswith(_ROOT) and fullname.removeprefix(_ROOT) in MOVED
        return ModuleSpec(fullname, self, is_package=True) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(lookup, module.__name__)


# Last, so it is asked only for modules that no longer exist.
sys.meta_path.append(_MovedModules())
