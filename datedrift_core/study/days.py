"""The `dates` of a study."""

from collections import Counter
from datetime import date, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from datedrift_core.dates import date_order, parse_date
from datedrift_core.keys import shuffled
from datedrift_core.study.section import Count, Section, as_list

MAX_DAYS = 40_000

Day = Annotated[date, BeforeValidator(lambda value, info: parse_date(value, order=info.context))]


class DateRange(Section):
    first: Day = Field(alias="from")
    last: Day = Field(alias="to")
    every: Count = 1
    sample: Count | None = None

    def days(self) -> list[date]:
        if self.last < self.first:
            raise ValueError(f"the range ends ({self.last}) before it starts ({self.first}). Swap `from` and `to`.")
        steps = range(0, (self.last - self.first).days + 1, self.every)
        if len(steps) > MAX_DAYS:
            raise ValueError(
                f"{len(steps):,} days is over the limit of {MAX_DAYS:,}. Shorten the range, or use `every`."
            )
        days = [self.first + timedelta(days=step) for step in steps]
        if self.sample and self.sample > len(days):
            raise ValueError(f"`sample` is {self.sample}, but the range has {len(days)} days. Lower it, or remove it.")
        return sorted(shuffled(days, "dates")[: self.sample])


def expand_dates(value: Any) -> list[date]:
    """A range, a date, or a list of either. One date such as 14/03/2024 settles the order of day and month."""
    entries = as_list(value)
    order = date_order(day for entry in entries for day in (entry.values() if isinstance(entry, dict) else [entry]))
    days: list[date] = []
    for entry in entries:
        is_range = isinstance(entry, dict)
        days += DateRange.model_validate(entry, context=order).days() if is_range else [parse_date(entry, order)]
        if len(days) > MAX_DAYS:
            raise ValueError(f"there are more days than the limit of {MAX_DAYS:,}. List fewer.")
    for day, count in Counter(days).items():
        if count > 1:
            raise ValueError(f"{day} is listed {count} times. List it once; the factor `repeat` measures a day again.")
    return sorted(days)
