"""Which notebooks a report runs, and with which parameters. Only those that the user names are ever run."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from datedrift_core.bundle import bundled
from datedrift_core.errors import InputError, log, suggest
from datedrift_core.report.jupyter import Location, assigned_names

#: The tour, the sweep and the guide to one's own tasks analyse no given run.
_NO_PAGES = ("00_start_here", "02_sweep", "09_your_own")


def choose_notebooks(named: Location | Iterable[Location] | None = None) -> list[Path]:
    """One folder or file joins the bundled notebooks, each in place of its namesake. A list is taken as it is."""
    if named is not None and not isinstance(named, str | PathLike):
        return list(dict.fromkeys(path for one in named for path in _found(Path(one).expanduser())))
    own = [] if named is None else _found(Path(named).expanduser())
    return list({path.name: path for path in (*_found(bundled("notebooks")), *own)}.values())


def share_parameters(notebooks: Iterable[Path], parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each notebook, those of the parameters that it declares."""
    declared = [_declared(notebook) for notebook in notebooks]
    known = sorted({name for names in declared for name in names} - {"runs"})
    for name in parameters.keys() - known:
        hint = suggest(name, known) if known else "Set it in a cell that is tagged `parameters`."
        raise InputError(f'No notebook of this report takes the parameter "{name}". {hint}')
    return [{name: value for name, value in parameters.items() if name in names} for names in declared]


def copy_notebooks(folder: Path) -> Iterator[Path]:
    """Copy the bundled notebooks to where JupyterLab can change them. Nothing is overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
        if (copy := folder / notebook.name).exists():
            log.info(f"{copy} exists, and is left as it is.")
        else:
            yield shutil.copyfile(notebook, copy)


def _found(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if found := [one for one in sorted(path.glob("[!.]*.ipynb")) if one.stem not in _NO_PAGES]:
        return found
    if not path.is_dir():
        raise InputError(
            f"{path}: there is no such notebook or folder. `datedrift notebooks {path}` makes copies to edit."
        )
    raise InputError(f"{path} holds no notebook to publish. To publish 00, 02 or 09, name the file itself.")


def _declared(notebook: Path) -> list[str]:
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        tagged = ["".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{notebook} is not a Jupyter notebook. Save it from JupyterLab, or move it away.") from None
    return [name for source in tagged for name in assigned_names(source)]
