"""Connects to a broker, once or with reconnection."""

import asyncio
import contextlib
import logging
import math
import os
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.config import MqttConfig
from agent.errors import BrokerError
from agent.messages.broker_address import BrokerAddress
from agent.mqtt.client import MqttClient
from agent.tasks import Backoff, raise_if_cancelled, unwrap_exception_group
from crossvein.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT_S = 5
PASSWORD_VARIABLE = "CROSSVEIN_MQTT_PASSWORD"
_KEEPALIVE_S = 10
_STABLE_CONNECTION_S = 5
_DEFAULT_MAX_PACKET_BYTES = 64 << 20
_MAX_QUEUED_MESSAGES = 50_000
_UNSUPPORTED_PROTOCOL_VERSION = 132


class BrokerConnector:
    """Prefers MQTT 5, which has message expiry and preserves the retain flag, and falls back to 3.1.1."""

    def __init__(self, config: MqttConfig) -> None:
        if config.broker is None:
            raise InputError("no broker is configured: give --broker, or set mqtt.broker")
        self.address, self.supports_mqtt5 = BrokerAddress.parse(config.broker), True
        self._is_version_known = False
        self._username, self._password = config.username, os.environ.get(PASSWORD_VARIABLE)
        if config.password_file:
            self._password = config.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        if (config.ca_file or config.cert_file) and not self.address.tls:
            raise InputError("mqtt.ca_file and mqtt.cert_file need a broker that starts with mqtts://")
        self._tls_context = _create_tls_context(config) if self.address.tls else None

    @contextlib.asynccontextmanager
    async def open_client(
        self,
        client_id: str | None = None,
        will: aiomqtt.Will | None = None,
        max_packet_bytes: int = _DEFAULT_MAX_PACKET_BYTES,
    ) -> AsyncIterator[MqttClient]:
        """Yield a connected client. Raises `aiomqtt.MqttError`.

        An MQTT 5 broker does not send it messages above `max_packet_bytes`. The client is always new,
        because a reused one resends its previous connection's failed messages.
        """
        if not self._is_version_known:
            await self._detect_protocol_version()
        async with self._create_client(client_id, will, max_packet_bytes) as client:
            yield client

    @contextlib.asynccontextmanager
    async def connect_once(self) -> AsyncIterator[MqttClient]:
        """Yield a connected client for a command. Raises `BrokerError`."""
        try:
            async with self.open_client() as client:
                yield client
        except* aiomqtt.MqttError as errors:
            cause = unwrap_exception_group(errors)
        else:
            return
        raise BrokerError(f"{self.address}: {cause}")

    async def run_with_reconnect(
        self,
        session: Callable[[MqttClient], Awaitable[None]],
        client_id: str | None = None,
        will: aiomqtt.Will | None = None,
        log_errors: bool = True,
        max_packet_bytes: int = _DEFAULT_MAX_PACKET_BYTES,
        on_failure: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """Run `session` on each new connection, until it returns.

        `on_failure` is awaited with the cause of each failed or lost connection, before the backoff delay.
        """
        backoff, is_finished, logged_cause = Backoff(), False, None
        while True:
            connected_at = math.inf
            try:
                async with self.open_client(client_id, will, max_packet_bytes) as client:
                    connected_at = time.monotonic()
                    await session(client)
                    is_finished = True
            except* aiomqtt.MqttError as errors:
                # aiomqtt's messages for a lost connection name only the call that noticed it.
                cause = str(unwrap_exception_group(errors)) if connected_at == math.inf else "connection lost"
            # A task group raises its children's errors in place of a simultaneous cancellation.
            raise_if_cancelled()
            if is_finished:
                return
            # A connection that the broker drops at once is a failure, so the delay keeps growing.
            if time.monotonic() - connected_at > _STABLE_CONNECTION_S:
                backoff.reset()
                logged_cause = None
            if log_errors and cause != logged_cause:
                log.warning("no connection to %s (%s); retrying", self.address, logged_cause := cause)
            if on_failure:
                await on_failure(cause)
            await backoff.wait_after_failure()

    async def _detect_protocol_version(self) -> None:
        # Some MQTT 3.1.1 brokers hang on an MQTT 5 will instead of refusing it, so the probe has none.
        try:
            async with self._create_client(None, None, None):
                pass
        except aiomqtt.MqttCodeError as error:
            if error.rc != _UNSUPPORTED_PROTOCOL_VERSION:
                raise
            self.supports_mqtt5 = False
        self._is_version_known = True

    def _create_client(
        self, client_id: str | None, will: aiomqtt.Will | None, max_packet_bytes: int | None
    ) -> MqttClient:
        properties = None
        if self.supports_mqtt5 and max_packet_bytes:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = max_packet_bytes
        return MqttClient(
            self.address.host,
            self.address.port,
            username=self._username,
            password=self._password,
            tls_context=self._tls_context,
            identifier=client_id,
            will=will,
            protocol=aiomqtt.ProtocolVersion.V5 if self.supports_mqtt5 else aiomqtt.ProtocolVersion.V311,
            properties=properties,
            keepalive=_KEEPALIVE_S,
            timeout=TIMEOUT_S,
            max_queued_incoming_messages=_MAX_QUEUED_MESSAGES,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )


async def publish_and_confirm(
    client: MqttClient, topic: str, payload: bytes, retain: bool = False, timeout_s: float = TIMEOUT_S
) -> None:
    """Publish `payload` and wait to receive it, since a broker can deny a topic silently.

    Consumes `client.messages`. Raises `BrokerError` after `timeout_s`.
    """
    await client.subscribe(topic, qos=1)
    await client.publish_checked(topic, payload, retain)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            async for message in client.messages:
                if message.topic.value == topic and message.payload == payload:
                    return
    raise BrokerError(f"the broker does not deliver {topic}; check its ACL")


class _ClosingTlsSocket(ssl.SSLSocket):
    """paho leaks the socket of a failed handshake, once for each attempt to reconnect."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def _create_tls_context(config: MqttConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file)
    except OSError as error:
        raise InputError(f"mqtt.ca_file, cert_file or key_file cannot be used: {error}") from None
    context.sslsocket_class = _ClosingTlsSocket
    if config.ca_file:
        # An authority made as in mosquitto-tls(7) has no key usage extension, which strict mode requires.
        # The chain and the host name are still verified.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
