"""Entries of the audit log, and queries of it."""

import secrets

from pydantic import Field

from agent.messages.decision import format_timestamp
from agent.messages.people import FrozenModel

ANONYMISED_NAME = "(removed)"
DECISION_OUTCOMES = ("match", "no_match", "retry", "fault")


class AuditEntry(FrozenModel):
    time: str = Field(default_factory=format_timestamp)
    event: str
    by: str = ""
    person: str | None = None
    finger: str | None = None
    outcome: str | None = None
    """A decision's outcome, or the new value of a change."""
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    origin: str | None = None
    id: str | None = None
    """A decision's id."""
    scanner: str | None = None
    person_id: str | None = None
    entry_id: str = Field(default_factory=lambda: secrets.token_hex(12))
    is_anonymised: bool = False

    @property
    def is_decision(self) -> bool:
        return self.event in ("identify", "verify")

    def anonymise(self) -> AuditEntry:
        """Return a copy without the person. Only the entry of the removal itself keeps `person_id`."""
        return self.model_copy(
            update={
                "person": ANONYMISED_NAME,
                "person_id": self.person_id if self.event == "remove" else None,
                "finger": None,
                "outcome": self.outcome if self.is_decision else None,
                "is_anonymised": True,
            }
        )


class AuditQuery(FrozenModel):
    """All given fields must match. `person` is a name or id; `since` and `until` are inclusive."""

    person: str | None = None
    scanner: str | None = None
    event: str | None = None
    outcome: str | None = None
    since: str | None = None
    until: str | None = None


class AuditPage(FrozenModel):
    entries: list[AuditEntry]
    """Newest first."""
    total: int


class OutcomeCounts(FrozenModel):
    start: int
    """The start of the interval, in Unix time."""
    match: int = 0
    no_match: int = 0
    retry: int = 0
    fault: int = 0
