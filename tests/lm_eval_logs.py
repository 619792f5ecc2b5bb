"""Make logs with the real lm-evaluation-harness, a tiny random model and model-written questions.

`python tests/lm_eval_logs.py` renews the fixtures in tests/fixtures/lm_eval.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from tiny_models import CHATML, save_tiny_model

FIXTURES = Path(__file__).parent / "fixtures" / "lm_eval"
QUESTIONS = {
    "sums": [
        ("What is 2 + 2?", ["3", "4", "5"], 1),
        ("What is 7 - 6?", ["1", "0", "13"], 0),
        ("Today is 3 May 1999. What year is next?", ["1998", "1999", "2000"], 2),
    ],
    "nature": [
        ("Which one flies?", ["a cow", "a small bird", "an eel"], 1),
        ("Which is wet?", ["rain", "dust", "a hot stone"], 0),
        ("Which one is a tree?", ["moss", "a fern", "oak"], 2),
    ],
}
LETTERED = "{{question}}\nA. {{choices[0]}}\nB. {{choices[1]}}\nC. {{choices[2]}}\nAnswer:"


def write_tasks(folder):
    def task(name, subject, **settings):
        data = {"data_files": {"test": str(folder / f"{subject}.jsonl")}}
        common = {"task": name, "dataset_path": "json", "dataset_kwargs": data, "test_split": "test"}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(common | settings))

    choice = {"output_type": "multiple_choice", "doc_to_target": "answer", "metric_list": [{"metric": "acc"}]}
    for subject, rows in QUESTIONS.items():
        lines = [json.dumps(dict(zip(("question", "choices", "answer"), row, strict=True))) for row in rows]
        (folder / f"{subject}.jsonl").write_text("\n".join(lines))
        task(f"quiz_{subject}", subject, doc_to_text=LETTERED, doc_to_choice=list("ABC"), **choice)
    pooled = [{"metric": "acc", "weight_by_size": True}]
    group = {"group": "quiz", "task": [f"quiz_{subject}" for subject in QUESTIONS], "aggregate_metric_list": pooled}
    (folder / "quiz.yaml").write_text(yaml.safe_dump(group))
    choice["metric_list"] = [{"metric": "acc"}, {"metric": "acc_norm"}]
    task("cloze", "nature", doc_to_text="{{question}}", doc_to_choice="choices", **choice)
    first = {"function": "take_first"}
    task(
        "written",
        "sums",
        output_type="generate_until",
        doc_to_text="{{question}}",
        doc_to_target="{{choices[answer]}}",
        generation_kwargs={"until": ["\n"], "max_gen_toks": 4, "do_sample": False},
        metric_list=[{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        # The second filter always says 4, so that the two disagree even on a random model.
        filter_list=[
            {"name": "strict", "filter": [{"function": "regex", "regex_pattern": "#### (\\d+)"}, first]},
            {"name": "lenient", "filter": [{"function": "regex", "regex_pattern": "(none)", "fallback": "4"}, first]},
        ],
    )


def make_logs(folder, day):
    """Run the harness with a template that states `day`, spelled as Llama's does; gives the folder of logs."""
    write_tasks(folder)
    system = f"<|im_start|>system\nCutting Knowledge Date: December 2023\nToday Date: {day}\n<|im_end|>\n"
    save_tiny_model(folder / "tiny", chat_template=system + CHATML)
    command = [sys.executable, "-m", "lm_eval", "--model", "hf", "--model_args", "pretrained=tiny", "--device", "cpu"]
    command += ["--include_path", ".", "--tasks", "quiz,cloze,written", "--apply_chat_template"]
    command += ["--log_samples", "--output_path", "logs"]
    offline = {"HF_HOME": str(folder / "cache"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    subprocess.run(command, cwd=folder, env=os.environ | offline, check=True)
    return folder / "logs"


if __name__ == "__main__":
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for old in FIXTURES.iterdir():
        old.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        for path in make_logs(Path(scratch), "05 Mar 2024").glob("*/*"):
            text = path.read_text().replace(scratch, ".")
            if path.suffix == ".json":
                kept = {key: value for key, value in json.loads(text).items() if key != "pretty_env_info"}
                text = json.dumps(kept) + "\n"
            (FIXTURES / path.name).write_text(text)
