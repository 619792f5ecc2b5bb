import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
import yaml

from datedrift_core import date_effect, load_run, load_study

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "outputs" / "example"
BIN = Path(sys.executable).parent


def run(*command, cwd, **options):
    return subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True, **options)


def test_run_sweeps_and_publishes_without_activation(study, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump({**study, "factors": {"wording": 2}}))
    done = run(BIN / "datedrift", "run", "study.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "48/48" in done.stderr
    lines = done.stdout.splitlines()
    assert lines[-1] == "Report: outputs/tiny/report/index.html"
    assert len(lines) <= 12
    assert " ".join(date_effect(load_run(tmp_path / "outputs" / "tiny")).text.split()) in " ".join(lines)
    assert load_run(tmp_path / "outputs" / "tiny").finished


@pytest.mark.parametrize("extra", [{}, {"factros": {"order": 2}}], ids=["valid", "misspelt"])
def test_papermill_takes_a_study_file_as_it_stands(study, tmp_path, extra):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump({**study, **extra}).replace("'2024-01-05'", "20240105"))
    done = run(BIN / "papermill", ROOT / "notebooks" / "02_sweep.ipynb", "out.ipynb", "-f", "study.yaml", cwd=tmp_path)
    if extra:
        assert done.returncode
        assert 'Did you mean "factors"' in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        assert list(load_run(tmp_path / "outputs" / "tiny").cells["date"].unique()) == study["dates"]


def test_the_example_is_its_studies_finished_small_and_without_benchmark_text():
    files = sorted(EXAMPLE.glob("*.yaml"))
    assert {file.stem for file in files} == {path.parent.name for path in EXAMPLE.glob("*/manifest.json")}
    for file in files:
        part = load_run(file.with_suffix(""))
        (stored,) = part.studies
        # Two files spell out as `system` the date line that their stored wordings imply.
        assert stored | {"system": None} == load_study(file).as_written() | {"system": None}
        assert (part.finished, part.superseded) == (True, 0), file.name
        assert part.items.query("task != 'starter'")[["question", "options"]].isna().all(axis=None)
    assert sum(path.stat().st_size for path in EXAMPLE.glob("*/p*/*.parquet")) < 7_000_000
    years = load_run(EXAMPLE).overview.query("days == 366")
    assert years["items"].tolist() == [100, 100, 100]


def test_every_analysis_notebook_opens_on_the_example_without_a_model_or_a_network():
    """In one process, from the notebooks' folder as in JupyterLab, with each notebook's own default parameters."""
    script = """
import json, pathlib, sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
sys.addaudithook(lambda event, given: event == "socket.connect" and sys.exit(f"connects to {given[1]}"))
for path in sorted(pathlib.Path().glob("0[!29]_*.ipynb")):
    shell.reset()
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            assert shell.run_cell("".join(cell["source"])).success, path.name
    print("finished", path.stem, *shell.user_ns["runs"], file=sys.stderr)
assert not {"torch", "transformers", "vllm"} & set(sys.modules)
"""
    done = run(sys.executable, "-c", script, cwd=ROOT / "notebooks")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    assert "Traceback" not in done.stdout
    assert re.findall(r"finished (\d\d)\w+ outputs/example", done.stderr) == [
        "00",
        "01",
        "03",
        "04",
        "05",
        "06",
        "07",
        "08",
    ]


def test_copying_the_notebooks_keeps_the_users_changes(cli, tmp_path):
    (tmp_path / "00_start_here.ipynb").write_text("mine")
    code, copied, said = cli("notebooks", tmp_path)
    assert (code, len(copied.splitlines())) == (0, len(list(ROOT.glob("notebooks/*.ipynb"))) - 1)
    assert "00_start_here.ipynb exists" in said
    assert (tmp_path / "00_start_here.ipynb").read_text() == "mine"


def test_an_unwritable_folder_exits_2_and_names_the_remedy(study, cli, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    code, _, error = cli("run", tmp_path / "study.yaml", "--out", tmp_path / "study.yaml" / "run")
    assert (code, "Errno" in error) == (2, False)
    assert re.search(r"study.yaml/run: .*--out", error)


def test_version(cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert (
        capsys.readouterr().out
        == f"datedrift {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )


def test_help_imports_no_large_library():
    done = run(sys.executable, "-X", "importtime", "-m", "datedrift_core", "--help", cwd=ROOT)
    assert "sweep" in done.stdout
    assert not re.search(r"\b(pandas|torch|numpy)\b", done.stderr)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_have_parameters_and_no_outputs(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell.metadata.get("tags", ()) for cell in cells) == 1


@pytest.mark.slow
def test_the_wheel_runs_the_quickstart_from_another_folder(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path, check=True)
    run(*pip, "install", "--no-deps", "--target", "site", *tmp_path.glob("*.whl"), cwd=tmp_path, check=True)
    installed = [shutil.which("env"), f"PYTHONPATH={tmp_path / 'site'}", sys.executable]
    where = run(*installed, "-c", "from datedrift_core.bundle import bundled; print(bundled('params'))", cwd=tmp_path)
    assert where.stdout.startswith(str(tmp_path / "site"))
    smaller = [
        "--set",
        "tasks.0.limit=12",
        "--set",
        "dates.sample=3",
        "--set",
        "models=[HuggingFaceTB/SmolLM2-135M-Instruct]",
    ]
    done = run(*installed, "-m", "datedrift_core", "run", "quickstart", *smaller, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "outputs" / "quickstart" / "report" / "index.html").is_file()
    run(*installed, "-m", "datedrift_core", "notebooks", cwd=tmp_path, check=True)
    done = run(*installed, "-m", "papermill", "notebooks/00_start_here.ipynb", "tour.ipynb", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "(standard deviation;" in (tmp_path / "tour.ipynb").read_text()
