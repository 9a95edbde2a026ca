"""Describes a virtual door in a terminal."""

from collections.abc import Callable

from agent.door.controller import DoorController
from agent.messages.door import DoorState


def print_door_changes(door: DoorController, print_message: Callable[[str], None]) -> None:
    """Call `print_message` whenever the lock changes or the feedback answers a presentation."""
    previous = door.get_state() or DoorState()

    def print_change() -> None:
        nonlocal previous
        state = door.get_state() or DoorState()
        # Only changes are named: a refusal during an earlier match's pulse must not read as "unlocked".
        changes = [str(state.lock)] if state.lock != previous.lock else []
        if state.feedback not in (previous.feedback, "ready", None):
            changes.append(f"feedback: {state.feedback}")
        if changes:
            print_message(f"          virtual door: {', '.join(changes)}")
        previous = state

    door.subscribe_to_changes(print_change)
