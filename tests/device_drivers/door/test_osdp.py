"""The OSDP reader against libosdp's own control panel, on a pseudo-terminal."""

import asyncio
import contextlib
import os
import tty

import osdp
import pytest
from osdp import commands, events

from crossvein import InputError
from device_drivers.door.patterns import FeedbackSignal
from device_drivers.door.settings import DoorSettings, OsdpSettings
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.registry import create_door_devices
from tests.support.tasks import wait_until

ADDRESS, KEY = 5, bytes(range(100, 116))


class PanelChannel(osdp.Channel):
    """The panel's end of the bus. `port` is the reader's end."""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port, self.received_bytes, self.is_transmitting = os.ttyname(self._slave), bytearray(), True

    def read(self, max_bytes):
        with contextlib.suppress(BlockingIOError):
            self.received_bytes += (data := os.read(self._master, max_bytes))
            return data
        return b""

    def write(self, buf):
        return os.write(self._master, buf) if self.is_transmitting else 0

    def flush(self):
        self.read(4096)

    def close(self):
        os.close(self._master)
        os.close(self._slave)


@contextlib.contextmanager
def run_panel(channel, key=KEY):
    flags = [osdp.LibFlag.EnforceSecure] if key else []
    panel = osdp.ControlPanel([osdp.PDInfo(ADDRESS, channel, key, flags=flags)], osdp.LogLevel.Emergency)
    panel.start()
    try:
        yield panel
    finally:
        panel.teardown()


@pytest.fixture
def channel():
    with contextlib.closing(PanelChannel()) as panel_channel:
        yield panel_channel


@pytest.fixture
def create_reader(tmp_path):
    def create(port, key_text=None):
        (tmp_path / "osdp.key").write_text(key_text or f"{KEY.hex()}\n")
        settings = OsdpSettings(
            port=str(port), key_file=tmp_path / "osdp.key", address=ADDRESS, facility_code=21
        )
        return create_door_devices(DoorSettings(), settings).reader

    return create


@pytest.fixture
async def reader_and_panel(create_reader, channel):
    async with create_reader(channel.port) as reader:
        with run_panel(channel) as panel:
            await wait_until(lambda: reader.is_online and panel.is_sc_active(ADDRESS))
            yield reader, panel


async def receive_card(panel):
    event = await asyncio.to_thread(panel.get_event, ADDRESS, 20)
    assert isinstance(event, events.CardRead)
    return event


def get_card_number(card):
    return int.from_bytes(card.data) >> 7 & 0xFFFF


async def test_credential_reaches_the_panel_encrypted(reader_and_panel, channel):
    reader, panel = reader_and_panel
    await reader.report_credential(15890, timeout_s=20)
    card = await receive_card(panel)
    assert (card.format, card.bits, card.data) == (osdp.CardFormat.Wiegand, 26, bytes.fromhex("8a9f0900"))
    assert card.data not in channel.received_bytes


async def test_unpolled_credential_is_never_delivered_later(reader_and_panel, channel):
    reader, panel = reader_and_panel
    channel.is_transmitting = False
    await asyncio.sleep(0.3)
    with pytest.raises(DeviceFault, match="did not poll"):
        await reader.report_credential(1, timeout_s=0.1)
    channel.is_transmitting = True
    await wait_until(lambda: reader.is_online)
    await reader.report_credential(2, timeout_s=20)
    assert get_card_number(await receive_card(panel)) == 2


@pytest.mark.parametrize("panel_key", [None, bytes(range(16))], ids=["no key", "wrong key"])
async def test_panel_without_the_key_gets_no_credential(create_reader, channel, panel_key):
    async with create_reader(channel.port) as reader:
        with run_panel(channel, panel_key) as panel:
            await wait_until(lambda: len(channel.received_bytes) > 60)
            await asyncio.sleep(0.3)
            with pytest.raises(DeviceFault, match="no secure channel") as raised:
                await reader.report_credential(1)
            assert panel.get_event(ADDRESS, timeout=0.1) is None
    assert raised.value.code == FaultCode.PANEL_OFFLINE


@pytest.mark.parametrize(
    ("colour", "expected_signal"),
    [(osdp.LEDColor.Green, FeedbackSignal.ACCEPTED), (osdp.LEDColor.Red, FeedbackSignal.REFUSED)],
)
async def test_panel_led_command_becomes_a_signal(reader_and_panel, colour, expected_signal):
    reader, panel = reader_and_panel
    await reader.report_credential(1, timeout_s=20)
    panel.submit_command(
        ADDRESS, commands.LED(permanent=commands.PermanentLEDParams(on_count=1, on_color=osdp.LEDColor.Red))
    )
    panel.submit_command(
        ADDRESS,
        commands.LED(temporary=commands.TemporaryLEDParams(on_count=5, on_color=colour, timer_count=10)),
    )
    async with asyncio.timeout(20):
        assert await reader.wait_for_panel_signal() is expected_signal


async def test_panel_cannot_change_the_key(reader_and_panel, channel):
    reader, panel = reader_and_panel
    statuses = []
    panel.set_command_completion_handler(lambda *arguments: statuses.append(arguments[-1]))
    panel.submit_command(ADDRESS, commands.Keyset(data=bytes(range(16))))
    await wait_until(lambda: statuses)
    assert statuses == [osdp.CompletionStatus.Failed]
    await wait_until(lambda: reader.is_online)


async def test_port_that_appears_late_is_opened(create_reader, channel, tmp_path):
    async with create_reader(tmp_path / "ttyUSB0") as reader:
        await asyncio.sleep(0.1)
        with pytest.raises(DeviceFault, match="no secure channel"):
            await reader.report_credential(1)
        (tmp_path / "ttyUSB0").symlink_to(channel.port)
        with run_panel(channel):
            await wait_until(lambda: reader.is_online)


@pytest.mark.parametrize(
    ("key_text", "message"),
    [
        ("abc", "32 hexadecimal"),
        ("ab" * 15, "32 hexadecimal"),
        ("00" * 16, "not secret"),
        (b"0123456789:;<=>?".hex(), "not secret"),
    ],
)
def test_invalid_key_is_rejected(create_reader, key_text, message):
    with pytest.raises(InputError, match=message):
        create_reader("port", key_text)
