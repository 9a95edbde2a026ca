"""A broker inside the process, on loopback, for a simulation or replay that names none."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent.messages.broker_address import BrokerAddress


@asynccontextmanager
async def run_embedded_broker() -> AsyncIterator[BrokerAddress]:
    # Slow to import, and a scanner with a real broker never needs it.
    from amqtt.broker import Broker

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = BrokerAddress(*probe.getsockname())
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{address.host}:{address.port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield address
    finally:
        await broker.shutdown()
