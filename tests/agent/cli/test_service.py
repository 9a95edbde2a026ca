import asyncio
import signal

import pytest
from typer.testing import CliRunner

from agent.cli import app
from agent.errors import BrokerError
from tests.support.broker import create_acl_broker, receive_message, subscribe_to
from tests.support.environment import BIN
from tests.support.samples import render_sample


@pytest.fixture
def replay_arguments(config, saved):
    directory = saved("images/a.png", render_sample(1)).parent
    config.data.mkdir()
    (config.data / "crossvein.toml").write_text("mqtt.decision_lifetime_s = 100\npage.enabled = false")
    return ["run", "--id", "door", "--data", str(config.data), "--replay", str(directory)]


def replay_once(arguments, broker_url):
    return CliRunner().invoke(app, [*arguments, "--once", "--broker", broker_url], catch_exceptions=False)


def test_once_fails_if_the_broker_denies_a_decision(replay_arguments, tmp_path):
    with (
        create_acl_broker(tmp_path, "topic readwrite crossvein/door/availability") as broker,
        pytest.raises(BrokerError, match="denies publishing to crossvein/door/decision"),
    ):
        replay_once(replay_arguments, broker.url)


def test_once_fails_if_the_broker_stays_down(replay_arguments, mosquitto, monkeypatch):
    monkeypatch.setattr("agent.cli.service._BROKER_TIMEOUT_S", 0.2)
    mosquitto.stop()
    with pytest.raises(BrokerError, match=f"no connection .* to {mosquitto.url}"):
        replay_once(replay_arguments, mosquitto.url)


def test_a_disabled_page_says_that_health_is_not_served(replay_arguments, mosquitto):
    result = replay_once(replay_arguments, mosquitto.url)
    assert (result.exit_code, "/health and /metrics are not served" in result.stderr) == (0, True)


@pytest.mark.parametrize(("signal_number", "exit_status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
async def test_a_stopped_agent_goes_offline(replay_arguments, mosquitto, signal_number, exit_status):
    async with subscribe_to(mosquitto) as client:
        process = await asyncio.create_subprocess_exec(
            BIN / "crossvein", *replay_arguments, "--broker", mosquitto.url
        )
        try:
            await receive_message(client, "decision")
        finally:
            process.send_signal(signal_number)
        await receive_message(client, "availability", lambda payload: payload == "offline")
        assert await process.wait() == exit_status
