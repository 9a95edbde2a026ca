"""Behaviour that every light driver has, the simulator's included."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Lights
from device_drivers.registry import create_hardware_device
from device_drivers.settings import CameraSettings, LightSettings
from sim.live import Fault
from tests.support.fake_devices import FirmataUno, I2cChip
from tests.support.samples import create_camera
from tests.support.tasks import wait_until

OUTPUTS, GPIO_PINS = (5, 3, 6), (18, 12, 13)
DISCONNECTABLE_DRIVERS = ["crossvein", "firmata", "pca9685", "tlc59108", "simulator"]


class Wiring(NamedTuple):
    lights: Lights
    read_outputs: Callable[[], list[float]]
    set_connected: Callable[[bool], None] | None

    def has_outputs(self, levels):
        return list(self.read_outputs()[:3]) == pytest.approx(levels, abs=0.006)

    async def set_levels(self, levels):
        await self.lights.set_levels([*levels, *[0] * (self.lights.channel_count - 3)])


def create_lights(driver, outputs=OUTPUTS, **settings):
    light_settings = LightSettings(driver=driver, outputs=outputs, **settings)
    return create_hardware_device(CameraSettings(driver="v4l2"), light_settings).lights


@pytest.fixture
def firmata_board():
    with closing(FirmataUno()) as board:
        yield board


@pytest.fixture(params=[*DISCONNECTABLE_DRIVERS, "gpio"])
def wiring(request, monkeypatch, mock_pins):
    match request.param:
        case "crossvein":
            uno = request.getfixturevalue("uno")
            return Wiring(
                create_lights("crossvein", port=uno.port),
                lambda: [uno.duties[channel] / 255 for channel in (1, 0, 2)],
                lambda is_connected: is_connected or uno.inject_event("R"),
            )
        case "simulator":
            camera = create_camera([], "utfv")
            return Wiring(
                camera.lights,
                lambda: camera.lights.emitted_levels,
                lambda is_connected: (
                    camera.faults.clear() if is_connected else camera.faults.add(Fault.LOST_LIGHTS)
                ),
            )
        case "gpio":
            return Wiring(
                create_lights("gpio", GPIO_PINS),
                lambda: [mock_pins.pin(pin).state for pin in GPIO_PINS],
                None,
            )
        case "firmata":
            device = request.getfixturevalue("firmata_board")
            lights = create_lights("firmata", port=device.port)
        case chip:
            monkeypatch.setattr("device_drivers.lights.i2c.SMBus", device := I2cChip(chip))
            lights = create_lights(chip)

    def set_connected(is_connected):
        device.is_connected = is_connected
        device.reset()

    return Wiring(lights, lambda: [device.get_level(output) for output in OUTPUTS], set_connected)


async def test_outputs_follow_the_levels(wiring):
    async with wiring.lights:
        assert wiring.has_outputs([0, 0, 0])
        for levels in ([1, 0.29, 0], [0, 0.78, 0.5]):
            await wiring.set_levels(levels)
            await wiring.lights.refresh_watchdog()
            assert wiring.has_outputs(levels)
    assert wiring.has_outputs([0, 0, 0])


@pytest.mark.parametrize("levels", [[1.2, 0, 0], [-0.1, 0, 0], [np.nan, 0, 0], [1, 1]])
async def test_invalid_levels_are_rejected(levels):
    with pytest.raises(ValueError, match="levels from 0 to 1"):
        await Lights(3).set_levels(levels)


@pytest.mark.parametrize("ending", ["error", "cancelled twice"])
async def test_outputs_turn_off_however_the_block_ends(wiring, ending):
    async def keep_lights_on():
        async with wiring.lights:
            await wiring.set_levels([1, 1, 1])
            while ending != "error":
                await wiring.lights.refresh_watchdog()
                await asyncio.sleep(0.01)
            raise KeyError

    task = asyncio.create_task(keep_lights_on())
    if ending != "error":
        await wait_until(lambda: wiring.has_outputs([1, 1, 1]))
        task.cancel()
        await asyncio.sleep(0)
        task.cancel()
    with pytest.raises((KeyError, asyncio.CancelledError)):
        await task
    await wait_until(lambda: wiring.has_outputs([0, 0, 0]))


@pytest.mark.parametrize("wiring", DISCONNECTABLE_DRIVERS, indirect=True)
async def test_disconnected_lights_are_a_fault_and_reopen_off(wiring):
    async with wiring.lights:
        await wiring.set_levels([1, 1, 1])
        wiring.set_connected(False)
        with pytest.raises(DeviceFault) as raised:
            await wiring.lights.refresh_watchdog()
    assert raised.value.code == FaultCode.LIGHTS_LOST
    wiring.set_connected(True)
    async with wiring.lights:
        assert wiring.has_outputs([0, 0, 0])
        await wiring.set_levels([0.5, 0, 0])
        assert wiring.has_outputs([0.5, 0, 0])


async def test_gpio_pin_in_use_is_a_fault(mock_pins):
    async with create_lights("gpio", GPIO_PINS):
        with pytest.raises(DeviceFault, match="already in use"):
            await create_lights("gpio", GPIO_PINS).__aenter__()


async def test_firmata_restart_is_a_fault(firmata_board):
    async with create_lights("firmata", port=firmata_board.port) as lights:
        firmata_board.reset()
        with pytest.raises(DeviceFault, match="restarted"):
            await lights.set_levels([1, 1, 1])


async def test_firmata_pin_without_pwm_is_a_fault(firmata_board):
    with pytest.raises(DeviceFault, match="pin 4"):
        await create_lights("firmata", (3, 4), port=firmata_board.port).__aenter__()
