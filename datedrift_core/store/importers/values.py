"""From a table's column to a column of cells. Each distinct text is read once."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from datedrift_core.columns import FACTORS, RESULTS
from datedrift_core.dates import Order, date_order, parse_date
from datedrift_core.errors import InputError
from datedrift_core.tables import Table, as_text

_TRUTHS = dict.fromkeys(("true", "yes", "correct", "pass", "c"), 1.0)
_TRUTHS |= dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "i"), 0.0)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>")
#: An export in CSV has an apostrophe before text that a spreadsheet would run.
_GUARD = re.compile(r"\A'(?=\s*[=+\-@]|[\t\r\n])")
_KINDS = {"float64": float, "Int64": int, "bool": bool, "boolean": bool, "object": list}
_TYPES = {name: _KINDS.get(dtype, str) for name, dtype in RESULTS.items()} | {"order_per_item": bool}
_TYPES |= {name: type(level) for name, level in FACTORS.items()}


def type_of(part: str) -> type:
    return float if part.startswith("logprob_") else _TYPES.get(part, str)


def place_of(table: Table, row: int) -> str:
    """A large export has no `rows`, but no titles or empty lines either."""
    return table.rows[row].place if table.rows else f"row {row + 1 + bool(table.delimiter)}"


def read_column(table: Table, column: pd.Series, part: str, order: Order | None, ours: bool) -> Any:
    """The values of the run's column `part`. Text is kept as it is in an export (`ours`), and trimmed elsewhere."""
    if column.dtype == float:
        return column
    coded = column.array
    if column.dtype == object:
        texts = [value if isinstance(value, str) and (ours or part == "output") else _text(value) for value in column]
        coded = pd.Categorical.from_codes(*pd.factorize(np.array(texts, object)))
    codes, values = coded.codes, []
    for code, text in enumerate(coded.categories):
        try:
            if part == "date" and not code:
                order = order or date_order(coded.categories)
            values.append(_value(_GUARD.sub("", text) if ours and table.delimiter else text, part, order, table))
        except ValueError as error:
            place = place_of(table, int(np.argmax(codes == code)))
            raise InputError(f'{table.path}, {place}, column "{column.name}": {error}') from None
    if type_of(part) is float or (type_of(part) is list and any(values)):
        return pd.Series(values, dtype=float if type_of(part) is float else object).to_numpy()[codes]
    places, levels = pd.factorize(np.array(values, object))
    return pd.Categorical.from_codes(places.astype(codes.dtype)[codes], levels.tolist())


def _text(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else as_text(value)


def _value(text: str, part: str, order: Order | None, table: Table) -> Any:
    """None where the text holds no value."""
    holds = type_of(part)
    if part in ("model", "task", "item") and not text.strip():
        raise ValueError(f"it is empty. Every row needs its {part}.")
    if holds is str and part != "date":
        return (text if part in (*RESULTS, "question") else unicodedata.normalize("NFC", text)) or None
    if text.strip().lower() in _MISSING:
        return None
    if part == "date":
        return parse_date(text, order, "Pass --date-order dmy or mdy.").isoformat()
    if holds is list:
        return [int(count) for count in text.split()]
    plain = text.lower().replace("−", "-").strip().removesuffix("%").strip()
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", plain) and table.delimiter != ";":
        raise ValueError(f'the comma in "{text}" may mark decimals or thousands. Write the number without it.')
    try:
        number = _TRUTHS[plain] if plain in _TRUTHS else float(plain.replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        number = math.nan
    if holds is int:
        if not number.is_integer() or abs(number) >= 2**63:
            raise ValueError(f'"{text}" is not a whole number. If the column is not the {part}, name it with --factor.')
        return int(plain) if plain.isdecimal() else int(number)
    # Probabilities that were summed in low precision may pass 1.
    if (holds is bool or part in ("confidence", "letter_mass", "inclusion")) and not 0 <= number <= 1.001:
        raise ValueError(f'"{text}" is not a number from 0 to 1, or true or false. Divide percentages by 100.')
    if math.isnan(number) or (part == "score" and math.isinf(number)):
        raise ValueError(f'"{text}" is not a plain number, or true or false. Leave the cell empty if it has no value.')
    return holds(number)
