import asyncio

import aiomqtt
import pytest

from agent.config import MqttConfig
from agent.mqtt.connection import BrokerConnector


async def test_a_connection_that_timed_out_is_closed(monkeypatch):
    monkeypatch.setattr("agent.mqtt.connection.TIMEOUT_S", 0.1)
    is_closed = asyncio.Event()

    async def read_without_reply(reader, writer):
        await reader.read()
        writer.close()
        is_closed.set()

    async with await asyncio.start_server(read_without_reply, "127.0.0.1", 0) as server:
        connector = BrokerConnector(MqttConfig(broker=f"127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        with pytest.raises(aiomqtt.MqttError, match="timed out"):
            async with connector.open_client():
                pass
        await asyncio.wait_for(is_closed.wait(), 30)


@pytest.mark.parametrize("iteration_count", range(8))
async def test_a_cancellation_that_coincides_with_a_disconnection_is_not_lost(mosquitto, iteration_count):
    is_connected = asyncio.Event()

    async def read_messages(client):
        is_connected.set()
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(anext(client.messages))

    task = asyncio.create_task(mosquitto.broker.run_with_reconnect(read_messages))
    await is_connected.wait()
    mosquitto.stop()
    for _ in range(iteration_count):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()
