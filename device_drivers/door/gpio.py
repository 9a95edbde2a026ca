"""Door devices on a Raspberry Pi's GPIO pins. Outputs are active high; contacts close to ground."""

import asyncio
from contextlib import AbstractContextManager, ExitStack, suppress

from gpiozero import InputDevice, OutputDevice

from device_drivers.door.interfaces import Contact, Feedback, Lock
from device_drivers.door.patterns import FeedbackOutputs
from device_drivers.faults import DeviceFault, FaultCode, translate_errors
from device_drivers.pin_backend import load_pin_backend

load_pin_backend()

_POLL_INTERVAL_S = 0.01
_DEBOUNCE_SAMPLES = 3


def _translate_pin_errors(pin: int | None) -> AbstractContextManager[None]:
    return translate_errors(FaultCode.DOOR_GPIO, f"cannot use GPIO {pin}")


def _open_output(pin: int, cleanup: ExitStack) -> OutputDevice:
    with _translate_pin_errors(pin):
        return cleanup.enter_context(OutputDevice(pin, initial_value=False))


class GpioLock(Lock):
    def __init__(self, pin: int) -> None:
        super().__init__()
        self._pin = pin

    def _open(self, cleanup: ExitStack) -> None:
        self._output = _open_output(self._pin, cleanup)

    def _write_output(self, *, unlocked: bool) -> None:
        with _translate_pin_errors(self._pin):
            self._output.value = unlocked


class GpioContact(Contact):
    """Polled, so that a state counts only once it is stable: a noise spike must not press an exit button."""

    def __init__(self, pin: int) -> None:
        super().__init__()
        self._pin = pin

    def _open(self, cleanup: ExitStack) -> None:
        with _translate_pin_errors(self._pin):
            self._input = cleanup.enter_context(InputDevice(self._pin, pull_up=True))
            self._record_state(bool(self._input.is_active))
        self._poll_pin(0)
        cleanup.callback(lambda: self._poll_timer.cancel())

    def _read_pin(self) -> bool:
        """An unreadable pin counts as open, which neither unlocks the door nor hides that it is open."""
        with suppress(DeviceFault), _translate_pin_errors(self._pin):
            return bool(self._input.is_active)
        return False

    def _poll_pin(self, changed_sample_count: int) -> None:
        changed_sample_count = changed_sample_count + 1 if self._read_pin() != self.is_closed else 0
        if changed_sample_count == _DEBOUNCE_SAMPLES:
            self._record_state(not self.is_closed)
            changed_sample_count = 0
        loop = asyncio.get_running_loop()
        self._poll_timer = loop.call_later(_POLL_INTERVAL_S, self._poll_pin, changed_sample_count)


class GpioFeedback(Feedback):
    def __init__(self, green_pin: int | None, red_pin: int | None, buzzer_pin: int | None) -> None:
        super().__init__()
        self._pins = (green_pin, red_pin, buzzer_pin)

    def _open(self, cleanup: ExitStack) -> None:
        self._outputs = [_open_output(pin, cleanup) if pin else None for pin in self._pins]

    def _write_outputs(self, outputs: FeedbackOutputs) -> None:
        for pin, output, is_on in zip(self._pins, self._outputs, outputs, strict=True):
            if output is not None:
                with _translate_pin_errors(pin):
                    output.value = is_on
