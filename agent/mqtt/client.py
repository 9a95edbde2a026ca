"""An aiomqtt 2 client with the workarounds that it needs. Only this module uses aiomqtt's private names."""

import asyncio
import contextlib
from typing import Any, Self

import aiomqtt
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from agent.errors import BrokerError


class PublishDeniedError(BrokerError):
    """The broker acknowledged a message with a failure code, and discarded it."""


class MqttClient(aiomqtt.Client):
    """A client for one connection. It reports denials, and loses neither a cancellation nor a socket."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._acknowledgements: dict[int, asyncio.Future[ReasonCode]] = {}
        self._is_closed = False

    async def publish_checked(
        self, topic: str, payload: str | bytes, retain: bool = False, properties: Properties | None = None
    ) -> None:
        """Publish at QoS 1, and wait for the acknowledgement, whose reason code `publish` discards.

        Raises `PublishDeniedError`, which only an MQTT 5 broker can report, and `aiomqtt.MqttError`.
        """
        message = self._client.publish(topic, payload, 1, retain, properties)
        if message.rc:
            raise aiomqtt.MqttCodeError(message.rc, "could not publish")
        acknowledgement = self._acknowledgements[message.mid] = self._loop.create_future()
        awaited: list[asyncio.Future[Any]] = [acknowledgement, self._disconnected]
        try:
            await asyncio.wait(awaited, timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._acknowledgements[message.mid]
        if not acknowledgement.done():
            raise aiomqtt.MqttError(f"the broker did not acknowledge {topic}")
        if (reason := acknowledgement.result()).is_failure:
            raise PublishDeniedError(f"the broker denies publishing to {topic} ({reason}); check its ACL")

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:
            # aiomqtt leaves the socket open, so a stalled broker would later accept this client and its will.
            self._close_socket()
            raise

    async def __aexit__(self, *exception: Any) -> None:
        try:
            # A failed disconnection must not replace the exception in flight, which may be a cancellation.
            with contextlib.suppress(aiomqtt.MqttError):
                await super().__aexit__(*exception)
        finally:
            self._close_socket()

    def _close_socket(self) -> None:
        self._is_closed = True
        self._client._sock_close()

    def _client_connect(self) -> None:
        super()._client_connect()
        # This runs on a thread, which a cancellation of `__aenter__` does not interrupt.
        if self._is_closed:
            self._loop.call_soon_threadsafe(self._close_socket)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # aiomqtt registers the descriptor's number later, when it may be closed or belong to another socket.
        def register_writer() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), client.loop_write)

        self._loop.call_soon_threadsafe(register_writer)

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Properties
    ) -> None:
        super()._on_publish(client, userdata, mid, reason_code, properties)
        if (acknowledgement := self._acknowledgements.get(mid)) and not acknowledgement.done():
            acknowledgement.set_result(reason_code)
