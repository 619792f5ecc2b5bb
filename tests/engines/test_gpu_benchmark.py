import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
# Our other dependencies, which an environment of torch and transformers alone lacks.
ABSENT = "accelerate altair pandas psutil pyarrow ray sacrebleu scipy sklearn statsmodels vllm"


def test_the_gpu_benchmark_runs_on_torch_and_transformers_alone(tmp_path):
    hidden = f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))"
    no_vllm = "import datedrift_core.engines.devices as devices; devices.vllm_build = lambda: None"
    code = f"{hidden}; {no_vllm}; runpy.run_path({str(BENCHMARK)!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, "--device", "cpu", "--tiny"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (done.stdout.count("  ok\n"), done.stdout.count(" shots ")) == (8, 12)
