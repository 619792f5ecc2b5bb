"""The release's notebooks run unchanged. One process and a small run keep that cheap."""

import json
import os
import subprocess
import sys
from pathlib import Path

from report_runs import uneven_cells

from datedrift_core.store import write_run

NOTEBOOKS = Path(__file__).parent / "notebooks"
SCRIPT = """
import json, pathlib, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
shell = InteractiveShell.instance()
shell.display_formatter.active_types = shell.display_formatter.format_types
shell.extension_manager.load_extension("datedrift_core.report.outputs")
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.ipynb")):
    shell.reset()
    marks = []
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            with capture_output() as captured:
                result = shell.run_cell("".join(cell["source"]))
            assert result.success and "Traceback" not in captured.stdout, (path.name, captured.stdout)
            marks += [one.metadata.get("datedrift", {}) for one in captured.outputs]
            if "parameters" in cell["metadata"].get("tags", ()):
                given = json.loads(sys.argv[2])
                shell.push({name: given[name] for name in given if name in shell.user_ns})
    print(path.name[:2], sum("table" in mark for mark in marks), sum("finding" in mark for mark in marks))
"""


def test_they_run_unchanged_and_show_their_tables_and_answers(study, tmp_path):
    run = write_run(tmp_path / "run", uneven_cells(days=12), name="simulated")
    parameters = {"runs": [str(run)], "study": study, "out": str(tmp_path / "swept")}
    command = [sys.executable, "-c", SCRIPT, NOTEBOOKS, json.dumps(parameters)]
    env = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    shown = {
        number: (int(tables), int(answers)) for number, tables, answers in map(str.split, done.stdout.splitlines())
    }
    assert list(shown) == [f"0{number}" for number in range(9)]
    assert all(shown[number][0] for number in ("00", "01", "02", "03", "04", "05", "06"))
    assert all(shown[number][1] for number in ("01", "03", "04", "05", "06", "07"))
