"""A Mosquitto on loopback, and subscribers to it."""

import asyncio
import contextlib
import json

from agent.config import MqttConfig
from agent.mqtt.connection import BrokerConnector
from harness.bench.mosquitto import MosquittoProcess
from tests.support.environment import find_program


@contextlib.asynccontextmanager
async def subscribe_to(mosquitto, topic="crossvein/door/#"):
    async with mosquitto.broker.open_client() as client:
        await client.subscribe(topic, qos=1)
        yield client


async def receive_message(client, topic_suffix, predicate=lambda payload: True):
    async with asyncio.timeout(30):
        async for message in client.messages:
            if message.topic.value.endswith(topic_suffix):
                text = message.payload.decode()
                if predicate(payload := json.loads(text) if text.startswith("{") else text):
                    return payload
    return None


async def read_retained_messages(mosquitto, topic="#"):
    async with subscribe_to(mosquitto, topic) as client:
        await asyncio.sleep(0.3)
        messages = [await anext(client.messages) for _ in range(len(client.messages))]
    return {message.topic.value: message.payload for message in messages if message.retain}


class Mosquitto(MosquittoProcess):
    def __init__(self, directory, rules="allow_anonymous true"):
        find_program("mosquitto")
        super().__init__(directory, rules)
        self.broker = BrokerConnector(MqttConfig(broker=self.url))


def create_acl_broker(directory, acl):
    """Return an unstarted broker whose anonymous clients have the rights in `acl`."""
    (directory / "acl").write_text(f"{acl}\n")
    return Mosquitto(directory, f"user root\nallow_anonymous true\nacl_file {directory / 'acl'}")
