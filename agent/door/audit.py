"""Records a door's events in the audit log."""

from collections.abc import Callable

from agent.door.controller import DoorController
from agent.messages.door import DoorEvent

# A match has its own entry, and the other events follow from these.
_AUDITED_EVENTS = ("exit_button", "held_open", "forced_open")


def audit_door_events(door: DoorController, audit_event: Callable[..., None]) -> None:
    """`audit_event` is `GalleryWorker.audit_event`."""

    def record_event(event: DoorEvent) -> None:
        if event.event in _AUDITED_EVENTS:
            audit_event("door", "scanner", outcome=event.event, origin=event.origin, scanner=event.scanner)

    door.subscribe_to_events(record_event)
