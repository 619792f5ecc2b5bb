"""The fields of a score's signature, which `Run.signatures` has as columns."""

import re
from typing import Any

FIELDS = ("revision", "engine", "template", "items", "days", "channel", "answer", "design", "screen")


def with_fields(row: dict[str, Any]) -> dict[str, Any]:
    """A manifest's signature with its `FIELDS`. Before format 3 they were stored only inside the line."""
    if "days" in row:
        return row
    fields = dict(part.partition(":")[::2] for part in row["signature"].split("|"))
    dates = fields.get("dates", "")
    counted = re.search(r"\((\d+)", dates)
    return {
        **fields,
        **row,
        "revision": fields["model"].rpartition("@")[2] if "engine" in fields else None,
        "items": int(fields["items"].partition("@")[0]),
        "days": int(counted[1]) if counted else len(re.findall(r"\d{4}-", dates)),
        "screen": "screen" in fields,
    }
