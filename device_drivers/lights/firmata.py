"""An Arduino with StandardFirmata. It ignores invalid commands silently, so each pin is read back."""

import time
from contextlib import ExitStack

import serial

from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.lights.blocking import BlockingLights, quantize_level

_START_SYSEX, _END_SYSEX, _REPORT_VERSION, _SET_PIN_MODE = 0xF0, 0xF7, 0xF9, 0xF4
_CAPABILITY_QUERY, _PIN_STATE_QUERY, _EXTENDED_ANALOG = 0x6B, 0x6D, 0x6F
_PWM_MODE = 3
_BOOT_TIMEOUT_S = 5


class FirmataLights(BlockingLights):
    pwm_hz = 490.2

    def _connect(self, cleanup: ExitStack) -> None:
        self._port = cleanup.enter_context(
            serial.Serial(self.settings.port, 57600, timeout=0.5, write_timeout=1, exclusive=True)
        )
        self._wait_for_version_report()
        pin_capabilities = self._send_query(_CAPABILITY_QUERY).split(b"\x7f")
        for pin in self.settings.outputs:
            if pin >= len(pin_capabilities) or _PWM_MODE not in pin_capabilities[pin][::2]:
                raise DeviceFault(FaultCode.LIGHTS_SETTING, f"pin {pin} of this board does not support PWM")
            self._port.write(bytes([_SET_PIN_MODE, pin, _PWM_MODE]))

    def _wait_for_version_report(self) -> None:
        deadline = time.monotonic() + _BOOT_TIMEOUT_S
        while time.monotonic() < deadline:
            self._port.write(bytes([_REPORT_VERSION]))
            if _REPORT_VERSION in self._port.read(3):
                # Discard the firmware name and the replies to earlier queries, which follow a boot.
                while self._port.read(256) and time.monotonic() < deadline + 1:
                    pass
                return
        message = f"no reply on {self.settings.port}: flash StandardFirmata to the board"
        raise DeviceFault(FaultCode.LIGHTS_LOST, message)

    def _write_levels(self, levels: tuple[float, ...]) -> None:
        for pin, level in zip(self.settings.outputs, levels, strict=True):
            high_bits, low_bits = divmod(quantize_level(level, 255), 128)
            self._port.write(bytes([_START_SYSEX, _EXTENDED_ANALOG, pin, low_bits, high_bits, _END_SYSEX]))
        self._verify_levels(levels)

    def _check_device(self) -> None:
        self._verify_levels(self.levels)

    def _verify_levels(self, levels: tuple[float, ...]) -> None:
        for pin, level in zip(self.settings.outputs, levels, strict=True):
            state = self._send_query(_PIN_STATE_QUERY, pin)
            duty = sum(septet << 7 * index for index, septet in enumerate(state[2:]))
            expected_duty = quantize_level(level, 255)
            if (state[:2], duty) != (bytes([pin, _PWM_MODE]), expected_duty):
                message = f"pin {pin} does not report PWM mode with duty {expected_duty}"
                raise DeviceFault(FaultCode.LIGHTS_LOST, message)

    def _send_query(self, query: int, *arguments: int) -> bytes:
        """Send a sysex query, and return the body of its reply."""
        self._port.write(bytes([_START_SYSEX, query, *arguments, _END_SYSEX]))
        reply = self._port.read_until(bytes([_END_SYSEX]), 4096)
        if _REPORT_VERSION in reply:
            raise DeviceFault(FaultCode.LIGHTS_LOST, "the Firmata board has restarted")
        _, header, body = reply.partition(bytes([_START_SYSEX, query + 1]))
        if not (header and body.endswith(bytes([_END_SYSEX]))):
            raise DeviceFault(FaultCode.LIGHTS_LOST, f"no reply from the Firmata board to query {query:#x}")
        return body[:-1]
