import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agent.config import MonitoringConfig
from crossvein import InputError
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until


@pytest.fixture
def monitoring_config():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return MonitoringConfig(port=listener.getsockname()[1])


async def fetch(config, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{config.port}{path}") as response:
        return response.status, await (response.json() if path == "/health" else response.text())


async def test_health_follows_the_start_and_a_fault(online, mosquitto, monitoring_config):
    scanner = ScriptedScanner(online)
    async with scanner.application.monitoring.serve(monitoring_config):
        status, body = await fetch(monitoring_config, "/health")
        assert (status, body["state"]) == (503, "starting")
        async with scanner.run():
            status, body = await fetch(monitoring_config, "/health")
            assert (status, body["health"]) == (200, "ok")
            mosquitto.stop()
            await wait_until(lambda: scanner.application.state.fault)
            status, body = await fetch(monitoring_config, "/health")
            assert (status, body["fault"]) == (503, "broker_unreachable")


async def test_metrics_count_decisions_and_hold_no_names(config, enrolled, monitoring_config):
    enrolled("Zebedee", 1)
    scanner = ScriptedScanner(config.apply_overrides(mqtt={"decision_lifetime_s": 100}), "simulated")
    async with scanner.run(), scanner.application.monitoring.serve(monitoring_config):
        for person in (1, 2):
            await scanner.present_finger(person)
        _, text = await fetch(monitoring_config, "/metrics")
    samples = {
        (sample.name.removeprefix("crossvein_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("decisions_total", "match", ""): 1,
        ("decisions_total", "no_match", ""): 1,
        ("decision_seconds_count",): 2,
        ("door_events_total", "unlocked"): 1,
        ("enrolled_people",): 1,
        ("healthy",): 1,
    }
    assert samples.items() >= expected.items()
    assert "Zebedee" not in text


async def test_a_port_in_use_is_named(config, monitoring_config):
    monitoring = ScriptedScanner(config).application.monitoring
    with (
        socket.create_server(("127.0.0.1", monitoring_config.port)),
        pytest.raises(InputError, match="cannot listen"),
    ):
        async with monitoring.serve(monitoring_config):
            pass
