"""The compiled firmware in simavr. All times are on the board's simulated clock."""

import asyncio
import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import serial

from agent.capture.controller import CaptureController
from agent.config import CaptureConfig
from device_drivers.faults import DeviceFault
from device_drivers.interfaces import CaptureDevice
from device_drivers.lights.arduino import ARM, HELLO, SET_LEVELS, ArduinoLights, Status, encode_command
from device_drivers.settings import LightSettings
from sim.live import Fault
from tests.support.samples import create_camera, create_presentation
from tests.support.tasks import run_in_background, wait_until

LASER_SETTINGS = {"driver": "crossvein", "outputs": (3, 5, 6), "lasers": (5, 6), "arm_lasers": True}
LASER_ON, LED_ON = bytes([0, 200, 0, 0, 0, 0, 0b10]), bytes([90, 0, 0, 0, 0, 0, 0b10])


class Host:
    """Sends raw commands to the board."""

    def __init__(self, port):
        self.port = port

    def send_command(self, opcode, payload=b""):
        self.port.write(encode_command(opcode, 7, payload))
        return Status(self.port.read(6)[3])

    def request_laser(self):
        return self.send_command(ARM) | self.send_command(SET_LEVELS, LASER_ON)


@pytest.fixture
def host(uno):
    with serial.Serial(uno.port, 115200, timeout=10) as port:
        yield Host(port)


@pytest.fixture
def laser_on_ms(uno, host):
    """Turns a laser on, and returns the time of that."""
    host.send_command(HELLO)
    host.request_laser()
    assert uno.history[-1][1:] == ([0, 200, 0, 0, 0, 0], 1, 1)
    return uno.history[-1].time_ms


def test_commands_are_rejected_before_hello(uno, host):
    assert (
        host.send_command(SET_LEVELS, LED_ON) == host.send_command(ARM) == Status.RESTARTED | Status.REJECTED
    )
    assert [state[1:] for state in uno.history] == [([0] * 6, 0, 0)]


def test_laser_is_rejected_unless_armed(uno, host):
    host.send_command(HELLO)
    assert host.send_command(SET_LEVELS, LASER_ON) == Status.REJECTED
    assert len(uno.history) == 1


def test_unknown_opcode_turns_outputs_off(uno, host, laser_on_ms):
    assert host.send_command(b"?") == Status.REJECTED
    assert not uno.is_any_output_on


def test_command_timeout_turns_outputs_off_and_disarms(uno, host, laser_on_ms):
    uno.advance_clock(300)
    assert uno.history[-1].time_ms - laser_on_ms == pytest.approx(200, abs=3)
    assert host.send_command(SET_LEVELS, LASER_ON) == Status.TIMED_OUT | Status.REJECTED
    assert not uno.is_any_output_on


def test_corrupt_commands_do_not_reset_the_timeout(uno, host, laser_on_ms):
    rng = np.random.default_rng(0)
    for _ in range(96):
        corrupt_command = bytearray(encode_command(SET_LEVELS, 1, LASER_ON))
        corrupt_command[rng.integers(12)] ^= 1 << rng.integers(8)
        host.port.write(corrupt_command + rng.bytes(rng.integers(5)))
    assert host.send_command(SET_LEVELS, LED_ON) == Status.TIMED_OUT
    assert [state.laser_power for state in uno.history] == [0, 1, 0, 0]
    assert uno.history[2].time_ms - laser_on_ms == pytest.approx(200, abs=3)


@pytest.mark.parametrize(
    ("event", "expected_flag", "max_delay_ms"),
    [("i", Status.INTERLOCK_OPEN, 2), ("R", Status.RESTARTED, 2), ("X", Status.RESTARTED, 70)],
    ids=["interlock opens", "reset", "main loop hangs"],
)
def test_board_event_turns_outputs_off(uno, host, laser_on_ms, event, expected_flag, max_delay_ms):
    event_ms = uno.advance_clock(0)
    uno.inject_event(event)
    uno.advance_clock(100)
    assert uno.history[-1].time_ms - event_ms <= max_delay_ms
    assert expected_flag | Status.REJECTED in host.send_command(SET_LEVELS, LED_ON)
    assert not uno.is_any_output_on


