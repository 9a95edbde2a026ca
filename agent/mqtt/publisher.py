"""The scanner's MQTT session. It reconnects by itself, and never publishes an expired decision."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Literal, NamedTuple

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent.messages.decision import Decision, format_timestamp
from agent.messages.door import DoorEvent
from agent.messages.topics import ALL_SCANNERS, ScannerTopics
from agent.mqtt.client import MqttClient, PublishDeniedError
from agent.mqtt.connection import TIMEOUT_S, BrokerConnector
from agent.mqtt.duplicate_id import DuplicateIdDetector

log = logging.getLogger(__name__)

# Far above the limit of a request, so that an oversized one still gets the response `too_large`.
_MAX_PACKET_BYTES = 4 << 20
# Below the default lifetime of a decision, so that a scanner still delivers while it has a duplicate.
_DUPLICATE_ID_DELAY_S = 2
_DOOR_EVENT_LIFETIME_S = 300


class BrokerFault(NamedTuple):
    code: Literal["duplicate_id", "broker_unreachable", "broker_denied"]
    message: str


class OutboxMessage(NamedTuple):
    topic: str
    payload: str
    deadline: float
    resend: bool


class MqttPublisher:
    def __init__(self, connector: BrokerConnector, scanner_id: str, started: str | None = None) -> None:
        self.topics = ScannerTopics(scanner_id)
        self.started = started or format_timestamp()
        """For `State.started`, which distinguishes this process from another with the same id."""
        self.expired_decision_count = self.denied_decision_count = self.connection_count = 0
        self.is_connected = False
        self._connector = connector
        self._duplicate_detector = DuplicateIdDetector(self.topics.state, self.started)
        self._handlers: list[tuple[str, Callable[[aiomqtt.Message], None]]] = []
        self._connection_listeners: list[Callable[[bool], None]] = []
        self._outbox: deque[OutboxMessage] = deque()
        self._retained_payloads: dict[str, str] = {}
        self._published_payloads: dict[str, str] = {}
        self._awaited_echoes: dict[bytes, float] = {}
        self._denials: dict[str, str] = {}
        self._connection_error: str | None = None
        self._online_delay_s = 0.0
        self._has_work, self._is_flushed = asyncio.Event(), asyncio.Event()
        self._is_closing = False
        self.subscribe(ALL_SCANNERS.state, self._duplicate_detector.handle_message)

    @property
    def fault(self) -> BrokerFault | None:
        """Why decisions may not reach their subscribers, or None."""
        if self._duplicate_detector.has_duplicate:
            return BrokerFault(
                "duplicate_id",
                f"another agent on {self._connector.address} has the id {self.topics.scanner_id!r};"
                " give each scanner its own `id`, and do not copy a data directory between scanners",
            )
        if self._connection_error:
            return BrokerFault("broker_unreachable", f"{self._connector.address}: {self._connection_error}")
        topics = (self.topics.decision, self.topics.state, self.topics.availability)
        denial = next((self._denials[topic] for topic in topics if topic in self._denials), None)
        return BrokerFault("broker_denied", denial) if denial else None

    def subscribe(self, topic_filter: str, handler: Callable[[aiomqtt.Message], None]) -> None:
        """Register `handler`. Call this before `maintain_connection`."""
        self._handlers.append((topic_filter, handler))

    def subscribe_to_connection(self, listener: Callable[[bool], None]) -> None:
        """Call `listener` with `is_connected` when it changes, before a new connection publishes anything."""
        self._connection_listeners.append(listener)

    def delay_first_online(self, delay_s: float) -> None:
        """Publish the first `online` only `delay_s` after the other retained messages."""
        self._online_delay_s = delay_s

    def publish_message(
        self, topic: str, payload: str, deadline: float, resend: bool = True, is_urgent: bool = False
    ) -> None:
        """Queue a message, which is dropped at `deadline` on the monotonic clock.

        An unacknowledged message is sent again on the next connection, if `resend` is set.
        An urgent message goes to the front of the queue.
        """
        message = OutboxMessage(topic, payload, deadline, resend)
        self._outbox.insert(0 if is_urgent else len(self._outbox), message)
        self._drop_expired_messages()
        self._is_flushed.clear()
        self._has_work.set()

    def publish_decision(self, decision: Decision, deadline: float) -> None:
        self.publish_message(self.topics.decision, decision.model_dump_json(), deadline)

    def publish_door_event(self, event: DoorEvent) -> None:
        self.publish_message(
            self.topics.door, event.model_dump_json(), time.monotonic() + _DOOR_EVENT_LIFETIME_S
        )

    def retain_message(self, topic: str, payload: str) -> None:
        """Keep `payload` retained on `topic`, across reconnections."""
        if self._retained_payloads.get(topic) != payload:
            self._retained_payloads[topic] = payload
            self._has_work.set()

    def republish_retained(self) -> None:
        self._published_payloads = {}
        self._has_work.set()

    async def wait_until_flushed(self) -> None:
        """Wait until the broker is connected and has accepted or denied every queued message."""
        await self._is_flushed.wait()

    @contextlib.asynccontextmanager
    async def maintain_connection(self) -> AsyncIterator[None]:
        """Stay connected within the block, and publish `offline` on leaving it."""
        connection_loop = self._connector.run_with_reconnect(
            self._run_session,
            client_id=f"crossvein-{self.topics.scanner_id}",
            will=aiomqtt.Will(self.topics.availability, "offline", qos=1, retain=True),
            max_packet_bytes=_MAX_PACKET_BYTES,
            on_failure=self._handle_connection_failure,
        )
        async with asyncio.TaskGroup() as task_group:
            supervisor = task_group.create_task(connection_loop, name="publisher")
            try:
                yield
            finally:
                self._is_closing = True
                self._has_work.set()
                await asyncio.wait([supervisor], timeout=TIMEOUT_S if self.is_connected else 0)
                supervisor.cancel()

    async def _handle_connection_failure(self, cause: str) -> None:
        self._connection_error = cause
        if self._duplicate_detector.has_duplicate:
            await asyncio.sleep(_DUPLICATE_ID_DELAY_S)

    async def _run_session(self, client: MqttClient) -> None:
        if not self._duplicate_detector.has_duplicate:
            log.info("connected to %s", self._connector.address)
        self.connection_count += 1
        self._connection_error, self._published_payloads = None, {}
        self._awaited_echoes.clear()
        self._set_connected(True)
        try:
            async with asyncio.TaskGroup() as task_group:
                reader = task_group.create_task(self._dispatch_messages(client), name="message reader")
                await self._subscribe_to_topics(client)
                announcer = task_group.create_task(self._announce_online(), name="availability")
                while not self._is_closing:
                    self._has_work.clear()
                    await self._flush_outbox(client)
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout_at(min(self._awaited_echoes.values(), default=None)):
                            await self._has_work.wait()
                announcer.cancel()
                # The broker discards the will on a clean disconnection.
                self.retain_message(self.topics.availability, "offline")
                await self._flush_outbox(client)
                reader.cancel()
        finally:
            self._is_flushed.clear()
            self._set_connected(False)

    def _set_connected(self, is_connected: bool) -> None:
        self.is_connected = is_connected
        for listener in self._connection_listeners:
            listener(is_connected)

    async def _announce_online(self) -> None:
        await asyncio.sleep(self._online_delay_s)
        self._online_delay_s = 0
        self.retain_message(self.topics.availability, "online")

    async def _subscribe_to_topics(self, client: MqttClient) -> None:
        topic_filters = list(dict(self._handlers))
        if self._connector.supports_mqtt5:
            options = SubscribeOptions(1, retainAsPublished=True)
            await client.subscribe([(topic_filter, options) for topic_filter in topic_filters])
        else:
            # MQTT 3.1.1 has no reason codes, so only a decision's echo shows that the broker accepted it.
            await client.subscribe([(topic, 1) for topic in (*topic_filters, self.topics.decision)])

    async def _dispatch_messages(self, client: MqttClient) -> None:
        # An idle client detects a lost connection only through this iterator.
        async for message in client.messages:
            if self._awaited_echoes.pop(message.payload, None):
                self._denials.pop(self.topics.decision, None)
                self._has_work.set()
            for topic_filter, handler in self._handlers:
                if message.topic.matches(topic_filter):
                    handler(message)

    async def _flush_outbox(self, client: MqttClient) -> None:
        self._drop_expired_messages()
        while self._outbox:
            message = self._outbox.popleft()
            try:
                await self._send_message(client, message)
            except BaseException:
                if message.resend:
                    self._outbox.appendleft(message)
                raise
            self._drop_expired_messages()
        self._expire_echoes()
        if not self._awaited_echoes:
            self._is_flushed.set()
        for topic in list(self._retained_payloads):
            if (payload := self._retained_payloads[topic]) != self._published_payloads.get(topic):
                self._published_payloads[topic] = payload
                await self._publish(client, topic, payload, retain=True)

    async def _send_message(self, client: MqttClient, message: OutboxMessage) -> None:
        properties = None
        if self._connector.supports_mqtt5:
            # The broker then drops the message from an offline subscriber's queue.
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = max(math.floor(message.deadline - time.monotonic()), 1)
        elif message.topic == self.topics.decision:
            self._awaited_echoes[message.payload.encode()] = time.monotonic() + TIMEOUT_S
        await self._publish(client, message.topic, message.payload, properties=properties)

    async def _publish(
        self,
        client: MqttClient,
        topic: str,
        payload: str,
        retain: bool = False,
        properties: Properties | None = None,
    ) -> None:
        try:
            await client.publish_checked(topic, payload, retain, properties)
        except PublishDeniedError as error:
            self._record_denial(topic, str(error))
        else:
            if self._connector.supports_mqtt5:
                self._denials.pop(topic, None)

    def _expire_echoes(self) -> None:
        for payload, deadline in list(self._awaited_echoes.items()):
            if deadline <= time.monotonic():
                del self._awaited_echoes[payload]
                topic = self.topics.decision
                self._record_denial(topic, f"the broker does not deliver {topic}; check its ACL")

    def _record_denial(self, topic: str, message: str) -> None:
        self.denied_decision_count += topic == self.topics.decision
        if topic not in self._denials:
            log.warning("%s", message)
        self._denials[topic] = message

    def _drop_expired_messages(self) -> None:
        while self._outbox and self._outbox[0].deadline <= time.monotonic():
            if self._outbox.popleft().topic == self.topics.decision:
                log.warning("a decision expired before it reached the broker")
                self.expired_decision_count += 1
