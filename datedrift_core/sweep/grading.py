"""From an engine's answers to results, and from results to the rows of a run."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from string import ascii_uppercase, whitespace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from datedrift_core.engines import Likelihood
from datedrift_core.engines.protocol import Listed, Reply, RequestError
from datedrift_core.store.parts import SCHEMA
from datedrift_core.study.items import TaskItems
from datedrift_core.sweep.plan import Cell
from datedrift_core.tasks.item import Item
from datedrift_core.tasks.kinds import Grade, Kind

#: Columns of one row. Without a `status`, its `log_probs` stand for all the columns that follow from them.
Result = dict[str, Any]
_LETTERS = pa.array(ascii_uppercase)
#: A figure is kept if the letters that the server did not list can change it by at most this share.
_NEGLIGIBLE = 1e-3
#: A letter that is given as the answer: it opens the reply and is no article, or it follows "Answer:" or "answer is".
_GIVEN = re.compile(r"(?:\A\W*(?=[A-Z](?! \w))|(?i:answer(?: is|\W{0,2}:))\W*)([A-Z])\b")


def graded_result(task: TaskItems, kind: Kind, grade: Grade, text: str, cut_off: bool) -> Result:
    result = {name: getattr(grade, name) for name in ("prediction", "answer", "score", "bleu_stats", "chrf_stats")}
    if task.gated and task.kind == "text":
        result |= {"prediction": None, "answer": None}
    if not kind.generates and cut_off:
        # A letter was asked for. Without a plain one, the reply may have been going through the options.
        cut_off = not _given_at(text, grade.prediction)
        result |= {"prediction": None, "score": 0.0} if cut_off else {}
    return {**result, "output": text, "status": "cut_off" if cut_off else "ok" if grade.parsed else "unparsed"}


def text_result(cell: Cell, likelihoods: Sequence[Likelihood]) -> Result:
    """Where options are scored by their text."""
    kind = cell.setting.arm.kind
    if not kind.picks_option:
        score = kind.score_texts(cell.item, [(each.log_prob, each.greedy) for each in likelihoods])
        return {"score": score, "status": "ok"}
    texts = zip(likelihoods, kind.continuations(cell.item), strict=True)
    return {"log_probs": [found.log_prob / text.length for found, text in texts], "letter_mass": None}


def chat_figures(reply: Reply, item: Item, letter: str | None) -> Result:
    """The probabilities that go with a letter in a chat reply. The text decides the score, with them or without."""
    names, given = list(ascii_uppercase[: len(item.options)]), _given_at(reply.text, letter)
    steps = zip(reply.steps, accumulate(len(token) for token, _ in reply.steps), strict=True)
    places = [listed for (token, listed), end in steps if token.strip() == letter and end - 1 in given]
    if len(places) != 1:
        return {}
    letters = [names.index(each.text.strip()) if each.text.strip() in names else None for each in places[0]]
    figures = listed_result(places[0], letters, int(item.answer), len(names))
    return figures if figures and figures["prediction"] == letter else {}


def raw_letter(reply: Reply, item: Item, spellings: Mapping[str, Sequence[int]]) -> Result | None:
    """The likeliest letter after a raw prompt. None where the server lists nothing, but wrote a letter."""
    by_text = {name: place for place, name in enumerate(ascii_uppercase[: len(item.options)])}
    by_token = {token: place for name, place in by_text.items() for token in spellings[name]}
    listed = reply.steps[0][1] if reply.steps else []
    letters = [
        by_text.get(each.text.strip(whitespace + "Ġ▁")) if each.token is None else by_token.get(each.token)
        for each in listed
    ]
    result = listed_result(listed, letters, int(item.answer), len(by_text))
    if listed and not result:
        raise RequestError(f"no answer letter is among the {len(listed)} likeliest tokens. Raise `top_logprobs`")
    if not listed and reply.text.strip() not in by_text:
        raise RequestError("the server gave no log-probabilities, and its next token is no letter. Try `api: chat`")
    return result


def listed_result(listed: Sequence[Listed], letters: Sequence[int | None], answer: int, options: int) -> Result | None:
    """From the likeliest tokens, of which `letters` says the option that each stands for. None if there is no letter.

    An unlisted letter is less likely than any listed one, so the choice is exact even where the rest is unknown.
    """
    values = np.full(options, -np.inf)
    for each, letter in zip(listed, letters, strict=True):
        if letter is not None:
            values[letter] = np.logaddexp(values[letter], each.log_prob)
    if np.isinf(values).all():
        return None
    with np.errstate(invalid="ignore"):
        result = {name: column[0].as_py() for name, column in letter_columns([values.tolist()], [answer]).items()}
    shares = [math.exp(each.log_prob) for each in listed]
    unseen = min(np.isinf(values).sum() * min(shares), max(1 - sum(shares), 0))
    known = np.exp(values)
    exact = {
        "confidence": unseen <= _NEGLIGIBLE * known.sum(),
        "letter_mass": unseen <= _NEGLIGIBLE,
        "log_odds": unseen <= _NEGLIGIBLE * np.delete(known, answer).sum() and math.isfinite(result["log_odds"]),
        "margin": np.isfinite(values).sum() > 1,
    }
    result["log_probs"] = [value if math.isfinite(value) else None for value in result["log_probs"]]
    return {name: value for name, value in result.items() if exact.get(name, True)}


def _given_at(text: str, letter: str | None) -> list[int]:
    return [found.start(1) for found in _GIVEN.finditer(text) if found[1] == letter]


def letter_columns(log_probs: Sequence[Sequence[float]], answers: Sequence[int]) -> dict[str, pa.Array]:
    """All that follows from the options' log-probabilities, for many cells at once, since a sweep has millions."""
    counts = np.fromiter(map(len, log_probs), np.intp)
    values = np.full((len(counts), counts.max()), -np.inf)
    values[np.arange(counts.max()) < counts[:, None]] = np.fromiter(chain.from_iterable(log_probs), float)
    rows, chosen, right = np.arange(len(counts)), values.argmax(axis=1), np.array(answers)
    total, ranked, of_right = np.logaddexp.reduce(values, axis=1), np.sort(values, axis=1), values[rows, right]
    values[rows, right] = -np.inf
    return {
        **choice_columns(chosen, right),
        "confidence": pa.array(np.exp(ranked[:, -1] - total)),
        "letter_mass": pa.array(np.exp(total)),
        "log_odds": pa.array(of_right - np.logaddexp.reduce(values, axis=1)),
        "margin": pa.array(ranked[:, -1] - ranked[:, -2]),
        "log_probs": pa.array(log_probs, pa.list_(pa.float64())),
    }