def test_laser_time_is_limited_to_5_s_plus_the_time_disarmed(uno, host, laser_on_ms):
    uno.advance_clock(190)
    host.send_command(HELLO)
    uno.advance_clock(100)
    while Status.COOLDOWN not in host.request_laser():
        assert uno.advance_clock(180) < 6000
    _, _, disarmed, rearmed, cut_off = uno.history
    disarmed_ms = rearmed.time_ms - disarmed.time_ms
    assert cut_off.time_ms - laser_on_ms - disarmed_ms == pytest.approx(4990 + disarmed_ms, abs=20)
    host.send_command(HELLO)
    assert Status.REJECTED in host.send_command(ARM)


HOST_SCRIPT = f"""
import asyncio, sys
from agent.cli.console import run_until_signal
from device_drivers.lights import arduino
from device_drivers.settings import LightSettings

async def keep_lasers_on():
    async with arduino.ArduinoLights(LightSettings(port=sys.argv[1], **{LASER_SETTINGS})) as lights:
        await lights.set_levels([0, 1, 1])
        print(flush=True)
        await asyncio.Event().wait()

arduino.REPLY_TIMEOUT_S = 5
run_until_signal(keep_lasers_on())
"""


@pytest.fixture
def host_process(uno):
    """A process that has turned the lasers on with the real driver."""
    command = [sys.executable, "-c", HOST_SCRIPT, uno.port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.stdout.readline()
            assert uno.history[-1].laser_power
            yield process
        finally:
            process.kill()


def test_driver_turns_lasers_off_on_sigterm_before_the_firmware_times_out(uno, host_process):
    host_process.terminate()
    host_process.wait()
    assert not uno.is_any_output_on
    assert uno.history[-1].time_ms - uno.history[1].time_ms < 20


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_firmware_turns_lasers_off_when_the_host_stops(uno, host_process, signal_number):
    host_process.send_signal(signal_number)
    os.waitid(os.P_PID, host_process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    uno.advance_clock(205)
    assert not uno.is_any_output_on


def create_laser_scanner(uno, presentation, **settings):
    """Return a simulated camera that is illuminated by the firmware's outputs, and its controller."""
    camera = create_camera(itertools.repeat(presentation), "ntnu")
    read_frame = camera.read

    async def read_illuminated_frame():
        await camera.lights.set_levels([sum(uno.duties[:3]) / 765] * camera.lights.channel_count)
        return await read_frame()

    camera.read = read_illuminated_frame
    lights = ArduinoLights(LightSettings(port=uno.port, **LASER_SETTINGS | settings))
    return camera, CaptureController(
        CaptureDevice(camera, lights, "simulated", "test"), CaptureConfig(light_level=1)
    )


async def test_lasers_stay_off_without_a_finger(uno):
    _, controller = create_laser_scanner(uno, create_presentation(1, away_frames=100_000))
    async with controller.open(), run_in_background(controller.next_presentation()):
        await wait_until(lambda: uno.advance_clock(0) > 200)
        assert uno.duties[0]
    assert not any(state.laser_power for state in uno.history)


async def test_hung_camera_stops_the_commands_that_keep_lasers_on(uno):
    camera, controller = create_laser_scanner(uno, create_presentation(1, away_frames=0, rest_frames=2000))
    read_frame = camera.read

    async def hang_once_lasers_are_on():
        if uno.history[-1].laser_power:
            camera.faults.add(Fault.HUNG_CAMERA)
        return await read_frame()

    camera.read = hang_once_lasers_are_on
    async with controller.open():
        with pytest.raises(DeviceFault, match="no frames within 1 s"):
            await controller.next_presentation()
        uno.advance_clock(205)
        laser_on, laser_off = uno.history[-2:]
        assert (laser_on.laser_power, laser_off.laser_power) == (1, 0)
        assert laser_off.time_ms - laser_on.time_ms == pytest.approx(200, abs=3)


async def test_finger_switch_gates_all_outputs(uno):
    presentation = create_presentation(1, away_frames=0, arrive_frames=0, rest_frames=2000)
    camera, controller = create_laser_scanner(uno, presentation, lasers=(3, 5, 6), finger_switch=True)
    read_frame = camera.read

    async def release_switch_once_lasers_are_on():
        if uno.is_any_output_on:
            uno.inject_event("f")
        return await read_frame()

    camera.read = release_switch_once_lasers_are_on
    async with controller.open(), asyncio.TaskGroup() as tasks:
        presentation_task = tasks.create_task(controller.next_presentation())
        await wait_until(lambda: uno.advance_clock(0) > 50)
        assert len(uno.history) == 1
        uno.inject_event("F")
        assert (await presentation_task).moved
        assert [state.laser_power for state in uno.history] == [0, 1, 0]
