"""The scanners on a broker. Their messages are unauthenticated, so they are only displayed."""

import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import aiomqtt

from agent.messages.state import HEARTBEAT_INTERVAL_S, State, parse_state
from agent.messages.topics import ALL_SCANNERS, parse_scanner_id
from agent.mqtt.publisher import MqttPublisher

PEER_TOPIC_FILTERS = (ALL_SCANNERS.state, ALL_SCANNERS.availability)
_MAX_PEERS = 1000
_STALE_AFTER_S = 3 * HEARTBEAT_INTERVAL_S
# An id of 64 characters, and a suffix such as `-simulated`.
_SCANNER_ID = re.compile(r"[A-Za-z0-9_-]{1,74}")


@dataclass
class Peer:
    is_available: bool | None = None
    """Its `availability`, or None if none has arrived on the current connection."""
    state: State | None = None
    heartbeat_at: float | None = None
    """When it published `state`, on the monotonic clock. None if it has no heartbeat, as in release 0.1."""
    has_current_state: bool = field(default=False, repr=False)
    """Whether `state` arrived on the current connection."""

    @property
    def heartbeat_age_s(self) -> float | None:
        return None if self.heartbeat_at is None else time.monotonic() - self.heartbeat_at

    @property
    def status(self) -> Literal["online", "offline", "stale"]:
        """`stale` if it is unknown. A broker that crashed sends no will, and can restore an old `online`."""
        if self.is_available is False:
            return "offline"
        return "online" if self.is_available and (self.heartbeat_age_s or 0) < _STALE_AFTER_S else "stale"

    @property
    def online(self) -> bool:
        return self.status == "online"


class PeerRegistry(dict[str, Peer]):
    """Peers by scanner id."""

    def handle_message(self, message: aiomqtt.Message) -> None:
        """Apply a message that matches `PEER_TOPIC_FILTERS`. An invalid or oversized one is ignored."""
        scanner_id = parse_scanner_id(message.topic.value)
        if not message.payload:
            self.pop(scanner_id, None)
        elif message.topic.matches(ALL_SCANNERS.availability):
            if peer := self._register_peer(scanner_id):
                peer.is_available = message.payload == b"online"
        elif (state := parse_state(message.payload)) and (peer := self._register_peer(scanner_id)):
            # The first state may have been retained for long. Later ones are live, whatever the peer's clock.
            age_s = 0 if peer.has_current_state else _compute_age_s(state)
            peer.heartbeat_at = None if state.time is None else time.monotonic() - age_s
            peer.state, peer.has_current_state = state, True

    def follow_publisher(self, publisher: MqttPublisher) -> None:
        """Receive the peers' messages through `publisher`'s connection."""
        for topic_filter in PEER_TOPIC_FILTERS:
            publisher.subscribe(topic_filter, self.handle_message)
        publisher.subscribe_to_connection(lambda _: self.mark_stale())

    def mark_stale(self) -> None:
        """Distrust every peer's availability until it arrives again, after a loss of connection."""
        for peer in self.values():
            peer.is_available, peer.has_current_state = peer.is_available and None, False

    def _register_peer(self, scanner_id: str) -> Peer | None:
        if scanner_id not in self and len(self) < _MAX_PEERS and _SCANNER_ID.fullmatch(scanner_id):
            self[scanner_id] = Peer()
        return self.get(scanner_id)


def _compute_age_s(state: State) -> float:
    try:
        return max(time.time() - datetime.fromisoformat(state.time or "").timestamp(), 0)
    except ValueError, OverflowError:
        return _STALE_AFTER_S
