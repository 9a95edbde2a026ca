"""The outcome of an attempt, as `--json` prints it and as MQTT carries it."""

import time
import uuid
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from crossvein.errors import Reason
from device_drivers.origin import Origin

Outcome = Literal["match", "no_match", "retry", "fault"]


def format_timestamp(unix_time: float | None = None) -> str:
    """Format `unix_time`, by default the current time, as RFC 3339 in UTC with milliseconds."""
    utc_time = datetime.fromtimestamp(time.time() if unix_time is None else unix_time, UTC)
    return utc_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def escape_surrogates(text: str) -> str:
    """Escape the surrogates of an undecodable file name, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()


class RecognitionResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    mode: Literal["identify", "verify", "compare"] = "identify"
    outcome: Outcome
    reason: str | None = None
    message: str | None = None
    person: str | None = None
    person_id: str | None = None
    finger: str | None = None
    score: float | None = None
    threshold: float | None = None
    matcher: str
    source: str | None = None
    elapsed_ms: float | None = None
    best_candidate: tuple[str, int] | None = Field(default=None, exclude=True)
    """The id of the best-scoring capture, and the probe's position in its frame. Never serialised."""
    credential_number: int | None = Field(default=None, exclude=True, repr=False)
    """For an access control panel. Never serialised, since a card could be cloned from it."""
    # Who was recognised but not admitted. For the page and the audit log; never serialised.
    refused_person: str | None = Field(default=None, exclude=True)
    refused_person_id: str | None = Field(default=None, exclude=True)
    refused_finger: str | None = Field(default=None, exclude=True)

    @classmethod
    def create_retry(cls, reason: Reason, matcher: str) -> Self:
        return cls(outcome="retry", reason=reason.value, message=reason.advice, matcher=matcher)

    @classmethod
    def create_fault(cls, reason: str, error: Exception | str, matcher: str) -> Self:
        return cls(outcome="fault", reason=reason, message=escape_surrogates(str(error)), matcher=matcher)

    def attach_source(self, source: str | None, started_at: float) -> Self:
        """Return a copy with `source`, and with `elapsed_ms` counted from the monotonic time `started_at`."""
        elapsed_ms = round(1000 * (time.monotonic() - started_at), 1)
        return self.model_copy(
            update={"source": source and escape_surrogates(source), "elapsed_ms": elapsed_ms}
        )


class Decision(RecognitionResult):
    """One attempt at a scanner. `signature` is a JWT that holds all the other fields."""

    id: str
    scanner: str
    time: str
    expires: str
    origin: Origin
    request_id: str | None = None
    signature: str | None = None

    @classmethod
    def from_result(
        cls, result: RecognitionResult, scanner_id: str, origin: Origin, age_s: float, lifetime_s: float
    ) -> Self:
        """Create an unsigned decision, dated at its frame's capture `age_s` ago so that delay counts."""
        captured_at = time.time() - age_s
        return cls(
            **dict(result),
            id=str(uuid.uuid4()),
            scanner=scanner_id,
            origin=origin,
            time=format_timestamp(captured_at),
            expires=format_timestamp(captured_at + lifetime_s),
        )
