"""The retained `state` message."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from agent.messages.door import DoorState
from agent.messages.limits import MAX_STATE_BYTES
from device_drivers.origin import Origin

Phase = Literal["starting", "waiting", "capturing", "deciding", "waiting_for_lift", "fault", "stopped"]
SiteStatus = Literal["connecting", "catching_up", "in_step", "cannot_store", "no_permission", "excluded"]
ScannerWarning = Literal["dirty_window", "mirrored_scanner"]
CaptureOperation = Literal["verify", "enroll"]

HEARTBEAT_INTERVAL_S = 15
"""A running scanner publishes its state at least this often."""


class State(BaseModel):
    """A scanner's activity and health."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    state: Phase = "starting"
    health: Literal["ok", "fault"] = "ok"
    fault: str | None = None
    warnings: list[str] = Field(
        default=[], description="`dirty_window` and `mirrored_scanner`; more may be added."
    )
    operation: CaptureOperation | None = Field(
        default=None, validation_alias="errand", serialization_alias="errand"
    )
    enrolled: int = 0
    captures: int = 0
    unusable_captures: int = 0
    pending_templates: int = 0
    conflicts: int = 0
    site: SiteStatus | None = None
    origin: Origin
    model: str
    matcher: str
    door: DoorState | None = None
    version: str | None = None
    started: str | None = Field(default=None, description="When the agent's process started, in RFC 3339.")
    time: str | None = Field(default=None, description="When this state was published, in RFC 3339.")


def parse_state(payload: bytes) -> State | None:
    """Return the state in `payload`, or None if it is invalid or above `MAX_STATE_BYTES`."""
    try:
        return State.model_validate_json(payload) if len(payload) <= MAX_STATE_BYTES else None
    except ValueError:
        return None
