"""Simulated multiple-choice cells: logits with a daily letter bias, then an argmax."""

import itertools
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from datedrift_core.columns import FACTORS, RESULTS


def simulate_cells(
    models=("alpha", "beta"), tasks=("quiz",), items=60, days=12, date_sd=0.1, seed=0, margins=False, **factors
):
    """A full grid as `Run.cells` has it. Give factors as lists: `wording=["none", "expert"], shots=[0, 5]`.

    With `margins` it has every option's log-probability, from which the date's effect is forecast.
    """
    rng = np.random.default_rng(seed)
    dates = [(date(2024, 1, 1) + timedelta(days=int(n))).isoformat() for n in np.linspace(0, 365, days).round()]
    rows, letters, blocks = np.arange(items), np.array(list("ABCD")), []
    for task in tasks:
        gold, difficulty = rng.integers(0, 4, items), rng.normal(0, 0.8, items)
        for rank, model in enumerate(models):
            base = rng.normal(0, 0.7, (items, 4))
            base[rows, gold] += difficulty + 1.0 - 0.15 * rank
            effects = {}

            def effect(key, sd, effects=effects):
                return effects.setdefault(key, rng.normal(0, sd / 2, 4) + rng.normal(0, sd, (items, 4)))

            for day, *levels in itertools.product(dates, *factors.values()):
                setting = dict(zip(factors, levels, strict=True))
                logits = base + sum(effect(pair, 1e-5 if pair[0] == "repeat" else 0.2) for pair in setting.items())
                if setting.get("date_via") != "none":
                    arm = (day, setting.get("placebo"), setting.get("date_via"))
                    rest = tuple(pair for pair in setting.items() if pair[0] != "repeat")
                    logits = logits + effect(arm, date_sd) + effect((day, rest), date_sd / 3)
                logp = logits - logsumexp(logits, axis=1, keepdims=True)
                chosen, right = logp.argmax(axis=1), logp[rows, gold]
                block = {
                    "model": model, "task": task, "item": [f"q{n}" for n in rows], "date": day, **FACTORS, **setting,
                    "kind": "choice", "subject": [f"subject_{n % 4}" for n in rows], "channel": "system",
                    "prediction": letters[chosen], "answer": letters[gold], "score": (chosen == gold) * 1.0,
                    "confidence": np.exp(logp.max(axis=1)), "letter_mass": 0.95, "n_options": 4,
                    "log_odds": right - np.log1p(-np.exp(right)), "measured": True, "status": "ok",
                    "device": "simulated",
                }  # fmt: skip
                if margins:
                    block |= {f"logprob_{letter}": column for letter, column in zip(letters, logp.T, strict=True)}
                    block["margin"] = np.diff(np.sort(logp)[:, -2:])[:, 0]
                blocks.append(pd.DataFrame(block))
    cells = pd.concat(blocks, ignore_index=True)
    for name, dtype in RESULTS.items():
        cells[name] = cells[name].astype(dtype) if name in cells else pd.Series(None, index=cells.index, dtype=dtype)
    for name in ("model", "task", "item", "date", "kind", "subject", "channel", "device", *FACTORS):
        cells[name] = pd.Categorical(cells[name], categories=cells[name].unique(), ordered=True)
    return cells
