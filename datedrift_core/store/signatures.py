"""A score's signature: one line that says how it was made, and its main fields as columns."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from datedrift_core.columns import FACTORS, factors_of

_PAIR = ["model", "task"]
_FIELDS = ["revision", "engine", "template", "items", "days", "channel", "answer", "design", "screen", "dtype"]


def signature_table(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Before format 3, and for imported cells, a manifest has the fields only inside the line."""
    whole = [row if {"days", "dtype"} <= row.keys() else _with_fields(row) for row in rows]
    return pd.DataFrame(whole, columns=[*_PAIR, "signature", *_FIELDS]).drop_duplicates(ignore_index=True)


def _parse(line: str) -> dict[str, str]:
    return dict(field.partition(":")[::2] for field in line.split("|"))


def _with_fields(row: dict[str, Any]) -> dict[str, Any]:
    fields = _parse(row["signature"])
    dates = fields.get("dates", "")
    counted = re.search(r"\((\d+)", dates)
    return {
        **fields,
        "revision": fields["model"].rpartition("@")[2] if "engine" in fields else None,
        "items": int(fields["items"].partition("@")[0]),
        "days": int(counted[1]) if counted else len(re.findall(r"\d{4}-", dates)),
        "screen": "screen" in fields,
        **row,
    }


def signatures_of_part(signatures: pd.DataFrame, whole: pd.DataFrame, part: pd.DataFrame) -> pd.DataFrame:
    """A model and task that lost cells gets one signature, marked `filtered`, which claims only what is left."""
    sizes, rows = whole.groupby(_PAIR, observed=True).size(), []
    described = part[[*_PAIR, "item", "date", "channel", "measured", *factors_of(part)]]
    for (model, task), cells in described.groupby(_PAIR, observed=True):
        old = signatures[(signatures["model"] == model) & (signatures["task"] == task)]
        if len(cells) == sizes[model, task] or old.empty:
            rows += old.to_dict("records")
            continue
        days = sorted(cells["date"].dropna().unique())
        levels = {name: list(map(str, cells[name].dropna().unique())) for name in ("channel", *factors_of(cells))}
        # Several folders may have measured this pair. Only those that can have made some of these cells still count.
        lines = [_parse(line) for line in old["signature"]]
        lines = [line for line in lines if _can_hold(line, days, levels)] or lines
        fields = {name: ",".join(values.dropna().unique()) for name, values in pd.DataFrame(lines).items()}
        items, screen = cells["item"].nunique(), not cells["measured"].all()
        fields |= {name: ",".join(levels[name]).replace("|", " ") for name in levels.keys() & fields.keys()}
        fields |= {"items": str(items), "cells": str(len(cells)), "screen": "yes" * screen, "filtered": "yes"}
        fields["dates"] = f"{days[0]}..{days[-1]}({len(days)})" if len(days) > 2 else ",".join(days) or "unknown"
        row = {**fields, "model": model, "task": task, "items": items, "days": len(days), "screen": screen}
        line = "|".join(f"{name}:{value}" for name, value in fields.items() if value)
        rows.append({**old.iloc[0], **row, "signature": line})
    return pd.DataFrame(rows, columns=signatures.columns)


def _can_hold(fields: dict[str, str], days: list[str], levels: dict[str, list[str]]) -> bool:
    span = fields.get("dates", "").partition("(")[0]
    # A long level is given as a hash, after "@", and may be any.
    listed = {name: fields.get(name, str(FACTORS[name])) for name in levels.keys() & FACTORS.keys()}
    return any(span[:10] <= day <= span[-10:] for day in days) and all(
        "@" in text or set(text.split(",")) & set(levels[name]) for name, text in listed.items()
    )
