"""The messages and templates. tests/long/test_home_assistant.py runs them in Home Assistant itself."""

import json
import time
from datetime import datetime

import jinja2
import pytest

from agent.messages.door import DoorState
from agent.messages.state import State
from agent.mqtt.home_assistant import HomeAssistantBridge
from agent.mqtt.publisher import MqttPublisher
from tests.support.broker import receive_message, subscribe_to
from tests.support.decisions import create_decision
from tests.support.tasks import run_in_background

DOOR = DoorState(lock="unlocked", position="open", alarm="held_open")


@pytest.fixture
async def session(mosquitto):
    """A running bridge, a subscriber to all topics, and the discovered components."""
    publisher = MqttPublisher(mosquitto.broker, "door")
    bridge = HomeAssistantBridge(publisher, "test", False, DOOR)
    async with subscribe_to(mosquitto, "#") as client:
        yield bridge, publisher, client


@pytest.fixture
async def components(session):
    _, publisher, client = session
    async with publisher.maintain_connection():
        return (await receive_message(client, "homeassistant/device/crossvein/door/config"))["components"]


def render_template(component, payload, last_event_type=None):
    def as_timestamp(value, default=None):
        return datetime.fromisoformat(value).timestamp() if value else default

    return jinja2.Template(component["value_template"], undefined=jinja2.StrictUndefined).render(
        value_json=payload,
        this={"attributes": {"event_type": last_event_type}},
        as_timestamp=as_timestamp,
        now=lambda: datetime.now().isoformat(),
    )


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, "match"), ({"origin": "simulated"}, "test_match"), ({"age_s": 101}, "idle")]
)
def test_only_a_fresh_live_match_is_a_match(components, fields, expected):
    payload = create_decision(**fields).model_dump()
    assert json.loads(render_template(components["decision"], payload))["event_type"] == expected
    assert render_template(components["on_match"], payload) == expected


def test_a_repeated_idle_is_no_event(components):
    assert render_template(components["decision"], {"outcome": "idle"}, "idle") == ""


def test_the_sensors_read_the_state(components):
    state = State(origin="live", model="m", matcher="elastic", enrolled=3, door=DOOR).model_dump()
    expected = {"problem": "OFF", "enrolled": "3", "lock": "ON", "held_open": "ON", "forced_open": "OFF"}
    assert {name: render_template(components[name], state) for name in expected} == expected


async def test_idle_precedes_online_and_follows_a_decision(session):
    bridge, publisher, client = session
    bridge.publish_decision(create_decision("a"), time.monotonic() + 100)
    async with publisher.maintain_connection(), run_in_background(bridge.run()):
        assert (await anext(client.messages)).payload == b'{"outcome":"idle"}'
        assert [(await receive_message(client, "event"))["outcome"] for _ in range(2)] == ["match", "idle"]


async def test_discovery_is_repeated_when_home_assistant_starts(session):
    _, publisher, client = session
    async with publisher.maintain_connection():
        discovery = await receive_message(client, "config")
        await client.publish("homeassistant/status", "online")
        assert await receive_message(client, "config") == discovery
