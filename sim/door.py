"""Virtual door devices, behind the interfaces of the hardware drivers."""

from dataclasses import dataclass, field

from device_drivers.door.interfaces import Contact, DoorDevices, Feedback, Lock
from device_drivers.door.patterns import OUTPUTS_OFF, FeedbackOutputs


class VirtualLock(Lock):
    unlock_count = 0
    """How many pulses have started or been restarted."""

    def _write_output(self, *, unlocked: bool) -> None:
        self.unlock_count += unlocked


class VirtualContact(Contact):
    def set_closed(self, is_closed: bool) -> None:
        """Operate the switch. Call it on the event loop."""
        self._record_state(is_closed)

    def press(self) -> None:
        """Close the switch and open it again."""
        self.set_closed(True)
        self.set_closed(False)


class VirtualFeedback(Feedback):
    outputs = OUTPUTS_OFF
    """The current state of the LEDs and the buzzer."""

    def _write_outputs(self, outputs: FeedbackOutputs) -> None:
        self.outputs = outputs


@dataclass(frozen=True)
class VirtualDoor(DoorDevices):
    """A shut, locked door with an exit button and feedback. It drives no hardware."""

    lock: VirtualLock = field(default_factory=VirtualLock)
    exit_button: VirtualContact = field(default_factory=VirtualContact)
    door_sensor: VirtualContact = field(default_factory=lambda: VirtualContact(is_closed=True))
    feedback: VirtualFeedback = field(default_factory=VirtualFeedback)

    def press_exit_button(self) -> None:
        """Press and release the exit button."""
        self.exit_button.press()

    def set_door_open(self, is_open: bool) -> None:
        """Open or shut the door."""
        self.door_sensor.set_closed(not is_open)
