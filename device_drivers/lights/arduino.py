"""An Arduino Uno R3 with the crossvein firmware. docs/hardware.md describes the protocol."""

import binascii
import time
from contextlib import ExitStack
from enum import IntFlag

import serial

from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.lights.blocking import BlockingLights, quantize_level
from device_drivers.settings import UNO_PWM_PINS

HELLO, ARM, SET_LEVELS = b"H", b"A", b"S"
_COMMAND_START, _REPLY_START, _PROTOCOL_VERSION = 0xA5, 0x5A, 1
_PAYLOAD_BYTES, _REPLY_BYTES = 7, 6
REPLY_TIMEOUT_S, _BOOT_TIMEOUT_S = 0.3, 5


class Status(IntFlag):
    """The flags byte of a reply."""

    INTERLOCK_OPEN = 1
    FINGER_PRESENT = 2
    ARMED = 4
    TIMED_OUT = 8
    RESTARTED = 16
    COOLDOWN = 32
    REJECTED = 64


# In order of precedence.
_FAULTS = {
    Status.RESTARTED: (FaultCode.LIGHTS_LOST, "the light controller has restarted"),
    Status.INTERLOCK_OPEN: (
        FaultCode.INTERLOCK_OPEN,
        "the interlock is open: close it, or connect pin 2 to ground",
    ),
    Status.COOLDOWN | Status.REJECTED: (
        FaultCode.LASER_TIME_LIMIT,
        "the lasers reached their duty cycle limit",
    ),
    Status.REJECTED: (FaultCode.LASER_DISARMED, "the light controller has disarmed the lasers"),
}


def encode_command(opcode: bytes, sequence_number: int, payload: bytes = b"") -> bytes:
    """Return the 12-byte command frame, with its CRC."""
    body = bytes([_COMMAND_START, *opcode, sequence_number]) + payload.ljust(_PAYLOAD_BYTES, b"\0")
    return body + binascii.crc_hqx(body, 0).to_bytes(2)


class ArduinoLights(BlockingLights):
    pwm_hz = 7812.5
    check_interval_s = 0

    def _connect(self, cleanup: ExitStack) -> None:
        self._sequence_number, self._is_armed = 0, False
        self._port = cleanup.enter_context(
            serial.Serial(
                self.settings.port, 115200, timeout=REPLY_TIMEOUT_S, write_timeout=1, exclusive=True
            )
        )
        # Opening the port resets an Uno, which ignores input until it has booted.
        deadline = time.monotonic() + _BOOT_TIMEOUT_S
        while self._send_command(HELLO) is None:
            if time.monotonic() > deadline:
                message = f"no reply on {self.settings.port}: flash the crossvein firmware to the board"
                raise DeviceFault(FaultCode.LIGHTS_LOST, message)

    def _write_levels(self, levels: tuple[float, ...]) -> None:
        level_by_pin = dict(zip(self.settings.outputs, levels, strict=True))
        laser_mask = sum(1 << UNO_PWM_PINS.index(pin) for pin in set(self.settings.lasers))
        is_laser_on = any(level_by_pin[pin] for pin in self.settings.lasers)
        # Arm only on the transition to on, so that a laser that the firmware turned off stays off.
        if is_laser_on and not self._is_armed:
            self._send_checked_command(ARM)
        self._is_armed = is_laser_on
        duties = [quantize_level(level_by_pin.get(pin, 0), 255) for pin in UNO_PWM_PINS]
        self._send_checked_command(SET_LEVELS, bytes([*duties, laser_mask]))

    def _check_device(self) -> None:
        self._write_levels(self.levels)

    def _send_checked_command(self, opcode: bytes, payload: bytes = b"") -> None:
        if (status := self._send_command(opcode, payload)) is None:
            message = f"no valid reply from the light controller within {REPLY_TIMEOUT_S} s"
            raise DeviceFault(FaultCode.LIGHTS_LOST, message)
        if self.settings.finger_switch:
            self.finger_switch = Status.FINGER_PRESENT in status
        if Status.TIMED_OUT in status:
            self.changed_at = time.monotonic()
        for flags, (code, message) in _FAULTS.items():
            if flags in status:
                raise DeviceFault(code, message)

    def _send_command(self, opcode: bytes, payload: bytes = b"") -> Status | None:
        """Return the reply's status, or None if the reply is missing or invalid."""
        self._sequence_number = (self._sequence_number + 1) % 256
        self._port.reset_input_buffer()
        self._port.write(encode_command(opcode, self._sequence_number, payload))
        reply = self._port.read(_REPLY_BYTES)
        expected_header = bytes([_REPLY_START, _PROTOCOL_VERSION, self._sequence_number])
        is_valid = (
            len(reply) == _REPLY_BYTES and reply[:3] == expected_header and not binascii.crc_hqx(reply, 0)
        )
        return Status(reply[3]) if is_valid else None
