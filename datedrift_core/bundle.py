"""Where the notebooks, study files and example run that ship with the package are."""

from os import PathLike
from pathlib import Path


def bundled(folder: str) -> Path:
    """`notebooks` or `params`: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    packed = package / "bundled" / folder
    return packed if packed.is_dir() else package.parent / folder


def locate(path: str | PathLike[str]) -> Path:
    """A run's folder. A relative path that is not here is looked for one folder up, then among the bundled runs.

    One folder up is the project's, for a notebook that JupyterLab runs in `notebooks/`.
    """
    given = Path(path).expanduser()
    homes = (Path(), Path(".."), *([bundled("notebooks").parent] if given.parts[:2] == ("outputs", "example") else []))
    return next((home / given for home in homes if (home / given).exists()), given)