def choice_columns(chosen: NDArray[np.integer], right: NDArray[np.integer]) -> dict[str, pa.Array]:
    score, status = pa.array((chosen == right).astype(float)), pa.repeat("ok", len(chosen))
    return {"prediction": _LETTERS.take(chosen), "answer": _LETTERS.take(right), "score": score, "status": status}


def result_table(done: Sequence[tuple[Cell, Result]]) -> pa.Table:
    tables = []
    for graded in (False, True):
        if some := [each for each in done if ("status" in each[1]) == graded]:
            cells, results = zip(*some, strict=True)
            columns = {name: [result.get(name) for result in results] for name in set().union(*results)}
            if not graded:
                columns = letter_columns(columns["log_probs"], [int(cell.item.answer) for cell in cells]) | columns
            tables.append(table_of(cells, {"measured": np.ones(len(cells), bool), **columns}))
    return pa.concat_tables(tables)


def table_of(cells: Sequence[Cell], columns: Mapping[str, Any]) -> pa.Table:
    """What was asked in each cell, beside `columns`."""
    numbers = {setting: number for number, setting in enumerate(dict.fromkeys(cell.setting for cell in cells))}
    shared = pa.RecordBatch.from_pylist([{"setting_key": setting.key, **setting.columns} for setting in numbers])
    shared = shared.take(np.array([numbers[cell.setting] for cell in cells]))
    items = [cell.question.item for cell in cells]
    given = {
        **{field.name: pa.nulls(len(cells), field.type) for field in SCHEMA},
        **dict(zip(shared.column_names, shared.columns, strict=True)),  # with the user's own factors
        "item_key": [cell.question.key for cell in cells],
        "item": [item.id for item in items],
        "subject": [item.subject for item in items],
        "n_options": [len(item.options) or None for item in items],
        **columns,
    }
    return pa.table(given | {field.name: pa.array(given[field.name], field.type, from_pandas=True) for field in SCHEMA})
