"""`scoring: text`, against lm-evaluation-harness on the same model and texts."""

import numpy as np
import pytest
from quizzes import write_rows

from datedrift_core import InputError, run_sweep
from datedrift_core.engines import TextRequest, load_engine

ROWS = [
    {"id": "q", "question": "Which is correct?", "options": ["the answer", "a", "the letter of a step"], "answer": "B"},
    {"id": "blank", "question": "The user is in _ with a question.", "options": ["system", "a step"], "answer": "A"},
]
COLUMNS = ["logprob_A", "logprob_B", "logprob_C"]


@pytest.fixture(scope="module")
def harness(tiny_folder):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(str(tiny_folder), device="cpu", dtype="float32")

    def log_probs(day, row):
        before, blank, after = row["question"].partition("_")
        asked, start = ("Write a sentence.", "Sentence:") if blank else (f"Question: {before}", "Answer:")
        chat = [{"role": "system", "content": f"Current date: {day}."}, {"role": "user", "content": asked}]
        prompt = model.apply_chat_template(chat) + start
        pairs = [(f"{prompt} {before}{each}", after) if blank else (prompt, f" {each}") for each in row["options"]]
        found = model.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
        return np.array([value for value, _ in found]), np.array([len(text.strip()) for _, text in pairs])

    return log_probs


@pytest.mark.parametrize("scoring", ["text", "text_norm"])
def test_options_get_the_harness_s_log_probabilities(study, tmp_path, harness, scoring):
    study["tasks"] = [{"source": str(write_rows(tmp_path / "q.jsonl", ROWS)), "scoring": scoring}]
    run = run_sweep({**study, "factors": {"batch_size": [0, 2], "order": 2}}, tmp_path / "run")
    assert len(run.cells) == 12  # no options are shown, so there is one order
    assert run.signatures["answer"].item().startswith("text-probability")
    for cell in run.cells.to_dict("records"):
        row = next(row for row in ROWS if row["id"] == cell["item"])
        values, lengths = harness(cell["date"], row)
        values /= lengths if scoring == "text_norm" else 1
        assert [cell[name] for name in COLUMNS[: len(values)]] == pytest.approx(values, abs=1e-4)
        assert (cell["prediction"], cell["score"]) == ("ABC"[values.argmax()], "ABC"[values.argmax()] == row["answer"])
    assert run.cells["letter_mass"].isna().all()


def test_a_changed_option_is_a_new_cell(study, tmp_path):
    study["tasks"] = [{"source": str(write_rows(tmp_path / "q.jsonl", ROWS)), "scoring": "text"}]
    run_sweep(study, tmp_path / "run")
    write_rows(tmp_path / "q.jsonl", [{**ROWS[0], "options": ["the answer", "a", "other"]}, ROWS[1]])
    assert run_sweep(study, tmp_path / "run").superseded == 3


def test_the_question_is_computed_once_for_its_options(tiny_folder):
    engine, computed = load_engine("torch", str(tiny_folder)), []
    engine.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel()))
    found = dict(engine.likelihood([TextRequest([*range(5, 45), option, 7, 8], 3) for option in range(4)]))
    assert (len(found), sum(computed)) == (4, 39 + 4 * 3)


def test_other_kinds_of_task_are_refused(study, tmp_path):
    source = write_rows(tmp_path / "sums.jsonl", [{"question": "2 + 2?", "answer": "4"}])
    with pytest.raises(InputError, match="`scoring` is for multiple choice"):
        run_sweep({**study, "tasks": [{"source": str(source), "scoring": "text"}]}, tmp_path / "run")
