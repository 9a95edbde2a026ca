"""Replicated settings of a whole site: schedules, audit retention, and the state of its upgrade."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent.gallery.register import EMPTY_REGISTER, Register
from agent.messages.people import GroupSchedule

RETENTION_KEY = "retention"
DEFAULT_RETENTION_DAYS = 365


@dataclass(frozen=True, slots=True)
class SiteSetting:
    key: str
    register: Register[str | None] = EMPTY_REGISTER

    @property
    def values(self) -> list[str]:
        """More than one if they were written concurrently. A concurrent deletion loses."""
        return list(dict.fromkeys(filter(None, self.register.values)))

    def write_value(self, value: str | None) -> SiteSetting:
        return SiteSetting(self.key, self.register.write_value(value))

    def merge_state(self, other: SiteSetting) -> SiteSetting:
        return SiteSetting(self.key, self.register.merge_register(other.register))

    def list_schedules(self) -> list[GroupSchedule]:
        """Return the schedules of a schedule's setting, all of which apply. Any other setting has none."""
        if not self.key.startswith("schedule/"):
            return []
        _, scanner, group = self.key.split("/", 2)
        return [
            GroupSchedule(group=group, scanner=scanner or None, timezone=timezone, hours=hours)
            for timezone, hours in (value.split(" ", 1) for value in self.values)
        ]


def format_schedule_key(group: str, scanner: str | None) -> str:
    return f"schedule/{scanner or ''}/{group}"


def get_retention_days(settings: Mapping[str, SiteSetting]) -> int:
    """Of concurrent values the longest wins, because expiry cannot be undone."""
    values = settings[RETENTION_KEY].values if RETENTION_KEY in settings else []
    return max(map(int, values), default=DEFAULT_RETENTION_DAYS)


def create_legacy_marker(site: str) -> SiteSetting:
    """Return the setting that says that `site` may have scanners of release 0.1, until it is overwritten."""
    return SiteSetting(f"legacy/{site}", Register((("legacy", "true"),)))
