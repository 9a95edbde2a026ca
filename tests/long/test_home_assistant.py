"""The discovery message and the blueprint, in the latest Home Assistant."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.decisions import DECISION_TOPIC, create_decision
from tests.support.environment import ROOT
from tests.support.proxy import TcpProxy
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import run_in_background, wait_until

pytestmark = pytest.mark.long

EVENT_ENTITY = "event.crossvein_door_decision"
# Longer than any delay after which a restart could fire an automation.
SETTLING_TIME_S = 4


@pytest.fixture(scope="module")
def interpreter(pytestconfig):
    """Home Assistant pins its dependencies, so it has its own environment, in pytest's cache."""
    directory = pytestconfig.cache.mkdir("home-assistant")
    if not (directory / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    packages = ["homeassistant", "paho-mqtt==2.1.0", "aiohasupervisor"]
    subprocess.run(
        [directory / "bin/pip", "install", "-q", "--no-compile", "--upgrade", *packages], check=True
    )
    return directory / "bin/python"


class HomeAssistant:
    def __init__(self, interpreter, directory, broker_port):
        self.firings, self.states, self._log_path = [], {}, directory / "log"
        self._command = [
            interpreter,
            Path(__file__).with_name("home_assistant_runner.py"),
            directory,
            str(broker_port),
        ]
        (blueprint_directory := directory / "blueprints/automation").mkdir(parents=True)
        shutil.copy(ROOT / "examples/home-assistant-blueprint.yaml", blueprint_directory / "crossvein.yaml")
        (directory / "configuration.yaml").touch()

    @contextlib.asynccontextmanager
    async def run(self):
        self.states.clear()
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        with self._log_path.open("a") as log_file:
            process = await asyncio.create_subprocess_exec(
                *self._command, stdout=subprocess.PIPE, stderr=log_file, env=environment
            )
        async with run_in_background(self._read_output(process.stdout)):
            try:
                await self.wait_for_state("core", "running")
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
                await process.wait()
                print(self.read_log())

    def read_log(self):
        return self._log_path.read_text()

    async def wait_for_state(self, entity_id, state):
        await wait_until(lambda: self.states.get(entity_id) == state, 120)

    async def assert_firings(self, *people):
        """Assert that, since the last call, each automation has fired once for each of `people`."""
        await asyncio.sleep(SETTLING_TIME_S)
        expected = [
            (name, person) for name in ("state", "attribute", "device", "blueprint") for person in people
        ]
        expected += [("blueprint for b", person) for person in people if person == "b"]
        assert sorted(self.firings) == sorted(expected)
        self.firings.clear()

    async def _read_output(self, stream):
        async for line in stream:
            if "automation" in (fields := json.loads(line)):
                self.firings.append((fields["automation"], fields["person"]))
            else:
                self.states[fields["entity"]] = fields["state"]


@pytest.fixture
def home_assistant(interpreter, tmp_path, mosquitto):
    return HomeAssistant(interpreter, tmp_path / "home-assistant", mosquitto.port)


async def test_each_finger_fires_once_across_all_restarts(
    home_assistant, online, enrolled, mosquitto, mock_pins
):
    enrolled("a", 1)
    enrolled("b", 2)

    async def assert_one_firing_for_each_finger():
        await home_assistant.wait_for_state(EVENT_ENTITY, "idle")
        await home_assistant.assert_firings()
        for person in (1, 3, 2, 2):
            await scanner.present_finger(person)
            await asyncio.sleep(1.5)
        await home_assistant.assert_firings("a", "b", "b")

    async with TcpProxy(mosquitto.port) as proxy, contextlib.AsyncExitStack() as running_scanner:
        config = online.apply_overrides(mqtt={"broker": proxy.url}, door={"lock_pin": 17, "sensor_pin": 6})
        scanner = await running_scanner.enter_async_context(ScriptedScanner(config).run())
        async with home_assistant.run():
            await assert_one_firing_for_each_finger()

            await running_scanner.aclose()
            await home_assistant.wait_for_state(EVENT_ENTITY, "unavailable")
            scanner = await running_scanner.enter_async_context(ScriptedScanner(config).run())
            await assert_one_firing_for_each_finger()

            # The scanner crashes between a match and its `idle`.
            await scanner.present_finger(1)
            await scanner.application.publisher.wait_until_flushed()
            proxy.pause()
            await home_assistant.assert_firings("a")
            assert home_assistant.states[EVENT_ENTITY] == "match"
            await proxy.reset_connections()
            await home_assistant.wait_for_state(EVENT_ENTITY, "unavailable")
            proxy.resume()
            await assert_one_firing_for_each_finger()

            mosquitto.stop()
            await home_assistant.wait_for_state(EVENT_ENTITY, "unavailable")
            mosquitto.start()
            await assert_one_firing_for_each_finger()

        async with home_assistant.run():
            await assert_one_firing_for_each_finger()

            expired, simulated = create_decision(age_s=1e8), create_decision(origin="simulated")
            async with mosquitto.broker.open_client() as client:
                for decision in (expired, simulated):
                    await client.publish("crossvein/door/event", decision.model_dump_json(), 1)
            await home_assistant.assert_firings()

            mock_pins.pin(6).drive_low()
            await home_assistant.wait_for_state("binary_sensor.crossvein_door_door", "off")
            mock_pins.pin(6).drive_high()
            await home_assistant.wait_for_state("binary_sensor.crossvein_door_forced_open", "on")
            assert home_assistant.states["binary_sensor.crossvein_door_lock"] == "off"
            assert home_assistant.states["binary_sensor.crossvein_door_problem"] == "off"
            assert home_assistant.states["sensor.crossvein_door_people_enrolled"] == "2"
    assert "emplate" not in home_assistant.read_log()


async def test_the_upgrade_from_release_0_1_fires_nothing(home_assistant, online, enrolled, mosquitto):
    enrolled("a", 1)
    discovery = (ROOT / "tests/stored/home-assistant-discovery-0.1.json").read_text()
    async with mosquitto.broker.open_client() as released_scanner:
        await released_scanner.publish(
            "homeassistant/device/crossvein/door/config", discovery, 1, retain=True
        )
        await released_scanner.publish("crossvein/door/availability", "online", 1, retain=True)
        async with home_assistant.run():
            await home_assistant.wait_for_state(EVENT_ENTITY, "unknown")
            await released_scanner.publish(DECISION_TOPIC, create_decision().model_dump_json(), 1)
            await home_assistant.wait_for_state(EVENT_ENTITY, "match")
            await released_scanner.publish("crossvein/door/availability", "offline", 1, retain=True)
            await home_assistant.wait_for_state(EVENT_ENTITY, "unavailable")
            home_assistant.firings.clear()

            async with ScriptedScanner(online).run() as scanner:
                await home_assistant.wait_for_state(EVENT_ENTITY, "idle")
                await home_assistant.assert_firings()
                await scanner.present_finger(1)
                await home_assistant.assert_firings("a")
    assert [entity_id for entity_id in home_assistant.states if entity_id.startswith("event.")] == [
        EVENT_ENTITY
    ]
