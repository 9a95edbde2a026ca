"""Parses dates and times as users type them."""

import contextlib
import re
from datetime import date, datetime, time, timedelta

from crossvein.errors import InputError

_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MIN_YEAR, _MAX_YEAR = 1970, 2999
# A field that the text omits takes its value from the default, and so differs between these two.
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))


class InvalidTimeError(InputError):
    pass


def parse_time(text: str, is_end: bool = False) -> datetime:
    """Return the time that `text` names, with its offset. Without one, `text` is local time.

    A date alone is the start of that day, or its last millisecond if `is_end`. Raises `InvalidTimeError`,
    also if the order of day and month is ambiguous.
    """
    value = _parse_date_or_time(text.strip())
    if not _MIN_YEAR <= value.year <= _MAX_YEAR:
        raise InvalidTimeError(f"{text!r} is not between the years {_MIN_YEAR} and {_MAX_YEAR}")
    if not isinstance(value, datetime):
        value = datetime.combine(value, time(23, 59, 59, 999_000) if is_end else time())
    return value if value.tzinfo else value.astimezone()


def parse_validity_limit(text: str, is_end: bool) -> str | None:
    """Return `text` in ISO 8601 as `parse_time` reads it, or None if it is empty or `none`."""
    if text.strip().casefold() in ("", "none"):
        return None
    return parse_time(text, is_end).isoformat(timespec="seconds")


def to_unix_time(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def _parse_date_or_time(text: str) -> date:
    if (day_offset := _DAY_OFFSETS.get(text.casefold())) is not None:
        return date.today() + timedelta(day_offset)
    with contextlib.suppress(ValueError):
        return date.fromisoformat(text)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    # No locale writes year-day-month, or month.day.year with full stops.
    is_year_first, is_dotted = re.match(r"\d{4}\D", text), re.match(r"\d\d?\. ?\d\d?\.", text)
    day_first_options = (False,) if is_year_first else (True,) if is_dotted else (True, False)
    readings = {_parse_free_form(text, is_day_first) for is_day_first in day_first_options}
    if len(readings) > 1:
        raise InvalidTimeError(f"{text!r} is ambiguous: write {' or '.join(sorted(map(str, readings)))}")
    return readings.pop()


def _parse_free_form(text: str, is_day_first: bool) -> date:
    from dateutil import parser

    def resolve_zone(name: str | None, offset_s: int | None) -> int | None:
        if name and offset_s is None:
            raise ValueError(name)
        return offset_s

    with contextlib.suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(text, dayfirst=is_day_first, default=default, tzinfos=resolve_zone)
            for default in _DEFAULTS
        )
        if first.date() == second.date():
            return first if first.hour == second.hour else first.date()
    raise InvalidTimeError(f"{text!r} is not a date: write it as 2027-01-31 or 2027-01-31T17:30")
