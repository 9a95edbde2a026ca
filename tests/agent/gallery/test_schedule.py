from datetime import datetime

import pytest

from agent.gallery.schedule import is_open, parse_hours, resolve_timezone
from agent.messages.people import GroupSchedule
from crossvein import InputError


@pytest.mark.parametrize(
    ("hours", "time", "expected"),
    [
        # Berlin moves from UTC+1 to UTC+2 on 2027-03-28, and back on 2027-10-31.
        ("daily 08:00-18:00", "2027-03-27T06:30Z", False),
        ("daily 08:00-18:00", "2027-03-28T06:30Z", True),
        ("daily 08:00-18:00", "2027-10-30T16:30Z", False),
        ("daily 08:00-18:00", "2027-10-31T16:30Z", True),
        ("sun 02:00-03:00", "2027-10-31T00:30Z", True),
        ("sun 02:00-03:00", "2027-10-31T01:30Z", True),
        ("sun 02:00-03:00", "2027-03-28T01:30Z", False),
        ("mon-fri 8-18", "2027-01-08T17:59+01:00", True),
        ("mon-fri 8-18", "2027-01-08T18:00+01:00", False),
        ("mon-fri 8-18", "2027-01-09T12:00+01:00", False),
        ("sun 22:00-06:00", "2027-01-11T05:59+01:00", True),
        ("sun 22:00-06:00", "2027-01-10T05:00+01:00", False),
    ],
)
def test_hours_are_wall_clock_time(hours, time, expected):
    schedule = GroupSchedule(group="staff", scanner=None, hours=hours, timezone="Europe/Berlin")
    assert is_open(schedule, datetime.fromisoformat(time).timestamp()) == expected


@pytest.mark.parametrize(
    "hours", ["Monday - Wednesday 8 - 12:30; sat 9-10", "mon,tue,wed 08.00\u201312.30 SAT 09:00-10:00"]
)
def test_spellings_are_equivalent(hours):
    assert parse_hours(hours) == parse_hours("mon-wed 08:00-12:30, sat 09:00-10:00")


@pytest.mark.parametrize(
    "hours",
    ["", "mon", "8-18", "mon 8", "s 8-9", "mon 8-25", "mon 8-8", "mon 8-9 tue", "mon 9-5", "mon 09:00-05:00"],
)
def test_invalid_or_ambiguous_hours_are_refused(hours):
    with pytest.raises(InputError):
        parse_hours(hours)


def test_timezone_is_validated():
    assert resolve_timezone("europe/berlin") == "Europe/Berlin"
    with pytest.raises(InputError, match="not a time zone"):
        resolve_timezone("../passwd")
