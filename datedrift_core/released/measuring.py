"""The released way in which the sweep notebook read its parameters."""

from collections.abc import Collection, Mapping
from typing import Any

from datedrift_core.study import Study, load_study

_NOT_KEYS = ("out", "run", "PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")


def study_from_parameters(namespace: Mapping[str, Any], before: Collection[str]) -> Study:
    """The parameter `study`, under the keys of a study file that Papermill made variables of."""
    new = (name for name in namespace if name not in (*before, *_NOT_KEYS) and not name.startswith("_"))
    given = {name: namespace[name] for name in new if namespace[name] is not None}
    source = given.pop("study", None if given.keys() - {"data_dir"} else "quickstart")
    return load_study({**(load_study(source).as_given() if source else {}), **given})
