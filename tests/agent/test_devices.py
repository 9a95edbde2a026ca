import pytest

from agent.devices import create_door
from device_drivers.door.gpio import GpioLock
from device_drivers.door.settings import DoorSettings, OsdpSettings
from sim.door import VirtualLock


@pytest.mark.parametrize(
    ("origin", "expected_type"), [("live", GpioLock), ("simulated", VirtualLock), ("replay", type(None))]
)
def test_only_a_live_scanner_gets_the_hardware_lock(origin, expected_type):
    assert type(create_door(origin, DoorSettings(lock_pin=17), None).lock) is expected_type


@pytest.mark.parametrize("origin", ["simulated", "replay"])
def test_only_a_live_scanner_gets_the_osdp_reader(origin):
    assert create_door(origin, DoorSettings(), OsdpSettings(port="p", key_file="k")).reader is None
