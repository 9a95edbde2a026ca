import asyncio
import contextlib
import time
from dataclasses import replace

import pytest

from agent.door.audit import audit_door_events
from agent.door.controller import DoorController
from device_drivers.door.interfaces import CredentialReader, DoorDevices
from device_drivers.door.patterns import FeedbackSignal
from device_drivers.door.settings import DoorSettings
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.registry import create_door_devices
from sim.door import VirtualDoor, VirtualFeedback, VirtualLock
from tests.support.decisions import create_decision
from tests.support.tasks import wait_until


@contextlib.asynccontextmanager
async def operate_door(devices, **settings):
    """Yield the controller and the list of its events' names."""
    door, events = DoorController(devices, DoorSettings(**{"pulse_s": 60} | settings), "door", "live"), []
    door.subscribe_to_events(lambda event: events.append(event.event))
    async with door.operate():
        yield door, events


def send_decision(door, lifetime_s=100, **fields):
    door.handle_decision(create_decision(**fields), time.monotonic() + lifetime_s)


async def test_a_match_pulses_the_lock():
    async with operate_door(devices := VirtualDoor(), pulse_s=0.1) as (door, events):
        send_decision(door)
        assert (door.get_state().lock, door.get_state().feedback) == ("unlocked", "accepted")
        await wait_until(lambda: door.get_state().lock == "locked")
    assert (events, devices.lock.unlock_count) == (["unlocked", "locked"], 1)


@pytest.mark.parametrize(
    ("fields", "feedback"),
    [
        ({"outcome": "no_match"}, "refused"),
        ({"outcome": "retry"}, "try_again"),
        ({"outcome": "fault"}, "try_again"),
        ({"lifetime_s": 0}, "try_again"),
        ({"origin": "replay"}, None),
        ({"origin": "simulated"}, None),
    ],
)
async def test_no_other_decision_unlocks(fields, feedback):
    async with operate_door(devices := VirtualDoor()) as (door, _):
        send_decision(door, **fields)
        assert (devices.lock.unlock_count, door.get_state().feedback) == (0, feedback)


async def test_an_error_locks_the_door(mock_pins):
    with contextlib.suppress(ZeroDivisionError):
        async with operate_door(create_door_devices(DoorSettings(lock_pin=17))) as (door, events):
            send_decision(door)
            assert mock_pins.pin(17).state
            raise ZeroDivisionError
    assert (mock_pins.pin(17).state, events) == (False, ["unlocked", "locked"])


async def test_a_held_exit_button_gives_one_pulse():
    async with operate_door(devices := VirtualDoor(), pulse_s=0.1) as (_, events):
        devices.exit_button.set_closed(True)
        await wait_until(lambda: "locked" in events)
    assert (events, devices.lock.unlock_count) == (["unlocked", "exit_button", "locked"], 1)


async def test_a_door_that_opens_while_locked_is_forced_until_it_closes():
    async with operate_door(VirtualDoor()) as (door, events):
        door.virtual.set_door_open(True)
        await wait_until(lambda: door.get_state().alarm == "forced_open")
        door.virtual.set_door_open(False)
        await wait_until(lambda: door.get_state().alarm is None)
    assert events == ["opened", "forced_open", "closed"]


async def test_a_door_that_stays_open_after_a_match_is_held_open():
    async with operate_door(VirtualDoor(), held_open_s=0.1) as (door, events):
        send_decision(door)
        door.virtual.set_door_open(True)
        await wait_until(lambda: door.get_state().alarm)
        assert events == ["unlocked", "opened", "held_open"]


async def test_the_exit_button_and_alarms_are_audited():
    outcomes = []
    async with operate_door(VirtualDoor(), held_open_s=0.1) as (door, events):
        audit_door_events(door, lambda *_, **fields: outcomes.append(fields["outcome"]))
        door.virtual.press_exit_button()
        await wait_until(lambda: events)
        door.virtual.set_door_open(True)
        await wait_until(lambda: "held_open" in events)
    assert outcomes == ["exit_button", "held_open"]


