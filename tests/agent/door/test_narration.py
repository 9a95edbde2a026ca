from types import SimpleNamespace

from agent.door.narration import print_door_changes
from agent.messages.door import DoorState


def test_a_refusal_during_a_pulse_is_not_described_as_unlocking():
    states, listeners, messages = [DoorState(lock="locked", feedback="ready")], [], []
    door = SimpleNamespace(get_state=lambda: states[-1], subscribe_to_changes=listeners.append)
    print_door_changes(door, lambda message: messages.append(message.partition("door: ")[2]))
    for lock, feedback in [("unlocked", "accepted"), ("unlocked", "refused"), ("locked", "ready")]:
        states.append(DoorState(lock=lock, feedback=feedback))
        listeners[0]()
    assert messages == ["unlocked, feedback: accepted", "feedback: refused", "locked"]
