import pytest

from datedrift_core.errors import InputError
from datedrift_core.report.site import replacing


def write_report(out, *pages, error=None):
    with replacing(out) as site:
        for name in ("static/charts.js", "static/vega.js", *(f"{page}/{page}.ipynb" for page in pages)):
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).touch()
        for page in ("index", *pages):
            (site / f"{page}.html").write_text("Made with datedrift 1.")
        if error:
            raise error


def listed(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_last_report_goes_and_other_files_stay(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "about.html").write_text("Mine.")
    write_report(tmp_path, "old")
    write_report(tmp_path, "new")
    assert listed(tmp_path) == [".git", "about.html", "index.html", "new", "new.html", "static"]


@pytest.mark.parametrize("name", ["index.html", "static/logo.png", "page/notes.txt"])
def test_a_file_that_no_report_wrote_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("Mine.")
    with pytest.raises(InputError, match="is not from a report"):
        write_report(tmp_path, "page")
    assert ((tmp_path / name).read_text(), len(listed(tmp_path))) == ("Mine.", 1)


def test_an_interrupted_report_changes_nothing(tmp_path):
    write_report(tmp_path / "there", "old")
    for out in ("there", "new"):
        with pytest.raises(KeyboardInterrupt):
            write_report(tmp_path / out, "page", error=KeyboardInterrupt)
    assert (listed(tmp_path), listed(tmp_path / "there")) == (["there"], ["index.html", "old", "old.html", "static"])


def test_a_place_that_cannot_be_written_names_the_remedy(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Give --out"):
        write_report(tmp_path / "file" / "report")
