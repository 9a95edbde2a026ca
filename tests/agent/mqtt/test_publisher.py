import asyncio
import time

import pytest

from agent.config import MqttConfig
from agent.messages.state import State
from agent.mqtt.connection import BrokerConnector
from agent.mqtt.embedded_broker import run_embedded_broker
from agent.mqtt.publisher import MqttPublisher
from tests.support.broker import create_acl_broker, receive_message, subscribe_to
from tests.support.proxy import TcpProxy
from tests.support.tasks import wait_until


def queue_decision(publisher, payload, lifetime_s=100, **options):
    publisher.publish_message(publisher.topics.decision, payload, time.monotonic() + lifetime_s, **options)


async def test_an_idle_publisher_reconnects_and_restores_its_retained_messages(mosquitto):
    publisher = MqttPublisher(mosquitto.broker, "door")
    publisher.retain_message(publisher.topics.state, "retained")
    async with publisher.maintain_connection():
        await publisher.wait_until_flushed()
        mosquitto.stop()
        await wait_until(lambda: publisher.fault)
        assert publisher.fault.code == "broker_unreachable"
        mosquitto.start()
        for topic, payload in (
            (publisher.topics.state, "retained"),
            (publisher.topics.availability, "online"),
        ):
            async with subscribe_to(mosquitto, topic) as client:
                assert await receive_message(client, topic) == payload
        assert publisher.fault is None


async def test_a_decision_that_expires_during_an_outage_is_never_sent(mosquitto):
    async with subscribe_to(mosquitto) as client, TcpProxy(mosquitto.port) as proxy:
        publisher = MqttPublisher(BrokerConnector(MqttConfig(broker=proxy.url)), "door")
        proxy.pause()
        async with publisher.maintain_connection():
            queue_decision(publisher, "expired", 0.05)
            queue_decision(publisher, "fresh")
            await asyncio.sleep(0.06)
            proxy.resume()
            assert await receive_message(client, "decision") == "fresh"
    assert publisher.expired_decision_count == 1


@pytest.mark.parametrize(("resend", "expected"), [(True, "first"), (False, "second")])
async def test_an_unacknowledged_message_is_resent_unless_disabled(mosquitto, resend, expected):
    async with subscribe_to(mosquitto) as client, TcpProxy(mosquitto.port) as proxy:
        publisher = MqttPublisher(BrokerConnector(MqttConfig(broker=proxy.url)), "door")
        async with publisher.maintain_connection():
            await receive_message(client, "availability")
            queue_decision(publisher, "barrier")
            await publisher.wait_until_flushed()
            proxy.drops_replies = True
            queue_decision(publisher, "first", resend=resend)
            await receive_message(client, "decision", lambda payload: payload == "first")
            await proxy.reset_connections()
            proxy.drops_replies = False
            queue_decision(publisher, "second")
            assert await receive_message(client, "decision") == expected


async def test_the_broker_is_told_when_a_decision_expires(mosquitto):
    async with subscribe_to(mosquitto, "crossvein/door/decision") as client:
        publisher = MqttPublisher(mosquitto.broker, "door")
        async with publisher.maintain_connection():
            queue_decision(publisher, "fresh", 100)
            assert 50 < (await anext(client.messages)).properties.MessageExpiryInterval <= 100


@pytest.mark.parametrize("supports_mqtt5", [True, False])
async def test_a_denied_decision_is_a_fault(tmp_path, monkeypatch, supports_mqtt5):
    monkeypatch.setattr("agent.mqtt.publisher.TIMEOUT_S", 0.3)
    with create_acl_broker(tmp_path, "topic readwrite crossvein/door/availability") as broker:
        broker.broker.supports_mqtt5 = supports_mqtt5
        publisher = MqttPublisher(broker.broker, "door")
        async with publisher.maintain_connection():
            queue_decision(publisher, "denied")
            await publisher.wait_until_flushed()
            assert (publisher.fault.code, publisher.denied_decision_count) == ("broker_denied", 1)
            assert "crossvein/door/decision" in publisher.fault.message


async def test_a_denied_discovery_message_is_logged_but_no_fault(tmp_path, caplog):
    with create_acl_broker(tmp_path, "topic readwrite crossvein/#") as broker:
        publisher = MqttPublisher(broker.broker, "door")
        publisher.retain_message(publisher.topics.home_assistant_config, "{}")
        async with publisher.maintain_connection():
            await wait_until(lambda: "denies publishing to homeassistant/" in caplog.text)
            assert publisher.fault is None


async def test_an_mqtt_311_broker_confirms_a_decision_by_its_echo():
    async with run_embedded_broker() as address:
        connector = BrokerConnector(MqttConfig(broker=str(address)))
        publisher = MqttPublisher(connector, "door")
        async with publisher.maintain_connection():
            queue_decision(publisher, "fresh")
            await publisher.wait_until_flushed()
            assert (connector.supports_mqtt5, publisher.fault) == (False, None)


def create_publisher_with_state(connector, started):
    publisher = MqttPublisher(connector, "door", started)
    state = State(origin="live", model="test", matcher="elastic", started=started)
    publisher.retain_message(publisher.topics.state, state.model_dump_json())
    return publisher


async def test_two_agents_with_one_id_name_the_cause_and_back_off(mosquitto):
    publishers = [create_publisher_with_state(mosquitto.broker, started) for started in ("1", "2")]
    async with publishers[0].maintain_connection(), publishers[1].maintain_connection():
        await wait_until(lambda: all(each.fault and each.fault.code == "duplicate_id" for each in publishers))
        assert "'door'" in publishers[0].fault.message
        connection_count, started_at = sum(each.connection_count for each in publishers), time.monotonic()
        await asyncio.sleep(2)
        new_connection_count = sum(each.connection_count for each in publishers) - connection_count
        assert new_connection_count <= 1 + (time.monotonic() - started_at) / 2


async def test_an_oversized_retained_message_is_not_received(mosquitto):
    async with mosquitto.broker.open_client() as client:
        await client.publish("crossvein/big/state", bytes(20_000_000), 1, retain=True, timeout=60)
        await client.publish("crossvein/small/state", b"small", 1, retain=True)
    publisher, sizes = MqttPublisher(mosquitto.broker, "door"), []
    publisher.subscribe("crossvein/+/state", lambda message: sizes.append(len(message.payload)))
    async with publisher.maintain_connection():
        queue_decision(publisher, "barrier")
        await publisher.wait_until_flushed()
        await wait_until(lambda: sizes)
    assert (sizes, publisher.connection_count) == ([5], 1)
