"""The fixtures are the real harness's logs of a tiny random model; see tests/lm_eval_logs.py."""

import gzip
import json
import shutil

import numpy as np
import pytest
from lm_eval_logs import FIXTURES, make_logs
from sacrebleu import corpus_bleu
from scipy.special import softmax

from datedrift_core.analysis.scores import unit_scores
from datedrift_core.analysis.selection import date_series
from datedrift_core.auditing import audit, fails_gate
from datedrift_core.errors import InputError
from datedrift_core.store import load_run
from datedrift_core.store.importers import Choices, import_logs
from datedrift_core.store.importers.lm_eval_samples import Scored, option_results


@pytest.fixture
def copy(tmp_path):
    """A later run of the harness: the fixtures with some text replaced."""

    def make(name, *replacements):
        folder = shutil.copytree(FIXTURES, tmp_path / name)
        for path in folder.iterdir():
            text = path.read_text().replace('"git_hash": null', f'"git_hash": "{name}"')
            for old, new in replacements:
                text = text.replace(old, new)
            path.write_text(text)
        return folder

    return make


@pytest.fixture
def imported(tmp_path):
    return lambda *paths, **choices: import_logs(paths, tmp_path / "run", Choices(**choices))


def samples(folder, task):
    return next(folder.glob(f"samples_{task}_*"))


