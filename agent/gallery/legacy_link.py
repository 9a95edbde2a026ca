"""Ties a person to the name under which release 0.1 knows them, and to their groups there."""

import hashlib
from dataclasses import dataclass, replace

from agent.gallery.register import Register, merge_sets

_WRITE_PREFIX = "legacy/"


def format_write_id(version: int, groups: tuple[str, ...]) -> str:
    """Return the id under which every replica enters one change of groups by release 0.1."""
    return f"{_WRITE_PREFIX}{version}/{hashlib.sha256(' '.join(groups).encode()).hexdigest()[:8]}"


def _parse_version(write_id: str) -> int:
    return int(write_id.split("/")[1])


@dataclass(frozen=True, slots=True)
class LegacyLink:
    """Release 0.1 identifies a person by a hash of the name, and by how often that name was removed."""

    site: str | None
    """None if the gallery was in no site."""
    pseudonym: str
    generation: int
    version: int = 0
    groups: tuple[str, ...] = ()
    """With `version`, what scanners of release 0.1 are sent."""
    projections: tuple[str, ...] = ()
    """Write ids of what this release has sent them. When those come back, they are not changes."""

    def project_groups(self, groups: tuple[str, ...], version: int) -> LegacyLink:
        projections = merge_sets(self.projections, (format_write_id(version, groups),))
        return replace(self, version=version, groups=groups, projections=projections)

    def merge_link(self, other: LegacyLink | None) -> LegacyLink:
        """Merge as release 0.1 does: the higher version wins, and equal versions intersect their groups."""
        if other is None or other == self:
            return self
        latest = max(self, other, key=lambda link: link.version)
        groups = latest.groups if self.version != other.version else set(self.groups) & set(other.groups)
        projections = merge_sets(self.projections, other.projections)
        return replace(latest, groups=tuple(sorted(groups)), projections=projections)

    def select_group_sets(self, register: Register[tuple[str, ...]]) -> list[tuple[str, ...]]:
        """Return the register's concurrent values. Of those by release 0.1, only the latest counts."""
        legacy_ids = {write_id for write_id in register.history if write_id.startswith(_WRITE_PREFIX)}
        changes = legacy_ids.difference(self.projections)
        latest_version = max(map(_parse_version, changes), default=0)
        return [
            groups
            for write_id, groups in register.writes
            if write_id not in legacy_ids
            or (write_id in changes and _parse_version(write_id) == latest_version)
        ]
