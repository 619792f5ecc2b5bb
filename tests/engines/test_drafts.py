"""A draft, right or wrong, changes no answer. The reference is each prompt alone, in transformers' own loop."""

import random

import pandas as pd
import pytest
import torch
from quizzes import write_rows
from tiny_models import VOCABULARY, WINDOW, tiny_model

from datedrift_core import run_sweep
from datedrift_core.engines import GenerateRequest, Sampling
from datedrift_core.engines.pytorch import decoding, sampling
from datedrift_core.engines.pytorch.drafts import Drafts
from datedrift_core.engines.pytorch.engine import TorchEngine
from datedrift_core.engines.pytorch.packed import PACKABLE
from datedrift_core.engines.pytorch.sampling import Row
from datedrift_core.sweep import schedule

STEPS = WINDOW + 4
STOPS = tuple(range(3, VOCABULARY, 20))
GREEDY = Sampling(STEPS, STOPS)
SAMPLED = Sampling(STEPS, STOPS, temperature=0.9, top_p=0.9)
NOISE_DECIDES = Sampling(STEPS, (), temperature=1e6)  # so one stream gives one answer, whatever the prompt


def requests(days, items):
    """Day after day. A day's prompts start alike, and an item is one stream and one series."""
    starts = [random.Random(day).choices(range(VOCABULARY), k=2 * WINDOW) for day in days]
    return [
        GenerateRequest(start + [4 + item] * (1 + item % 3), item, item) for start in starts for item in range(items)
    ]


def answers(engine, asked, how, batch_size=0):
    found = dict(engine.generate(asked, how, batch_size))
    return [found[number] for number in range(len(asked))]


@pytest.fixture
def written(monkeypatch):
    """How many rows each step of decoding had."""
    rows, steps = [], decoding.Pool._steps
    monkeypatch.setattr(decoding.Pool, "_steps", lambda pool, n: rows.append(len(pool.rows)) or steps(pool, n))
    return rows


@pytest.mark.parametrize("how", [GREEDY, SAMPLED], ids=["greedy", "sampled"])
@pytest.mark.parametrize("architecture", sorted(PACKABLE))
def test_a_draft_may_go_wrong_anywhere(architecture, how, monkeypatch):
    engine, asked = TorchEngine(tiny_model(architecture)), requests([0], STEPS + 1)
    engine.tokens, engine.rows = 48, 4
    monkeypatch.setattr(decoding, "GROWTH", 2)
    monkeypatch.setattr(sampling, "_AT_ONCE", 5)
    expected = answers(engine, asked, how, batch_size=4)
    for item, answer in enumerate(expected):
        # Right for `item` tokens, and then wrong, missing or too long.
        engine._drafts.remember(item, [*answer.tokens[:item], *[7] * (item % 3 * 5)])
    assert answers(engine, asked, how) == expected


def test_answers_that_change_every_day_are_their_own():
    engine = TorchEngine(tiny_model())
    engine.rows = 5
    for days in ([0, 1, 2], [3], [4, 5]):
        assert answers(engine, requests(days, 4), GREEDY) == answers(engine, requests(days, 4), GREEDY, batch_size=1)


def test_an_answer_that_stays_is_written_once(written):
    engine = TorchEngine(tiny_model())
    found = answers(engine, requests(range(5), 3), NOISE_DECIDES) + answers(engine, requests([5], 3), NOISE_DECIDES)
    assert found == answers(engine, requests(range(6), 3), NOISE_DECIDES, batch_size=1)
    assert written == [3] * (STEPS - 1)


def test_half_precision_writes_every_day_alike(written):
    answers(TorchEngine(tiny_model().to(torch.bfloat16)), requests(range(5), 3), NOISE_DECIDES)
    assert written == [15] * (STEPS - 1)


def test_a_draft_ends_where_the_last_two_answers_part():
    drafts, found = Drafts(), []
    for answer in ([1, 2, 3, 4], [1, 2, 9, 4], [1, 2, 9, 4]):
        drafts.remember(0, answer)
        (row,) = drafts.hand_out([Row([5], series=0)], longest=9)
        found.append(row.draft)
    assert found == [[1, 2, 3, 4], [1, 2], [1, 2, 9, 4]]


@pytest.mark.parametrize("failing", [STEPS + 1, STEPS + 3, STEPS + 12])
def test_memory_may_run_out_among_drafts(failing):
    engine, asked, passes = TorchEngine(tiny_model()), requests(range(4), 3), []
    engine.tokens, engine.rows = 48, 4
    expected = answers(engine, asked, Sampling(STEPS, ()), batch_size=1)

    def fail_once(*_):
        passes.append(None)
        if len(passes) == failing:
            raise MemoryError

    engine.model.lm_head.register_forward_hook(fail_once)
    assert answers(engine, asked, Sampling(STEPS, ())) == expected
    assert engine.rows == 2


def test_a_sweep_carries_drafts_from_day_to_day(study, tmp_path, written, monkeypatch):
    sums = [{"question": f"What is {n} times 3?", "answer": str(3 * n)} for n in range(4)]
    study |= {
        "tasks": [str(write_rows(tmp_path / "sums.jsonl", sums))],
        "decoding": {"temperature": 10**6, "max_tokens": 6},
        "factors": {"seed": 2},
    }
    monkeypatch.setattr(schedule, "_GENERATED_TOGETHER", 1)
    cells = run_sweep(study, tmp_path / "drafted").cells
    with_drafts = sum(written)
    written.clear()
    monkeypatch.setattr(TorchEngine, "_checks_drafts", False)
    pd.testing.assert_frame_equal(cells, run_sweep(study, tmp_path / "plain").cells)
    assert sum(written) == with_drafts * len(study["dates"]) > 0