async def test_a_door_that_is_open_at_the_start_is_not_forced():
    (devices := VirtualDoor()).door_sensor.set_closed(False)
    async with operate_door(devices, held_open_s=0.1) as (_, events):
        await wait_until(lambda: events)
    assert events == ["held_open"]


async def test_a_pin_in_use_is_a_fault_until_it_is_free(mock_pins):
    settings = DoorSettings(lock_pin=17)
    async with contextlib.AsyncExitStack() as other_program:
        await other_program.enter_async_context(create_door_devices(settings).open())
        async with operate_door(create_door_devices(settings)) as (door, events):
            send_decision(door)
            assert (door.fault, events) == ("door_gpio", [])
            await other_program.aclose()
            await wait_until(lambda: door.fault is None)
            send_decision(door)
            assert mock_pins.pin(17).state


class BrokenLock(VirtualLock):
    def _write_output(self, *, unlocked):
        if unlocked:
            raise DeviceFault(FaultCode.DOOR_GPIO, "cannot write")


class StuckLock(VirtualLock):
    def _write_output(self, *, unlocked):
        if not unlocked:
            raise DeviceFault(FaultCode.DOOR_GPIO, "cannot write")


class BrokenFeedback(VirtualFeedback):
    def _write_outputs(self, outputs):
        if outputs.green:
            raise DeviceFault(FaultCode.DOOR_GPIO, "cannot write")


async def test_a_lock_that_fails_is_not_shown_as_accepted():
    async with operate_door(VirtualDoor(lock=BrokenLock())) as (door, events):
        send_decision(door)
        assert (door.fault, door.get_state().feedback, events) == ("door_gpio", "try_again", [])


async def test_a_lock_that_fails_on_exit_does_not_block_the_exit():
    async with asyncio.timeout(30), operate_door(VirtualDoor(lock=StuckLock())) as (door, _):
        send_decision(door)
    assert door.fault == "door_gpio"


async def test_broken_feedback_does_not_keep_the_door_locked():
    async with operate_door(devices := VirtualDoor(feedback=BrokenFeedback())) as (door, _):
        send_decision(door)
        assert devices.lock.is_unlocked


class FakeReader(CredentialReader):
    is_online = True

    def __init__(self):
        self.numbers, self.panel_signals = [], asyncio.Queue()

    async def report_credential(self, number, timeout_s=2):
        if not self.is_online:
            raise DeviceFault(FaultCode.PANEL_OFFLINE, "no panel")
        self.numbers.append(number)

    async def wait_for_panel_signal(self):
        return await self.panel_signals.get()


@pytest.fixture
def reader_devices():
    return DoorDevices(feedback=VirtualFeedback(), reader=FakeReader())


async def test_a_reader_reports_the_credential_and_shows_the_panel_s_answer(reader_devices):
    async with operate_door(reader_devices) as (door, _):
        send_decision(door, outcome="match", credential_number=0)
        await wait_until(lambda: reader_devices.reader.numbers == [0])
        assert door.get_state().feedback is None
        reader_devices.reader.panel_signals.put_nowait(FeedbackSignal.ACCEPTED)
        await wait_until(lambda: door.get_state().feedback == "accepted")


@pytest.mark.parametrize(("number", "is_online"), [(None, True), (7, False)])
async def test_a_match_that_cannot_be_reported_is_refused(reader_devices, number, is_online):
    reader_devices.reader.is_online = is_online
    async with operate_door(reader_devices) as (door, _):
        send_decision(door, credential_number=number)
        await wait_until(lambda: door.get_state().feedback == "refused")
    assert reader_devices.reader.numbers == []


async def test_a_silent_panel_is_a_fault(reader_devices, monkeypatch):
    monkeypatch.setattr("agent.door.controller._PANEL_FAULT_DELAY_S", 0.1)
    reader_devices.reader.is_online = False
    async with operate_door(replace(reader_devices, feedback=None)) as (door, _):
        await wait_until(lambda: door.fault == "panel_offline")
        reader_devices.reader.is_online = True
        await wait_until(lambda: door.fault is None)
