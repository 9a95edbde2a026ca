"""Weekly hours, in a time zone's wall-clock time."""

import re
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from agent.messages.people import GroupSchedule
from crossvein.errors import InputError

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_RANGES = {"daily": (0, 6), "weekdays": (0, 4), "weekends": (5, 6)}
_NOON_MINUTES, _DAY_MINUTES, _WEEK_MINUTES = 720, 1440, 7 * 1440
_TIME_RANGE = re.compile(r"([0-9]{1,2})(?:[:.]([0-5][0-9]))?-([0-9]{1,2})(?:[:.]([0-5][0-9]))?")


class InvalidScheduleError(InputError):
    def __init__(self, token: str) -> None:
        super().__init__(f"{token!r} is not valid: write hours as 'mon-fri 08:00-18:00, sat 09:00-12:00'")


@lru_cache(maxsize=1024)
def parse_hours(hours: str) -> tuple[tuple[int, int], ...]:
    """Return each window's start, from Monday 00:00, and its length, in minutes.

    `hours` is a sequence of days followed by time ranges. A range that ends before it starts continues into
    the next day. Raises `InvalidScheduleError`.
    """
    windows: list[tuple[int, int]] = []
    days: list[int] = []
    has_range = False
    for token in re.findall(r"[^\s,;]+", re.sub(r"\s*[-\u2013]\s*", "-", hours.casefold())):
        if token[0].isdigit():
            if not days:
                raise InvalidScheduleError(hours)
            start, length = _parse_time_range(token)
            windows += [(day * _DAY_MINUTES + start, length) for day in days]
        else:
            days = [*([] if has_range else days), *_parse_day_range(token)]
        has_range = token[0].isdigit()
    if not has_range:
        raise InvalidScheduleError(hours)
    return tuple(windows)


def is_open(schedule: GroupSchedule, unix_time: float) -> bool:
    try:
        local_time = datetime.fromtimestamp(unix_time, ZoneInfo(schedule.timezone))
    except ZoneInfoNotFoundError:
        # Another scanner's time zone database may be newer.
        return False
    minute = local_time.weekday() * _DAY_MINUTES + local_time.hour * 60 + local_time.minute
    return any((minute - start) % _WEEK_MINUTES < length for start, length in parse_hours(schedule.hours))


def resolve_timezone(name: str | None) -> str:
    """Return the IANA spelling of `name`, or by default this computer's zone."""
    from tzlocal import get_localzone_name

    name = name or get_localzone_name() or "UTC"
    for zone in available_timezones() - {"localtime"}:
        if zone.casefold() == name.casefold():
            return zone
    raise InputError(f"{name!r} is not a time zone: name one such as Europe/Berlin")


def _parse_day_range(token: str) -> list[int]:
    def parse_day(text: str) -> int:
        days = [day for day, name in enumerate(_DAY_NAMES) if name.startswith(text)]
        if len(days) != 1:
            raise InvalidScheduleError(token)
        return days[0]

    first_name, separator, last_name = token.partition("-")
    first, last = _DAY_RANGES.get(token) or map(
        parse_day, (first_name, last_name if separator else first_name)
    )
    return [(first + offset) % 7 for offset in range((last - first) % 7 + 1)]


def _parse_time_range(token: str) -> tuple[int, int]:
    if not (match := _TIME_RANGE.fullmatch(token)):
        raise InvalidScheduleError(token)
    start_hour, start_minute, end_hour, end_minute = map(int, match.groups("0"))
    start, end = 60 * start_hour + start_minute, 60 * end_hour + end_minute
    if start >= _DAY_MINUTES or end > _DAY_MINUTES or start == end:
        raise InvalidScheduleError(token)
    # `9-5` probably means until 17:00, and must not open the door all night.
    if end < start < _NOON_MINUTES:
        raise InputError(
            f"{token!r} ends before it starts: use the 24-hour clock, or for a night write 22:00-06:00"
        )
    return start, end - start if end > start else end + _DAY_MINUTES - start
