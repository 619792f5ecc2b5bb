"""Where the names that a release offered live now. Importing an old name gives the new thing."""

import pkgutil
import sys
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "datedrift_core."


@cache
def _table() -> dict[str, str]:
    """`old.module` to the modules that hold its names now, and `old.module:name` to `new.module:name`."""
    released = import_module(_ROOT + "released")
    parts = (import_module(f"{released.__name__}.{part.name}") for part in pkgutil.iter_modules(released.__path__))
    return {old: new for part in parts for old, new in part.MOVED.items()}


def lookup(module: str, name: str) -> Any:
    """What `module.name` was in a release. A module that lost a name has `__getattr__ = partial(lookup, __name__)`."""
    old = module.removeprefix(_ROOT)
    if not name.startswith("__"):
        if home := _table().get(f"{old}:{name}"):
            return pkgutil.resolve_name(_ROOT + home)
        if f"{old}.{name}" in _table():
            return import_module(f"{module}.{name}")
        for home in _table().get(old, "").split():
            if hasattr(new := import_module(_ROOT + home), name):
                return getattr(new, name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        moved = fullname.startswith(_ROOT) and fullname.removeprefix(_ROOT) in _table()
        return ModuleSpec(fullname, self, is_package=True) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(lookup, module.__name__)


# Last, so it is asked only for modules that no longer exist.
sys.meta_path.append(_MovedModules())
