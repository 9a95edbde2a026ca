import time
from datetime import datetime

import pytest

from agent.messages.times import InvalidTimeError, parse_time


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-14",
        "20270314",
        "2027/3/14",
        "14.03.2027",
        "14/03/2027",
        "3/14/2027",
        "14 March 2027",
        "Mar 14, 2027",
        " 14-Mar-2027 ",
    ],
)
def test_date_spellings_are_equivalent(text):
    assert parse_time(text) == datetime(2027, 3, 14).astimezone()


def test_year_first_and_dotted_dates_have_one_order():
    assert parse_time("2027/03/04") == parse_time("04.03.2027") == datetime(2027, 3, 4).astimezone()


@pytest.mark.parametrize("text", ["03/04/2027", "3-4-27"])
def test_ambiguous_date_is_refused(text):
    with pytest.raises(InvalidTimeError, match="2027-03-04 or 2027-04-03"):
        parse_time(text)


@pytest.mark.parametrize(
    "text", ["", "soon", "March 2027", "14", "46460", "2027-02-30", "0001-01-01", "14 March 2027 10:00 XYZ"]
)
def test_incomplete_or_invalid_date_is_refused(text):
    with pytest.raises(InvalidTimeError):
        parse_time(text)


@pytest.mark.usefixtures("berlin")
def test_day_has_the_offsets_of_a_daylight_saving_change():
    assert parse_time("2027-03-28").isoformat() == "2027-03-28T00:00:00+01:00"
    assert parse_time("2027-03-28", is_end=True).isoformat() == "2027-03-28T23:59:59.999000+02:00"


def test_time_of_day_is_kept_for_an_end():
    assert parse_time("14.03.2027 17:30", is_end=True) == datetime(2027, 3, 14, 17, 30).astimezone()
