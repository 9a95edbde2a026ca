"""A person's replicated attributes: a state-based CRDT, whose copies merge alike in any order."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from enum import IntEnum

from agent.gallery.legacy_link import LegacyLink
from agent.gallery.register import EMPTY_REGISTER, Register, merge_sets
from agent.messages.times import to_unix_time


class Removal(IntEnum):
    NONE = 0
    KEEP_AUDIT = 1
    ANONYMISE_AUDIT = 2


def generate_id() -> str:
    """Return a random id for a person or a capture."""
    return secrets.token_hex(16)


@dataclass(frozen=True, slots=True)
class PersonState:
    """Each property resolves its register's concurrent writes to the most restrictive value."""

    person_id: str
    names: Register[str] = EMPTY_REGISTER
    group_sets: Register[tuple[str, ...]] = EMPTY_REGISTER
    suspensions: Register[bool] = EMPTY_REGISTER
    validity_starts: Register[str | None] = EMPTY_REGISTER
    validity_ends: Register[str | None] = EMPTY_REGISTER
    credential_numbers: Register[int | None] = EMPTY_REGISTER
    removed_captures: tuple[str, ...] = ()
    """Tombstones of captures."""
    duplicate_captures: tuple[tuple[str, str], ...] = ()
    """Pairs of an own capture and another person's that matches it."""
    distinct_people: tuple[str, ...] = ()
    """The ids of those whom an operator has declared to be somebody else."""
    removal: Removal = Removal.NONE
    """Any other value than `NONE` makes this a tombstone, which has no attributes."""
    legacy: LegacyLink | None = None

    @property
    def is_enrolled(self) -> bool:
        """False for a tombstone, and for a person of release 0.1 whose first capture has not arrived."""
        return bool(self.names.writes)

    @property
    def name(self) -> str:
        return self.names.writes[-1][1] if self.names.writes else ""

    @property
    def groups(self) -> tuple[str, ...]:
        group_sets = self.legacy.select_group_sets(self.group_sets) if self.legacy else self.group_sets.values
        if len(group_sets) > 1:
            return tuple(sorted(set(group_sets[0]).intersection(*group_sets)))
        return group_sets[0] if group_sets else ()

    @property
    def is_suspended(self) -> bool:
        return any(self.suspensions.values)

    @property
    def valid_from(self) -> str | None:
        return max(filter(None, self.validity_starts.values), key=to_unix_time, default=None)

    @property
    def valid_until(self) -> str | None:
        return min(filter(None, self.validity_ends.values), key=to_unix_time, default=None)

    @property
    def credential_number(self) -> int | None:
        numbers = set(self.credential_numbers.values)
        return numbers.pop() if len(numbers) == 1 else None

    @property
    def revision(self) -> str:
        registers = (self.names, self.group_sets, self.suspensions, self.validity_starts, self.validity_ends)
        writes = [register.writes for register in (*registers, self.credential_numbers)]
        return hashlib.sha256(repr((writes, self.removed_captures)).encode()).hexdigest()[:16]

    def set_groups(self, groups: tuple[str, ...]) -> PersonState:
        legacy = self.legacy and self.legacy.project_groups(groups, self.legacy.version + 1)
        return replace(self, group_sets=self.group_sets.write_value(groups), legacy=legacy)

    def merge_state(self, other: PersonState) -> PersonState:
        """Return the least upper bound of two states of one person."""
        legacy = self.legacy.merge_link(other.legacy) if self.legacy else other.legacy
        removed_captures = merge_sets(self.removed_captures, other.removed_captures)
        if removal := max(self.removal, other.removal):
            legacy = legacy and LegacyLink(legacy.site, legacy.pseudonym, legacy.generation)
            return PersonState(
                self.person_id, removed_captures=removed_captures, removal=removal, legacy=legacy
            )
        return PersonState(
            self.person_id,
            self.names.merge_register(other.names),
            self.group_sets.merge_register(other.group_sets),
            self.suspensions.merge_register(other.suspensions),
            self.validity_starts.merge_register(other.validity_starts),
            self.validity_ends.merge_register(other.validity_ends),
            self.credential_numbers.merge_register(other.credential_numbers),
            removed_captures,
            merge_sets(self.duplicate_captures, other.duplicate_captures),
            merge_sets(self.distinct_people, other.distinct_people),
            legacy=legacy,
        )
