"""A multi-value register: a CRDT that keeps every concurrent write."""

import secrets
from dataclasses import dataclass
from typing import Any


def merge_sets[T: Any](first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    """Return the union as a sorted tuple, so that equal sets are serialised equally."""
    return first if first == second else tuple(sorted({*first, *second}))


@dataclass(frozen=True, slots=True)
class Register[T]:
    """Each write has a random id, and supersedes exactly the writes that its author had seen.

    This causal history replaces a version vector. A counter for each replica would be reused by a gallery
    that is cloned or rolled back, whose next writes would then supersede a revocation that it never saw.
    """

    writes: tuple[tuple[str, T], ...] = ()
    """The id and value of each write that is not superseded."""
    superseded: tuple[str, ...] = ()

    @property
    def values(self) -> list[T]:
        """More than one if they were written concurrently."""
        return [value for _, value in self.writes]

    @property
    def history(self) -> set[str]:
        """The ids of all known writes."""
        return {*self.superseded, *(write_id for write_id, _ in self.writes)}

    def write_value(self, value: T) -> Register[T]:
        return Register(((secrets.token_hex(6), value),), tuple(sorted(self.history)))

    def shares_history(self, other: Register[T]) -> bool:
        return not self.history.isdisjoint(other.history)

    def merge_register(self, other: Register[T]) -> Register[T]:
        if self == other:
            return self
        superseded = {*self.superseded, *other.superseded}
        writes = {write for write in (*self.writes, *other.writes) if write[0] not in superseded}
        return Register(tuple(sorted(writes, key=repr)), tuple(sorted(superseded)))


EMPTY_REGISTER: Register[Any] = Register()