def rewrite(path, change):
    rows = [change(json.loads(line)) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def noted(run, words):
    return any(words in note for note in run.notes)


def assert_scores_are_the_harnesses(run, folder, keys):
    reported = json.loads(next(folder.rglob("results_*")).read_text())["results"]
    means = run.cells.groupby("task", observed=True)["score"].mean().to_dict()
    assert means == pytest.approx({task: reported[task][key] for task, key in keys.items()})


DEFAULT_KEYS = {"quiz": "acc,none", "cloze": "acc,none", "written": "exact_match,strict"}


def test_a_folder_gives_the_harnesses_scores_and_each_item_once(cli, tmp_path):
    code, out, messages = cli("import", FIXTURES, samples(FIXTURES, "cloze"), "--out", tmp_path / "run")
    run = load_run(out.strip())
    assert code == 0
    assert "--filter chooses lenient" in messages
    assert_scores_are_the_harnesses(run, FIXTURES, DEFAULT_KEYS)
    assert run.cells.groupby("task", observed=True).size().to_dict() == {"cloze": 3, "quiz": 6, "written": 3}
    assert set(run.cells["date"]) == {"2024-03-05"}
    assert not noted(run, "saw")
    item = run.items.set_index("item").loc["sums/0"]
    assert (item["subject"], item["question"], list(item["options"])) == ("sums", "What is 2 + 2?", ["3", "4", "5"])


def test_another_filter_and_metric(imported):
    run = imported(FIXTURES, filters=["lenient"], metrics=["acc_norm"])
    keys = {"quiz": "acc,none", "cloze": "acc_norm,none", "written": "exact_match,lenient"}
    assert_scores_are_the_harnesses(run, FIXTURES, keys)
    assert run.filter(task="cloze").cells[["prediction", "confidence", "log_odds"]].isna().all(axis=None)
    with pytest.raises(InputError, match='Did you mean "lenient"'):
        imported(FIXTURES, filters=["lenent"])


def test_confidence_is_the_softmax_of_the_log_likelihoods(imported):
    run = imported(FIXTURES)
    row = json.loads(samples(FIXTURES, "quiz_sums").read_text().splitlines()[0])
    logged = np.array([float(each[0]) for each in row["filtered_resps"]])
    chances, cell = softmax(logged), run.cells.set_index("item").loc["sums/0"]
    assert (cell["prediction"], cell["answer"]) == ("ABC"[logged.argmax()], "B")
    assert list(cell[["confidence", "log_odds", "letter_mass"]]) == pytest.approx(
        [chances.max(), np.log(chances[1] / (1 - chances[1])), np.exp(logged).sum()]
    )
    assert run.filter(task="cloze").cells["letter_mass"].isna().all()


@pytest.mark.parametrize(
    ("options", "target", "score", "answer"),
    [(["yes", "no"], "no", 1, "B"), (["1", "0"], "0", 1, "B"), (["1", "0"], "0", 0, "A"), (["a", "b"], "1", 0, None),
     (["1", "5", "0"], "0", 0, None), (["a", "b"], "[0, 1]", 1, None)],
)  # fmt: skip
def test_a_target_is_read_only_as_the_logged_score_bears_out(options, target, score, answer):
    results = option_results([Scored(options, [-2.0, -1.0, -3.0][: len(options)], target)], [score])
    assert (results and results[0]["answer"]) == answer


def test_a_group_is_not_pooled_unless_the_harness_pools_it(copy, imported):
    folder = copy("a")
    results = json.loads((path := next(folder.glob("results*"))).read_text())
    results["results"]["quiz"]["acc,none"] = 0.9
    results["results"]["cloze"]["acc,none"] = 0.9
    path.write_text(json.dumps(results))
    run = imported(path)
    assert set(run.cells["task"]) == {"cloze", "quiz_nature", "quiz_sums", "written"}
    assert noted(run, "reports 0.9000")


def test_two_days_make_a_series_and_a_warning(copy, imported, tmp_path):
    run = imported(copy("a"), copy("b", ("05 Mar", "06 Mar"), ('{"pretrained"', '{"tokenizer": "b", "pretrained"')))
    assert "tokenizer" in json.loads(next((tmp_path / "b").glob("results*")).read_text())["config"]["model_args"]
    assert date_series(run.cells).groupby("date", observed=True).size().to_dict() == {
        "2024-03-05": 12,
        "2024-03-06": 12,
    }
    assert noted(run, "saw different dates (tiny: 2024-03-05, 2024-03-06)")


def test_models_that_saw_different_dates(copy, imported):
    run = imported(copy("a"), copy("b", ("05 Mar", "06 Mar"), ('"tiny"', '"small"')))
    assert noted(run, "saw different dates (tiny: 2024-03-05; small: 2024-03-06)")


def test_a_run_that_went_past_midnight(copy, imported):
    path = samples(folder := copy("a"), "written")
    path.write_text(path.read_text().replace("05 Mar", "06 Mar"))
    assert noted(imported(folder), "one run saw 2 dates (2024-03-05, 2024-03-06)")


def test_a_rerun_is_a_repeat_and_a_copy_is_not(copy, imported, tmp_path):
    run = imported(copy("a"), copy("b"), shutil.copytree(tmp_path / "a", tmp_path / "backup"))
    assert run.cells["repeat"].value_counts().to_dict() == {0: 12, 1: 12}
    assert noted(run, "levels of `repeat`")
    assert noted(run, "is a copy of")


@pytest.mark.parametrize(
    ("change", "column", "level", "note"),
    [
        (("Cutting Knowledge", "Be brief. Cutting Knowledge"), "wording", "prompt 2", "more than the date"),
        (('"batch_size": 1', '"batch_size": 8'), "batch_size", 8, "leave out 2024-03-06"),
        (('"model_sha": ""', '"model_sha": "abc"'), "model", "tiny (2)", "model_sha"),
        (("Which one flies?", "Which one swims?"), "task", "quiz (2)", "other questions"),
    ],
)
def test_no_other_change_passes_for_the_date(copy, imported, change, column, level, note):
    run = imported(copy("a"), copy("b", ("05 Mar", "06 Mar"), change))
    assert level in set(run.cells[column])
    assert noted(run, note)
    series = date_series(run.cells[run.cells["task"] != "written"])
    assert series.groupby(["model", "task"], observed=True)["date"].nunique().max() == 1


def test_older_rows_name_neither_filter_nor_metrics(copy, imported):
    def older(row):
        arguments = [list(each.values()) for each in row["arguments"].values()]
        return {name: value for name, value in row.items() if name not in ("filter", "metrics")} | {
            "arguments": arguments
        }

    rewrite(path := samples(copy("a"), "written"), older)
    assert imported(path, filters=["lenient"]).cells["score"].tolist() == [1, 0, 0]


def test_a_renamed_file_without_its_results(imported, tmp_path):
    path = tmp_path / "org__model" / "sums.jsonl"
    path.parent.mkdir()
    path.write_text("\ufeff" + samples(FIXTURES, "written").read_text(), encoding="utf-8", newline="\r\n")
    run = imported(path)
    assert run.cells[["model", "task"]].to_numpy().tolist() == [["org/model", "sums"]] * 3
    assert noted(run, "--model names it")


def test_the_order_of_a_rows_keys_does_not_matter(copy, imported):
    def backwards(row):
        return json.loads(json.dumps(row), object_pairs_hook=lambda pairs: dict(reversed(pairs)))

    rewrite(path := samples(copy("a"), "cloze"), backwards)
    assert imported(path).cells[["date", "answer"]].to_numpy().tolist() == [["2024-03-05", each] for each in "BAC"]


def test_a_first_metric_that_cannot_be_used_is_named(copy, imported):
    rewrite(path := samples(copy("a"), "cloze"), lambda row: row | {"acc": None})
    assert noted(imported(path), 'scored by "acc_norm", since "acc"')


@pytest.mark.parametrize("renamed", [False, True])
def test_samples_rewritten_as_one_array_keep_their_dates(copy, imported, renamed):
    path = samples(folder := copy("a"), "cloze")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    array = folder / "cloze.json" if renamed else path.with_suffix(".json")
    array.write_text(json.dumps(rows, indent=2, sort_keys=True))
    run = imported(array if renamed else folder)
    assert_scores_are_the_harnesses(run, folder, {"cloze": "acc,none"} if renamed else DEFAULT_KEYS)
    assert set(run.cells["date"]) == {"2024-03-05"}


def test_gzipped_samples(copy, imported):
    path = samples(folder := copy("a"), "cloze")
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert_scores_are_the_harnesses(imported(folder), folder, DEFAULT_KEYS)


def test_translations_are_scored_as_a_corpus(copy, imported):
    pair = ["der Hund schläft vor der Tür", "der Hund schläft vor dem Haus"]
    rewrite(path := samples(copy("a"), "written"), lambda row: row | {"metrics": ["bleu"], "bleu": pair})
    score = unit_scores(imported(path).cells, ["task"]).iloc[0]
    assert (score["metric"], score["score"]) == ("BLEU", pytest.approx(corpus_bleu([pair[1]], [[pair[0]]]).score))


def test_a_task_without_a_score_for_each_item_is_named(copy, imported):
    rewrite(samples(folder := copy("a"), "cloze"), lambda row: row | {"metrics": ["perplexity"], "perplexity": 0.0})
    assert noted(imported(folder), "cloze is left out")


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda text: text[:-40], "line 3: this is not a whole"), (lambda text: text * 2, "line 4: document 0 comes"),
     (lambda text: "", "has no samples")],
)  # fmt: skip
def test_damaged_samples_are_refused(copy, cli, tmp_path, damage, message):
    path = samples(copy("a"), "cloze")
    path.write_text(damage(path.read_text()))
    code, _, messages = cli("import", path, "--out", tmp_path / "run")
    assert (code, message in messages, (tmp_path / "run").exists()) == (2, True, False)


