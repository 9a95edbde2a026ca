"""The scanner as an OSDP peripheral device, through libosdp. It requires the secure channel."""

import asyncio
import contextlib
import logging
import termios
import time
from collections.abc import Callable
from pathlib import Path

import osdp
import serial
from osdp import commands, events

from crossvein import InputError
from device_drivers.door.card_formats import encode_card
from device_drivers.door.interfaces import CredentialReader
from device_drivers.door.patterns import FeedbackSignal
from device_drivers.door.settings import OsdpSettings
from device_drivers.faults import DeviceFault, FaultCode

log = logging.getLogger(__name__)

_KEY_BYTES = 16
# SCBK-D, which the OSDP standard publishes.
_DEFAULT_KEY = bytes(range(0x30, 0x40))
_REOPEN_INTERVAL_S = 1
_PANEL_SIGNAL_TIMEOUT_S = 5
_CAPABILITIES = [
    osdp.PDCapability(osdp.Capability.CardDataFormat, 1, 0),
    osdp.PDCapability(osdp.Capability.LEDControl, 4, 1),
    osdp.PDCapability(osdp.Capability.AudibleControl, 2, 1),
]


def read_base_key(path: Path) -> bytes:
    """Read a secure channel base key of 32 hexadecimal digits. Raises `InputError`."""
    try:
        key = bytes.fromhex(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise InputError(f"{path}: an OSDP key is {2 * _KEY_BYTES} hexadecimal digits")
    if key == _DEFAULT_KEY or len(set(key)) == 1:
        raise InputError(f"{path}: this OSDP key is not secret; generate one with `openssl rand -hex 16`")
    return key


class OsdpReader(CredentialReader):
    """libosdp answers the panel on its own thread. The port is reopened whenever it fails."""

    def __init__(self, settings: OsdpSettings) -> None:
        self._settings, self._key = settings, read_base_key(settings.key_file)
        self._peripheral: osdp.PeripheralDevice | None = None
        self._report_lock = asyncio.Lock()
        self._panel_signal, self._panel_signal_available = FeedbackSignal.REFUSED, asyncio.Event()
        self._signal_deadline = 0.0

    @property
    def is_online(self) -> bool:
        return bool(self._peripheral and not self._channel.error and self._peripheral.is_sc_active())

    async def report_credential(self, number: int, timeout_s: float = 2) -> None:
        settings = self._settings
        data, bit_count = encode_card(settings.card_format, settings.facility_code, number)
        is_wiegand = settings.card_format.startswith("wiegand")
        card_format = osdp.CardFormat.Wiegand if is_wiegand else osdp.CardFormat.Unspecified
        try:
            async with asyncio.timeout(timeout_s), self._report_lock:
                await self._send_event(events.CardRead(format=card_format, data=data, bits=bit_count))
        except TimeoutError:
            raise DeviceFault(
                FaultCode.PANEL_OFFLINE, f"the panel did not poll within {timeout_s:g} s"
            ) from None

    async def wait_for_panel_signal(self) -> FeedbackSignal:
        await self._panel_signal_available.wait()
        self._panel_signal_available.clear()
        return self._panel_signal

    def _open(self, cleanup: contextlib.ExitStack) -> None:
        settings = self._settings
        self._loop = asyncio.get_running_loop()
        self._channel = cleanup.enter_context(contextlib.closing(_ReopeningChannel(settings)))
        osdp.set_log_handler(
            lambda _address, _level, message, _file, _line: log.debug("libosdp: %s", message)
        )
        info = osdp.PDInfo(
            settings.address,
            self._channel,
            self._key,
            flags=[osdp.LibFlag.EnforceSecure],
            baud_rate=settings.baud_rate,
        )
        self._peripheral = osdp.PeripheralDevice(
            info, osdp.PDCapabilities([*_CAPABILITIES]), osdp.LogLevel.Warning, self._handle_command
        )
        self._peripheral.start()
        cleanup.callback(setattr, self, "_peripheral", None)
        cleanup.callback(self._peripheral.teardown)

    async def _send_event(self, event: events.CardRead) -> None:
        if not (self._peripheral and self.is_online):
            cause = (
                self._peripheral and self._channel.error
            ) or "check the wiring, address, baud_rate and key"
            raise DeviceFault(FaultCode.PANEL_OFFLINE, f"no secure channel to the panel: {cause}")
        peripheral = self._peripheral
        statuses: asyncio.Queue[osdp.CompletionStatus] = asyncio.Queue()

        def post_status(_event: osdp.Event, status: osdp.CompletionStatus) -> None:
            self._loop.call_soon_threadsafe(statuses.put_nowait, status)

        peripheral.set_event_completion_handler(post_status)
        # An unread signal belongs to an earlier credential.
        self._panel_signal_available.clear()
        self._signal_deadline = time.monotonic() + _PANEL_SIGNAL_TIMEOUT_S
        try:
            if not peripheral.submit_event(event) or await statuses.get() != osdp.CompletionStatus.Ok:
                raise DeviceFault(FaultCode.PANEL_OFFLINE, "the credential could not be sent to the panel")
        finally:
            # A queued credential must not open the door when the panel returns.
            peripheral.flush_events()

    def _handle_command(self, command: osdp.Command) -> osdp.Command | None:
        """Runs on libosdp's thread."""
        assert self._peripheral
        # libosdp also queues every command, without limit.
        self._peripheral.get_command(timeout=-1)
        match command:
            case commands.LED():
                if (signal := _classify_led_command(command)) and time.monotonic() < self._signal_deadline:
                    self._signal_deadline = 0
                    self._loop.call_soon_threadsafe(self._store_panel_signal, signal)
            case commands.Status(type=osdp.StatusReportType.Local):
                # Neither tamper nor power failure.
                return commands.Status(type=command.type, report=bytes(2))
            case commands.Buzzer():
                pass
            case _:
                # This includes a new key or address, which would be lost at the next start.
                raise osdp.NakError(osdp.NakCode.Record)
        return None

    def _store_panel_signal(self, signal: FeedbackSignal) -> None:
        self._panel_signal = signal
        self._panel_signal_available.set()


def _classify_led_command(command: commands.LED) -> FeedbackSignal | None:
    """Green means granted and a temporary red means denied. A permanent red is the idle state."""
    temporary = command.temporary
    if temporary and temporary.control_code != osdp.TemporaryLEDControlCode.Set:
        temporary = None
    pattern = temporary or command.permanent
    if pattern and pattern.on_color == osdp.LEDColor.Green:
        return FeedbackSignal.ACCEPTED
    return FeedbackSignal.REFUSED if temporary and temporary.on_color == osdp.LEDColor.Red else None


class _ReopeningChannel(osdp.Channel):
    """A serial port that never raises into libosdp, and reopens after an error."""

    def __init__(self, settings: OsdpSettings) -> None:
        self.error: str | None = None
        """Why the port is closed, if it is."""
        self._port = serial.Serial(None, settings.baud_rate, timeout=0, write_timeout=0.5, exclusive=True)
        self._port.port = settings.port
        self._reopen_at = 0.0

    def read(self, max_bytes: int) -> bytes:
        return self._call_port(lambda: self._port.read(max_bytes)) or b""

    def write(self, buf: bytes) -> int:
        # libosdp retries after 0, which could deliver a credential late; -1 discards the packet.
        return self._call_port(lambda: self._port.write(buf)) or -1

    def flush(self) -> None:
        self._call_port(lambda: self._port.read(self._port.in_waiting))

    def close(self) -> None:
        self._port.close()

    def _call_port[Result](self, function: Callable[[], Result]) -> Result | None:
        if time.monotonic() < self._reopen_at:
            return None
        try:
            if not self._port.is_open:
                self._port.open()
                self.error = None
            return function()
        except (OSError, termios.error) as error:
            self.error, self._reopen_at = f"{self._port.port}: {error}", time.monotonic() + _REOPEN_INTERVAL_S
            self._port.close()
            return None
