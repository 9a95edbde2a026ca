"""The secure side of a door: receives a scanner's decisions, and passes on the verified matches."""

import asyncio
import logging
import time
from collections.abc import Callable

import aiomqtt
from cachetools import TTLCache

from agent.door.scanner_key import SiteReference
from agent.door.verifier import DecisionVerifier, RejectedDecisionError, get_remaining_lifetime_s
from agent.errors import StorageError
from agent.messages.decision import Decision
from agent.messages.topics import ScannerTopics
from agent.mqtt.client import MqttClient
from agent.mqtt.connection import BrokerConnector

log = logging.getLogger(__name__)

# A key announcement has about 200 bytes for each scanner.
_MAX_PACKET_BYTES = 1 << 20
_LOG_INTERVAL_S = 10


class DecisionSubscriber:
    def __init__(
        self,
        connector: BrokerConnector,
        scanner_id: str,
        verifier: DecisionVerifier,
        site: SiteReference | None,
        on_match: Callable[[Decision, float], None],
    ) -> None:
        """`on_match` gets each accepted match, and its deadline on the monotonic clock."""
        self.is_subscribed = False
        self._connector, self._verifier, self._on_match = connector, verifier, on_match
        self._decision_topic = ScannerTopics(scanner_id).decision
        self._announcement_topic = site.announcement_topic if site else None
        self._logged_causes = TTLCache[str, None](100, _LOG_INTERVAL_S)

    async def run(self) -> None:
        """Run until cancelled, reconnecting as necessary."""
        self._log_exclusion()
        await self._connector.run_with_reconnect(self._run_session, max_packet_bytes=_MAX_PACKET_BYTES)

    async def _run_session(self, client: MqttClient) -> None:
        # In this order, so that a retained exclusion arrives before any decision.
        for topic in filter(None, (self._announcement_topic, self._decision_topic)):
            await client.subscribe(topic, qos=1)
        log.info("waiting for matches on %s at %s", self._decision_topic, self._connector.address)
        self.is_subscribed = True
        try:
            async for message in client.messages:
                try:
                    await self._handle_message(message)
                except (RejectedDecisionError, StorageError) as error:
                    self._log_rejection(str(error))
        finally:
            self.is_subscribed = False

    async def _handle_message(self, message: aiomqtt.Message) -> None:
        if message.topic.value == self._announcement_topic:
            if not self._verifier.is_excluded:
                await asyncio.to_thread(self._verifier.handle_announcement, message.payload)
                self._log_exclusion()
        elif message.retain:
            raise RejectedDecisionError("it was retained")
        elif decision := await asyncio.to_thread(self._verifier.accept_match, message.payload):
            if (lifetime_s := get_remaining_lifetime_s(decision)) <= 0:
                raise RejectedDecisionError("it expired while its id was being stored")
            self._on_match(decision, time.monotonic() + lifetime_s)

    def _log_exclusion(self) -> None:
        if self._verifier.is_excluded:
            log.error("the site has excluded this door's scanner, so its key no longer opens the door")

    def _log_rejection(self, cause: str) -> None:
        if cause not in self._logged_causes:
            self._logged_causes[cause] = None
            log.warning("ignored a decision: %s", cause)
