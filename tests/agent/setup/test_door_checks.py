import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory

from agent.setup.door_checks import check_door
from device_drivers.door.settings import DoorSettings, OsdpSettings


@pytest.fixture
def run_door_checks(tmp_path, monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", MockFactory())

    async def run_checks(osdp=None, **pins):
        return {
            result.check: result.result async for result in check_door(DoorSettings(**pins), osdp, tmp_path)
        }

    return run_checks


@pytest.mark.parametrize(
    ("persistence", "expected_result"), [("N", "ok"), ("Y", "problem"), (None, "warning")]
)
async def test_lock_check_reads_the_kernel_setting_and_never_unlocks(
    run_door_checks, tmp_path, persistence, expected_result
):
    if persistence:
        (directory := tmp_path / "sys/module/pinctrl_rp1/parameters").mkdir(parents=True)
        (directory / "persist_gpio_outputs").write_text(f"{persistence}\n")
    assert await run_door_checks(lock_pin=17) == {"lock": expected_result}
    assert not any(change.state for change in Device.pin_factory.pin(17).states)


async def test_open_contacts_are_reported(run_door_checks):
    assert await run_door_checks(exit_button_pin=5, sensor_pin=6) == {
        "exit button": "ok",
        "door sensor": "warning",
    }


async def test_absent_panel_is_a_problem(run_door_checks, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.setup.door_checks.PANEL_TIMEOUT_S", 0.1)
    osdp = OsdpSettings(port=str(tmp_path / "ttyUSB0"), key_file=tmp_path / "osdp.key")
    assert await run_door_checks(osdp) == {"door": "problem"}
    osdp.key_file.write_text(bytes(range(16)).hex())
    assert await run_door_checks(osdp) == {"osdp": "problem"}
