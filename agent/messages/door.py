"""A door's part of the `state` message, and its events."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from device_drivers.origin import Origin

DoorAlarm = Literal["held_open", "forced_open"]
DoorEventType = Literal["unlocked", "locked", "opened", "closed", "exit_button", "held_open", "forced_open"]


class DoorState(BaseModel):
    """The door's devices. A field is null if its device is not configured."""

    model_config = ConfigDict(frozen=True)

    lock: Literal["locked", "unlocked"] | None = None
    position: Literal["closed", "open"] | None = None
    alarm: DoorAlarm | None = Field(default=None, description="Cleared when the door closes.")
    feedback: Literal["ready", "accepted", "refused", "try_again", "fault"] | None = None
    panel: Literal["online", "offline"] | None = Field(default=None, description="The OSDP control panel.")


class DoorEvent(BaseModel):
    """A change at a scanner's door. It is not signed, and must not open anything."""

    model_config = ConfigDict(frozen=True)

    event: DoorEventType
    scanner: str
    time: str
    origin: Origin
    decision_id: str | None = Field(default=None, description="The match that caused an `unlocked` event.")
