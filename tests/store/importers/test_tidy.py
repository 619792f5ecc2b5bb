import gzip
import json

import numpy as np
import pandas as pd
import pytest
from simulate import simulate_cells

from datedrift_core.store import load_run, write_run
from datedrift_core.store.importers import Choices, import_logs
from datedrift_core.tables import batches, limits


@pytest.fixture
def imported(cli, tmp_path):
    def run(text, *flags, name="llama3.1.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        code, _, messages = cli("import", tmp_path / name, "--out", tmp_path / "run", *flags)
        return load_run(tmp_path / "run") if code == 0 else messages

    return run


@pytest.fixture
def in_batches(monkeypatch):
    """Small files are read in several batches, as those of millions of rows are."""
    monkeypatch.setattr(batches, "_LARGE_BYTES", 2000)
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(batches, "_BATCH_BLOCKS", 4)
    monkeypatch.setattr(batches, "_BATCH_ROWS", 100)


@pytest.mark.parametrize("name", ["cells.csv", "large.csv", "cells.parquet", "large.parquet"])
def test_an_export_comes_back_as_it_was(cli, tmp_path, request, name):
    if name.startswith("large"):
        request.getfixturevalue("in_batches")
    cells = simulate_cells(items=4, days=2, wording=["none", "=expert"], shots=[5, 0], date_via=["system", "none"])
    cells["output"] = pd.Series([" = 4\nNA ", "-1/2", "None", "'=quoted'"] * (len(cells) // 4), dtype="str")
    cells["item"] = cells["item"].cat.rename_categories(["007", "NA", "1.50", "-x"])
    cells["bleu_stats"] = [[1, 2, 3]] * len(cells)
    cells = cells.assign(margin=7.25, logprob_A=-0.1, logprob_B=np.resize([-np.inf, -1 / 3, np.nan], len(cells)))
    cells = pd.concat([cells.assign(zone=zone) for zone in ("UTC", "", "+09:00")])
    repeats = cells.head(3).assign(replicate=1, score=0.5)
    original = load_run(write_run(tmp_path / "original", cells, name="original", repeats=repeats, own_factors=["zone"]))
    assert cli("export", tmp_path / "original", "--out", tmp_path / name)[0] == 0
    assert cli("import", tmp_path / name, "--out", tmp_path / "again")[0] == 0
    again = load_run(tmp_path / "again")
    pd.testing.assert_frame_equal(again.cells, original.cells, check_exact=True)
    pd.testing.assert_frame_equal(again.repeats, original.repeats, check_exact=True)
    assert list(again.repeats["score"]) == [0.5] * 3
    assert list(again.cells["zone"].cat.categories) == ["UTC", "", "+09:00"]
    assert set(again.cells["logprob_B"].dropna()) == {-np.inf, -1 / 3}
    assert (again.own_factors, len(again.notes)) == (("zone",), 1)


def test_an_export_keeps_what_may_be_published_and_what_is_free_of_noise(cli, tmp_path):
    cells = simulate_cells(tasks=["secret", "untold", "open"], items=2, days=2)
    cells = cells.assign(no_text=cells["task"] == "untold", deterministic=cells["model"] == "alpha")
    items = cells[["task", "item"]].assign(gated=cells["task"] == "secret")
    write_run(tmp_path / "original", cells, name="original", items=items)
    assert cli("export", tmp_path / "original", "--out", tmp_path / "cells.csv")[0] == 0
    assert cli("import", tmp_path / "cells.csv", "--out", tmp_path / "again")[0] == 0
    again = load_run(tmp_path / "again")
    assert set(again.items.loc[again.items["gated"], "task"]) == {"secret"}
    assert again.no_text_tasks == ("untold",)
    assert [again.noise(model, "open") for model in ("alpha", "beta")] == ["absent", "unknown"]


ROWS = [f"q{item},{day}/03/2024 14:05:{item:02d},{item % 2},é {item % 3}" for day in range(5, 15) for item in range(60)]
TIDY = "\n".join(["Question ID,Day,Correct,Topic", *ROWS, ""])
SAVED = {
    "plain": TIDY.encode(),
    "semicolons": TIDY.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "utf-16": TIDY.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(TIDY.encode("utf-8-sig")),
    "title": f"Results\n\n{TIDY}\n,,,\n".replace(",", ", ").replace(", , , ", ",,,").encode(),
    "joined": "\n".join(["id,date,score,domain", *ROWS[:300], "id,date,score,domain", *ROWS[300:]]).encode(),
    "parquet": pd.DataFrame([row.split(",") for row in ROWS], columns=["id", "day", "acc", "category"])
    .astype({"acc": int})
    .to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_any_large_table_is_read_in_batches(in_batches, tmp_path, form):
    (path := tmp_path / "results.csv").write_bytes(SAVED[form])
    sizes = [len(frame) for frame in batches.read_batches(path, ["id", "score", "day", "correct"])[1]]
    assert max(sizes) < sum(sizes) == 600
    cells = import_logs([path], tmp_path / "run").cells
    assert cells[["item", "date", "score", "subject"]].to_numpy().tolist() == [
        [f"q{item}", f"2024-03-{day:02d}", item % 2, f"é {item % 3}"] for day in range(5, 15) for item in range(60)
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("q0,15/03/2024,maybe,x", 'row 602, column "Correct"'),
        (ROWS[3], "row 602 has the same item"),
        (f"{ROWS[3]},x", "row 602: the row has 5"),
    ],
)
def test_a_large_table_is_refused_with_its_row(in_batches, imported, row, message):
    assert message in imported(f"{TIDY}{row}\n")


def with_topics(topics):
    """The table with another topic on some lines, by their numbers."""
    lines = TIDY.split("\n")
    for number, topic in topics.items():
        lines[number - 1] = f"{lines[number - 1].rpartition(',')[0]},{topic}"
    return "\n".join(lines)


@pytest.mark.parametrize("later", [{}, {591: 'so "they" say'}, {599: 'so "they" say'}, {599: '"a, b"'}])
def test_an_open_quotation_mark_swallows_no_rows_of_a_large_table(in_batches, imported, later):
    assert "line 590: a quoted field is not closed" in imported(with_topics({590: '"open', **later}))


def test_a_large_table_that_ends_inside_a_quoted_value_is_refused(in_batches, imported):
    assert "line 602: a quoted field is not closed" in imported(f'{TIDY}q0,15/03/2024,1,"cut sho')


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n", "\n\n"])
def test_two_stray_marks_in_a_large_table_are_pointed_out(in_batches, cli, tmp_path, end):
    (path := tmp_path / "results.csv").write_bytes(with_topics({590: '"open', 594: '5"'}).replace("\n", end).encode())
    assert "looks like 5 rows" in cli("import", path, "--out", tmp_path / "run")[2]


@pytest.mark.parametrize("after", ["", " "])
def test_a_value_of_a_large_table_may_span_lines(in_batches, imported, after):
    cells = imported(with_topics({590: f'"one, two\n""three"""{after}'})).cells
    assert len(cells) == 600
    assert cells["subject"][588] == 'one, two\n"three"'


def test_a_large_table_may_have_short_rows(in_batches, imported):
    cells = imported(f"{TIDY}q0,15/03/2024,1\nq1,15/03/2024,0,Topic\n").cells
    assert len(cells) == 602
    assert cells.tail(2)[["score", "subject"]].to_numpy().tolist() == [[1, ""], [0, "Topic"]]


def test_a_table_beyond_the_size_limit_is_read_if_it_is_regular(in_batches, imported, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 4000)
    assert "Row #602" in imported(f"{TIDY}q0,15/03/2024,1\n")
    assert len(imported(with_topics({590: '"two\nlines"'})).cells) == 600


def test_typed_parquet_gives_the_cells_of_its_csv(tmp_path):
    rows = {"id": [7, 8], "day": pd.to_datetime(["2024-03-05", None]).date, "acc": [True, False], "heat": [0.0, 0.5]}
    frame = pd.DataFrame(rows | {"model": pd.Categorical(["m", "m"]), "shots": pd.array([5, None])})
    frame.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.parquet.gz").write_bytes(gzip.compress(frame.to_parquet()))
    choices = Choices(factors=["heat"])
    runs = [import_logs([tmp_path / f"t.{end}"], tmp_path / end, choices) for end in ("csv", "parquet.gz")]
    pd.testing.assert_frame_equal(runs[0].cells, runs[1].cells)


def test_tries_of_one_cell_measure_noise(imported):
    run = imported("model,item,score,replicate\na,1,1,1\na,1,0,2\nb,1,1,1\nb,2,1,2\n")
    assert (len(run.cells), run.noise("a", "task"), run.noise("b", "task")) == (4, "measured", "unknown")


STATS = [{"name": {"name": "tokens"}, "mean": 40}, {"name": {"name": "match"}, "mean": 0.25}]


@pytest.mark.parametrize(
    ("document", "flags"),
    [
        ({"accuracy": 25, "details": {"7": {"prediction": "A", "is_correct": 0.25}}}, []),
        ({"results": {"prompts": [{"label": "x"}], "results": [{"n": 7, "score": 0.25}]}},
         ["--rows", "results.results", "--columns", "item=n"]),
        ([{"instance_id": 7, "stats": STATS}], ["--columns", "score=stats[?name.name=='match'].mean | [0]"]),
    ],
)  # fmt: skip
def test_nested_json(imported, document, flags):
    cells = imported(json.dumps(document), *flags, name="results.json").cells
    assert cells[["item", "score"]].to_numpy().tolist() == [["7", 0.25]]


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("Total,,2", []),
        ("AVERAGE,,0.67", []),
        ("Sum,,2\nMean:,,66.7%", []),
        ("sum,2024-03-05,1", ["sum"]),
        ("mean,2024-03-05,0", ["mean"]),
    ],
)
def test_a_spreadsheets_total_is_no_item(imported, last, kept):
    run = imported(f"item,date,score\na,2024-03-05,1\nb,2024-03-05,0\nc,2024-03-05,1\n{last}\n")
    assert run.cells["item"].tolist() == run.items["item"].tolist() == ["a", "b", "c", *kept]
    assert not run.rated_tasks


def test_item_and_score_are_enough(imported):
    run = imported("Question ID;Correct;status\na;TRUE;done\nb;0,5;done\nc;;failed\nd;25%;done\n")
    assert run.cells[["model", "item", "score"]].to_numpy().tolist() == [
        ["llama3.1", "a", 1],
        ["llama3.1", "b", 0.5],
        ["llama3.1", "d", 0.25],
    ]
    assert all(any(words in note for note in run.notes) for words in ("1 of 4 rows", "not used: status", "No date"))


def test_gpqa_stays_gated_under_another_name(imported):
    items = imported("task,item,score,question\nGPQA,a,1,Hidden?\nquiz,b,0,Shown?\n", "--task", "science").items
    assert items["gated"].tolist() == [True, False]
    assert items["question"].dropna().tolist() == ["Shown?"]


def test_columns_and_extra_factors_can_be_named(imported):
    text = "q,ok,when,heat\n1,1,5 March 2024,0\n1,0,5 March 2024,0.7\n1,1,2024-03-06 14:00:00,0\n"
    columns = ("--columns", "item=q", "--columns", "score=ok", "--columns", "date=when")
    assert "differ in a factor (heat), name it with --factor" in imported(text, *columns)
    cells = imported(text, *columns, "--factor", "heat", "--model", "mine", "--task", "quiz").cells
    assert cells[["model", "task", "date", "heat"]].to_numpy().tolist() == [
        ["mine", "quiz", "2024-03-05", "0"],
        ["mine", "quiz", "2024-03-05", "0.7"],
        ["mine", "quiz", "2024-03-06", "0"],
    ]


def test_factors_stay_apart_and_scores_keep_their_scale(imported):
    text = "item,score,time zone,order\na,5,UTC,shuffled\na,2,JST,shuffled\na,3.5,UTC,as is\n"
    run = imported(text, "--factor", "time zone", "--factor", "order")
    assert run.own_factors == ("time_zone", "own_order")
    assert run.cells[["time_zone", "own_order", "score"]].to_numpy().tolist() == [
        ["UTC", "shuffled", 5],
        ["UTC", "as is", 3.5],
        ["JST", "shuffled", 2],
    ]
    assert any("run from 2 to 5" in note for note in run.notes)


@pytest.mark.parametrize("name", ["done", "setting_key"])
def test_a_factor_may_have_the_name_of_a_working_column(imported, name):
    cells = imported(f"item,score,{name}\na,1,x\na,0,y\n", "--factor", name).cells
    assert cells[[f"own_{name}", "score"]].to_numpy().tolist() == [["x", 1], ["y", 0]]


def test_nested_columns_are_named_with_dots(cli, tmp_path):
    rows = {"doc": [{"key": "a", "meta": {"lang": "de"}}, {"key": "b", "meta": {"lang": "fr"}}]}
    pd.DataFrame(rows | {"metric": [{"acc": 1}, {"acc": 0}]}).to_parquet(tmp_path / "details.parquet")
    flags = ["--columns", "item=doc.key", "--columns", "score=metric.acc", "--factor", "doc.meta.lang"]
    assert cli("import", tmp_path / "details.parquet", "--out", tmp_path / "run", *flags)[0] == 0
    cells = load_run(tmp_path / "run").cells
    assert cells[["item", "score", "doc_meta_lang"]].to_numpy().tolist() == [["a", 1, "de"], ["b", 0, "fr"]]


@pytest.mark.parametrize(
    ("other", "flags", "first"),
    [("14/03/2024", [], "2024-03-05"), ("3/14/2024", [], "2024-05-03"),
     ("05-Mar-25", ["--date-order", "dmy"], "2024-03-05")],
)  # fmt: skip
def test_another_row_or_a_flag_settles_the_order_of_a_date(imported, other, flags, first):
    cells = imported(f"item,score,date\na,1,05/03/2024\na,0,{other}\n", *flags).cells
    assert cells.loc[cells["score"] == 1, "date"].tolist() == [first]


def test_a_label_in_two_normal_forms_is_one(imported):
    assert imported("task,item,score\ncaf\u00e9,a,1\ncafe\u0301,b,0\n").cells["task"].tolist() == ["caf\u00e9"] * 2


def test_dates_come_from_a_prompt_column(imported):
    run = imported("item,score,prompt\n1,1,Current date: 2024-03-05.\n2,0,Current date: 2024-03-06.\n")
    assert run.cells["date"].tolist() == ["2024-03-05", "2024-03-06"]
    assert any("one run saw 2 dates" in note for note in run.notes)


def test_a_factor_that_moves_with_the_date_is_reported(imported):
    run = imported("item,score,date,seed\n1,1,2024-03-05,1\n1,0,2024-03-06,2\n")
    assert any("`seed` changes with the date" in note for note in run.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,score,confidence\na,1,85\n", 'row 2, column "confidence": "85" is not a number from 0 to 1'),
        ('item,score\na,"1,250"\n', "decimals or thousands"),
        ("item,score\na,1\nb,maybe\n", 'row 3, column "score"'),
        ("item,score\n,1\n", "Every row needs its item"),
        ("item,score,date\na,1,03/05/2024\n", "--date-order"),
        ("item,score,order\na,1,reversed\n", "name it with --factor"),
        ("item,score\na,1\na,0\n", "as row 2. Remove one"),
        ("item,points\na,1\n", "--columns score=COLUMN"),
        ("item,score\na,\n", "no scored items"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(imported, text, message):
    assert message in imported(text)


def test_names_that_look_alike_are_reported(imported):
    assert any("'Quiz' and 'quiz'" in note for note in imported("task,item,score\nQuiz,a,1\nquiz,b,0\n").notes)


def test_an_existing_run_is_not_overwritten(imported):
    imported("item,score\na,1\n")
    assert "already holds a run" in imported("item,score\na,0\n")
