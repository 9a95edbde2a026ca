"""Behaviour that the GPIO and the virtual door devices share."""

import asyncio
import threading
from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import Mock

import pytest

from device_drivers.door.interfaces import DoorDevices
from device_drivers.door.patterns import OUTPUTS_OFF, PATTERNS, FeedbackOutputs, FeedbackSignal, Pattern
from device_drivers.door.settings import DoorSettings
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.registry import create_door_devices
from sim.door import VirtualDoor, VirtualLock
from tests.support.tasks import run_in_background, wait_until

LOCK_PIN, BUTTON_PIN, SENSOR_PIN, FEEDBACK_PINS = 17, 5, 6, (22, 23, 24)
SETTINGS = DoorSettings(
    lock_pin=LOCK_PIN,
    exit_button_pin=BUTTON_PIN,
    sensor_pin=SENSOR_PIN,
    green_led_pin=22,
    red_led_pin=23,
    buzzer_pin=24,
)


class Wiring(NamedTuple):
    devices: DoorDevices
    read_lock: Callable[[], bool]
    read_feedback: Callable[[], FeedbackOutputs]
    set_button: Callable[[bool], None]


@pytest.fixture(params=["gpio", "virtual"])
def wiring(request, mock_pins):
    if request.param == "virtual":
        door = VirtualDoor()
        return Wiring(
            door, lambda: door.lock.is_unlocked, lambda: door.feedback.outputs, door.exit_button.set_closed
        )
    button = mock_pins.pin(BUTTON_PIN)
    return Wiring(
        create_door_devices(SETTINGS),
        lambda: bool(mock_pins.pin(LOCK_PIN).state),
        lambda: FeedbackOutputs(*(bool(mock_pins.pin(pin).state) for pin in FEEDBACK_PINS)),
        lambda is_closed: button.drive_low() if is_closed else button.drive_high(),
    )


async def test_pulse_ends_while_the_event_loop_is_blocked(wiring):
    async with wiring.devices.open() as door:
        assert not wiring.read_lock()
        door.lock.unlock(60)
        assert wiring.read_lock()
        door.lock.unlock(0.01)
        assert any(threading.Event().wait(0.01) or not wiring.read_lock() for _ in range(3000))


async def test_second_unlock_restarts_the_pulse(wiring):
    async with wiring.devices.open() as door:
        door.lock.unlock(0.05)
        door.lock.unlock(60)
        await asyncio.sleep(0.15)
        assert wiring.read_lock()


async def test_outputs_turn_off_on_an_error(wiring):
    async def fail_during_pulse():
        async with wiring.devices.open() as door:
            door.lock.unlock(60)
            door.feedback.show_signal(FeedbackSignal.ACCEPTED)
            raise KeyError

    with pytest.raises(KeyError):
        await fail_during_pulse()
    assert (wiring.read_lock(), wiring.read_feedback()) == (False, OUTPUTS_OFF)


async def test_door_locks_on_cancellation(wiring):
    async def keep_unlocked():
        async with wiring.devices.open() as door:
            door.lock.unlock(60)
            await asyncio.Event().wait()

    async with run_in_background(keep_unlocked()):
        await wait_until(wiring.read_lock)
    assert not wiring.read_lock()


async def test_closed_lock_cannot_be_unlocked(wiring):
    async with wiring.devices.open():
        pass
    with pytest.raises(RuntimeError, match="outside"):
        wiring.devices.lock.unlock(1)
    assert not wiring.read_lock()


async def test_failed_relock_is_retried():
    class UnreliableLock(VirtualLock):
        failure_count = 0

        def _write_output(self, *, unlocked):
            if not unlocked and self.failure_count < 2:
                self.failure_count += 1
                raise DeviceFault(FaultCode.DOOR_GPIO, "injected")

    async with UnreliableLock() as lock:
        lock.unlock(0.01)
        await wait_until(lambda: not lock.is_unlocked)
        assert lock.failure_count == 2


async def test_contact_changes_are_queued(wiring):
    async with wiring.devices.open() as door:
        wiring.set_button(True)
        await wait_until(lambda: door.exit_button.is_closed)
        wiring.set_button(False)
        assert [await door.exit_button.wait_for_change() for _ in range(2)] == [True, False]


async def test_idle_signal_resumes_after_a_decision_signal(wiring, monkeypatch):
    monkeypatch.setitem(
        PATTERNS, FeedbackSignal.ACCEPTED, Pattern([(PATTERNS[FeedbackSignal.ACCEPTED].steps[0][0], 0.05)])
    )
    async with wiring.devices.open() as door:
        door.feedback.show_signal(FeedbackSignal.READY)
        assert wiring.read_feedback() == FeedbackOutputs(green=True)
        door.feedback.show_signal(FeedbackSignal.ACCEPTED)
        door.feedback.show_signal(FeedbackSignal.FAULT)
        assert wiring.read_feedback() == FeedbackOutputs(green=True, buzzer=True)
        await wait_until(lambda: wiring.read_feedback() == FeedbackOutputs(red=True))
        assert door.feedback.signal is FeedbackSignal.FAULT


def test_signals_differ_without_colour():
    rhythms = {tuple(duration_s for _, duration_s in PATTERNS[signal].steps) for signal in FeedbackSignal}
    assert len(rhythms) == len(FeedbackSignal)


async def test_opening_ends_a_pulse_left_by_a_killed_process(mock_pins):
    pin = mock_pins.pin(LOCK_PIN)
    pin.output_with_state(True)
    async with create_door_devices(SETTINGS).open():
        assert not pin.state


async def test_noise_spike_does_not_press_the_exit_button(mock_pins, monkeypatch):
    async with create_door_devices(SETTINGS).open() as door, asyncio.timeout(30):
        samples = [1, 0, 0, 1, 0, 1, 1, 1]
        monkeypatch.setattr(mock_pins.pin(BUTTON_PIN), "_get_state", lambda: samples.pop(0) if samples else 1)
        await wait_until(lambda: not samples)
        samples.extend([0] * 4)
        assert await door.exit_button.wait_for_change()
        assert len(samples) <= 1


async def test_unreadable_door_sensor_reads_as_open(mock_pins, monkeypatch):
    async with create_door_devices(SETTINGS).open() as door:
        mock_pins.pin(SENSOR_PIN).drive_low()
        assert await door.door_sensor.wait_for_change()
        monkeypatch.setattr(mock_pins.pin(SENSOR_PIN), "_get_state", Mock(side_effect=OSError))
        assert not await door.door_sensor.wait_for_change()


async def test_pin_in_use_is_a_fault_that_releases_the_others(mock_pins):
    devices = create_door_devices(SETTINGS)
    async with create_door_devices(DoorSettings(buzzer_pin=24)).open():
        with pytest.raises(DeviceFault, match="GPIO 24") as raised:
            await devices.open().__aenter__()
    assert raised.value.code == FaultCode.DOOR_GPIO
    async with devices.open():
        assert not devices.lock.is_unlocked


async def test_virtual_door_can_be_operated():
    async with VirtualDoor().open() as door:
        door.press_exit_button()
        door.set_door_open(True)
        assert [await door.exit_button.wait_for_change() for _ in range(2)] == [True, False]
        assert not await door.door_sensor.wait_for_change()
