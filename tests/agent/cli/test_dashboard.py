import json

from rich.console import Console

from agent.cli.dashboard import Dashboard
from tests.support.decisions import DECISION_TOPIC, create_decision
from tests.support.tasks import run_in_background, wait_until

STATE = {"origin": "live", "model": "m", "matcher": "elastic", "fault": "camera_lost", "enrolled": 12}


def render_text(dashboard):
    with (console := Console(width=120)).capture() as capture:
        console.print(dashboard.render())
    return capture.get()


async def publish_scanner(client):
    await client.publish("crossvein/lab/availability", "online", 1, retain=True)
    await client.publish(
        "crossvein/lab/state", json.dumps(STATE | {"door": {"alarm": "held_open"}}), 1, retain=True
    )


async def test_it_shows_scanners_and_keeps_text_as_text(mosquitto):
    dashboard = Dashboard(mosquitto.broker)
    async with mosquitto.broker.open_client() as client, run_in_background(dashboard.receive_messages()):
        await publish_scanner(client)
        await wait_until(lambda: "camera_lost" in render_text(dashboard))
        await client.publish(DECISION_TOPIC, b"\xff", 1)
        await client.publish(DECISION_TOPIC, create_decision("[red]\x1b[2J").model_dump_json(), 1)
        await wait_until(lambda: r"[red]\x1b[2J" in render_text(dashboard))
    assert all(text in render_text(dashboard) for text in ("lab", "12", "held_open"))


async def test_a_scanner_is_stale_after_a_broker_crash(mosquitto):
    dashboard = Dashboard(mosquitto.broker)
    async with run_in_background(dashboard.receive_messages()):
        async with mosquitto.broker.open_client() as client:
            await publish_scanner(client)
        await wait_until(lambda: "camera_lost" in render_text(dashboard))
        mosquitto.stop()
        await wait_until(lambda: "reconnecting" in render_text(dashboard))
        mosquitto.start()
        await wait_until(lambda: "connected" in render_text(dashboard))
        assert "stale" in render_text(dashboard)
