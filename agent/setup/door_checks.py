"""Checks the door's pins and the connection to an OSDP panel. It never unlocks the door."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

from agent.setup.check_result import CheckResult, create_result
from crossvein import InputError
from device_drivers.door.interfaces import CredentialReader
from device_drivers.door.settings import DoorSettings, OsdpSettings
from device_drivers.faults import DeviceFault
from device_drivers.registry import create_door_devices

# A panel may poll a reader that it considers offline only every few seconds.
PANEL_TIMEOUT_S = 15


async def check_door(
    door: DoorSettings, osdp: OsdpSettings | None, root: Path = Path("/")
) -> AsyncIterator[CheckResult]:
    """Yield a result for each configured door device. `root` is where sysfs is found."""
    try:
        async with create_door_devices(door, osdp).open() as devices:
            if devices.lock:
                yield _check_output_release(root)
            if button := devices.exit_button:
                observation = "pressed" if button.is_closed else "released"
                yield create_result(
                    "exit button", not button.is_closed, observation, "use a normally open button"
                )
            if sensor := devices.door_sensor:
                if sensor.is_closed:
                    yield CheckResult("door sensor", "ok", "the door is shut")
                else:
                    yield CheckResult(
                        "door sensor", "warning", "the door is open, or the sensor is not connected"
                    )
            if devices.reader:
                yield await _check_panel(devices.reader)
    except InputError as error:
        yield CheckResult("door", "problem", str(error))
    except DeviceFault as fault:
        yield CheckResult("door", "problem", f"{fault} ({fault.code}); a running agent must be stopped first")


def _check_output_release(root: Path) -> CheckResult:
    parameters = root.glob("sys/module/pinctrl_*/parameters/persist_gpio_outputs")
    values = {path.read_text().strip() for path in parameters}
    # On a Pi 5 the parameter of the unused BCM2835 driver stays Y.
    if "N" in values:
        return CheckResult("lock", "ok", "the kernel releases the output if the agent is killed")
    remedy = "add dtparam=strict_gpiod to /boot/firmware/config.txt, and reboot"
    observation = "the output may stay high if the agent is killed"
    return CheckResult("lock", "problem" if values else "warning", f"{observation}: {remedy}")


async def _check_panel(reader: CredentialReader) -> CheckResult:
    deadline = time.monotonic() + PANEL_TIMEOUT_S
    while not reader.is_online and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    observation = (
        "the secure channel is up" if reader.is_online else f"no secure channel within {PANEL_TIMEOUT_S} s"
    )
    return create_result(
        "osdp", reader.is_online, observation, "check the port, wiring, address, baud_rate and key"
    )
