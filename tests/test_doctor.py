import json
from dataclasses import replace

import pytest
from quizzes import write_rows

from datedrift_core.engines.pytorch.engine import TorchEngine


def doctor(cli, *flags):
    code, out, _ = cli("doctor", "--engine", "torch", "--device", "cpu", "--json", *flags)
    return code, {row["name"]: row for row in map(json.loads, out.splitlines())}


def test_a_sound_engine_passes_with_no_model_and_no_network(cli, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("the network was used"))
    code, found = doctor(cli)
    assert (code, found["check: torch"]["status"]) == (0, "ok")
    assert found["check: torch"]["score_gap"] < 1e-4
    assert {"torch", "vllm", "http", "ray", "sandbox", "data: starter"} <= set(found)


@pytest.mark.parametrize(("method", "dtype"), [("score", "bfloat16"), ("generate", "float32")])
def test_an_engine_that_loses_the_shared_start_of_its_prompts_fails(cli, monkeypatch, method, dtype):
    sound = getattr(TorchEngine, method)

    def faulty(self, requests, *others):
        return sound(self, [replace(request, tokens=request.tokens[-64:]) for request in requests], *others)

    monkeypatch.setattr(TorchEngine, method, faulty)
    code, out, _ = cli("doctor", "--engine", "torch", "--device", "cpu", "--dtype", dtype)
    assert code == 1
    assert "DISAGREES" in out


def test_it_says_which_benchmarks_a_folder_holds(cli, tmp_path, tiny_folder):
    write_rows(tmp_path / "HumanEval.jsonl", [{"unrelated": 1}])
    (tmp_path / "en-de").mkdir()
    for language in ("en", "de"):
        (tmp_path / "en-de" / f"newstest2017.{language}").write_text(f"One {language}.\nTwo {language}.\n")
    code, found = doctor(cli, "--data-dir", tmp_path, "--model", tiny_folder)
    assert (code, found["data: wmt17_en_de"]["detail"]) == (0, "2 items")
    assert found["data: humaneval"]["status"] == "warning"
    assert "mmlu" in found["data"]["detail"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--data-dir", "/no/such"], "is not a folder"), (["--tensor-parallel", "2"], "cannot honour")],
)
def test_bad_input_is_no_finding(cli, flags, said):
    code, _, error = cli("doctor", "--engine", "torch", *flags)
    assert code == 2
    assert said in error
