"""The latest decisions with their probes, in memory only."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from agent.access.decision_service import DecisionEvent
from agent.messages.decision import Decision
from crossvein.arrays import Array
from crossvein.image import downscale_sample

_MAX_ENTRIES = 30


@dataclass
class DecisionHistoryEntry:
    decision: Decision
    image: Array | None
    """The probe, if it was compared and its person has not been removed."""

    @property
    def person_id(self) -> str | None:
        """The person who was recognised, whether admitted or refused."""
        return self.decision.person_id or self.decision.refused_person_id


class DecisionHistory:
    def __init__(self) -> None:
        self._entries: deque[DecisionHistoryEntry] = deque(maxlen=_MAX_ENTRIES)

    def __iter__(self) -> Iterator[DecisionHistoryEntry]:
        """Iterate from the newest entry to the oldest."""
        return iter(self._entries)

    def record_decision(self, event: DecisionEvent) -> None:
        image = None if event.image is None else downscale_sample(event.image)
        self._entries.appendleft(DecisionHistoryEntry(event.decision, image))

    def find_entry(self, decision_id: str) -> DecisionHistoryEntry | None:
        return next((entry for entry in self._entries if entry.decision.id == decision_id), None)

    def erase_probes(self, person_id: str) -> None:
        for entry in self._entries:
            if entry.person_id == person_id:
                entry.image = None
