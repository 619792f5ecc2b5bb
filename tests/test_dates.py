from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datedrift_core.dates import date_order, format_date, parse_date
from datedrift_core.errors import InputError
from datedrift_core.study.days import expand_dates

DAYS = st.dates(date(1000, 1, 1), date(9999, 12, 31))


@settings(derandomize=True)
@given(DAYS, st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d %B %Y", "%B %d, %Y", "%d %b %Y", "%Y/%m/%d"]))
def test_each_spelling_reads_back(day, pattern):
    assert parse_date(day.strftime(pattern)) == day


@settings(derandomize=True)
@given(DAYS, st.sampled_from("aAbBdejmpUwWyYFDc"))
def test_spelling_equals_the_c_library(day, code):
    assert format_date(day, f"<%{code}>") == day.strftime(f"<%{code}>")


@pytest.mark.parametrize(
    "value",
    [20240314, 20240314.0, " 14th march  2024 ", "March 14, 2024", date(2024, 3, 14), "14/03/2024", "14.03.2024",
     "3/14/2024", "3/14/24", "14.03.24", "14-Mar-24", "Thursday, the 14th of March 2024", "2024年3月14日",
     "2024-03-14T23:59:01.5+09:00", "3/14/2024 9:05 PM", "Thu, 14 Mar 2024 10:00:00 GMT", "2024. 3. 14."],
)  # fmt: skip
def test_known_spellings(value):
    assert parse_date(value) == date(2024, 3, 14)


def parse_dates(column, order=None, remedy=""):
    return [parse_date(value, order or date_order(column), remedy) for value in column]


def test_one_date_or_the_order_settles_a_column():
    march, may = date(2024, 3, 5), date(2024, 5, 3)
    assert parse_dates(["05/03/2024", "2024-05-03", "14/03/2024"])[:2] == [march, may]
    assert parse_dates(["05/03/24", "3/14/24"])[0] == may
    assert parse_dates(["25.03.24", "05.03.24"]) == [date(2024, 3, 25), march]
    assert [parse_dates(["05/03/2024"], order) for order in ("dmy", "mdy")] == [[march], [may]]


@pytest.mark.parametrize(
    ("column", "order", "message"),
    [
        (["05/03/2024", "04/04/2024"], None, "5 March 2024 or 3 May 2024. Pass the flag"),
        (["14/03/2024", "05/03/2024", "03/15/2024"], None, '"14/03/2024" and "03/15/2024"'),
        (["14/03/2024"], "mdy", "in the order mdy"),
        (["24/03/05", "24/03/06"], None, "ambiguous"),
    ],
)
def test_a_column_that_nothing_settles_is_refused(column, order, message):
    with pytest.raises(InputError, match=message):
        parse_dates(column, order, "Pass the flag.")


def test_one_date_settles_a_studys_dates():
    days = expand_dates([{"from": "01/03/2024", "to": "14/03/2024", "every": 13}, "05/04/2024"])
    assert days == [date(2024, 3, 1), date(2024, 3, 14), date(2024, 4, 5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/05/2024", "ambiguous"),
        ("5.3.2024", "ambiguous"),
        ("2023-02-29", "not in the calendar"),
        ("soon", "not a date"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_date(text)


def test_named_formats():
    assert format_date(date(2024, 3, 5), "weekday") == "Tuesday, March 5, 2024"
