"""The door of a whole agent."""

import contextlib

import jwt
import pytest

from device_drivers.door.settings import OsdpSettings
from tests.device_drivers.door.test_osdp import (
    ADDRESS,
    KEY,
    PanelChannel,
    get_card_number,
    receive_card,
    run_panel,
)
from tests.support.broker import receive_message, subscribe_to
from tests.support.gallery import run_operation
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until

LOCK_PIN = 17


@pytest.fixture
def door_config(online, enrolled, mock_pins):
    enrolled("a", 1)
    door = {"lock_pin": LOCK_PIN, "pulse_s": 60, "green_led_pin": 22}
    return online.apply_overrides(door=door, mqtt={"decision_lifetime_s": 100})


async def test_the_lock_needs_no_broker_and_locks_on_exit(door_config, mosquitto, mock_pins):
    mosquitto.stop()
    async with ScriptedScanner(door_config).run() as scanner:
        await wait_until(lambda: scanner.application.state.fault == "broker_unreachable")
        assert scanner.application.state.door.feedback == "ready"
        await scanner.present_finger(2)
        assert not mock_pins.pin(LOCK_PIN).state
        await scanner.present_finger(1)
        assert mock_pins.pin(LOCK_PIN).state
    assert not mock_pins.pin(LOCK_PIN).state


@pytest.mark.parametrize(("origin", "expected_events"), [("replay", []), ("simulated", ["unlocked"])])
async def test_a_replay_or_simulation_never_touches_the_pins(door_config, mock_pins, origin, expected_events):
    async with ScriptedScanner(door_config, origin).run() as scanner:
        assert (await scanner.present_finger(1)).outcome == "match"
        assert [event.event for event in scanner.door_events] == expected_events
    assert not mock_pins.pins


async def test_events_and_state_are_published(door_config, mosquitto):
    async with subscribe_to(mosquitto) as client, ScriptedScanner(door_config).run() as scanner:
        decision = await scanner.present_finger(1)
        event = await receive_message(client, "door/door")
        assert (event["event"], event["decision_id"], event["origin"]) == ("unlocked", decision.id, "live")
        await receive_message(client, "state", lambda state: state["door"]["lock"] == "unlocked")


async def test_a_match_reaches_an_osdp_panel_but_its_credential_is_not_published(door_config, tmp_path):
    run_operation(door_config.data, "credential", "a", credential_number=54321)
    (tmp_path / "osdp.key").write_text(KEY.hex())
    with contextlib.closing(PanelChannel()) as channel, run_panel(channel) as panel:
        osdp = OsdpSettings(port=channel.port, key_file=tmp_path / "osdp.key", address=ADDRESS)
        async with ScriptedScanner(door_config.model_copy(update={"osdp": osdp})).run() as scanner:
            await wait_until(lambda: scanner.application.state.door.panel == "online")
            decision = await scanner.present_finger(1)
            assert get_card_number(await receive_card(panel)) == 54321
    claims = jwt.decode(decision.signature, options={"verify_signature": False})
    assert "credential_number" not in decision.model_dump() | claims