def test_totals_alone_are_refused(imported, tmp_path):
    with pytest.raises(InputError, match="--log_samples"):
        imported(shutil.copy(results := next(FIXTURES.glob("results*")), tmp_path / results.name))


def test_the_public_logs(data_dir, imported):
    run = imported(data_dir / "eval_logs")
    assert run.cells.groupby("task", observed=True).size().to_dict() == {"mmlu_0_shot": 1, "math_perturbed_full": 10}
    assert run.cells["date"].isna().all()
    assert (run.cells["score"] == 0).all()
    assert noted(run, "has 10 samples, where")


CLOCK = ("Today Date: 05 Mar 2024\\n<|im_end|>\\n{%", "Today Date: {{ strftime_now('%d %b %Y') }}\\n<|im_end|>\\n{%")
NO_TEMPLATE = ('"chat_template":', '"unused":')


@pytest.mark.parametrize(
    ("changes", "verdict", "failing"),
    [
        ([], "fixed", ["--expect=none"]),
        ([CLOCK], "clock", ["--check", "--strict", "--expect=none"]),
        ([("05 Mar 2024", "25 Dec 2026")], "fixed", ["--expect=2024-03-05", "--expect=none"]),  # the day of the run
        ([("05 Mar 2024", "25 Dec 2026"), NO_TEMPLATE], "clock",
         ["--check", "--strict", "--expect=2024-03-05", "--expect=none"]),
        ([("Today Date: 05 Mar 2024", "")], "none", ["--expect=2024-03-05"]),
        ([("05 Mar 2024", "03/05/2024"), NO_TEMPLATE], "unknown", ["--strict", "--expect=2024-03-05", "--expect=none"]),
    ],
)  # fmt: skip
def test_a_folder_of_logs_as_a_gate(copy, changes, verdict, failing):
    result = audit(copy("a", *changes))
    gates = {"--check": (True, False, None), "--strict": (False, True, None)}
    gates |= {f"--expect={day}": (False, False, day) for day in ("2024-03-05", "none")}
    failed = [flag for flag, (a, b, day) in gates.items() if fails_gate(result, check=a, strict=b, expect=day)]
    assert (result.date, result.model, failed) == (verdict, "tiny", failing)


def test_a_results_file_alone_is_judged_by_its_template(copy, cli):
    for path in (folder := copy("a", CLOCK)).glob("samples*"):
        path.unlink()
    code, out, err = cli("audit", next(folder.glob("results*")), "--check")
    assert (code, "test clock" in out, "fails the check" in err) == (1, True, True)


@pytest.mark.slow
def test_logs_of_the_installed_harness(imported, tmp_path):
    pytest.importorskip("lm_eval")
    logs = make_logs(tmp_path, "29 Feb 2028")
    run = imported(logs)
    assert_scores_are_the_harnesses(run, logs, DEFAULT_KEYS)
    assert (len(run.cells), set(run.cells["date"])) == (12, {"2028-02-29"})
