"""The site's retained messages, on one connection."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Sequence

from agent.errors import BrokerError, DecryptionError
from agent.gallery.membership import SiteKey
from agent.mqtt.client import MqttClient
from agent.mqtt.connection import TIMEOUT_S, BrokerConnector, publish_and_confirm
from agent.site.topics import KEY_TOPIC, MAX_DEPTHS, get_payload_name, is_record_name, list_shard_filters
from agent.storage.cipher import Cipher

MAX_RECORDS = 2_000_000
MAX_RECORD_BYTES, MAX_PAYLOAD_BYTES = 1 << 20, 8 << 20
MAX_PACKET_BYTES = MAX_PAYLOAD_BYTES + 1024
_MAX_NAME_LENGTH = 100
# Mosquitto queues 1,000 messages for a client by default, and silently drops the rest.
_OVERFLOW_COUNT = 900
_BARRIER_RESEND_S, _DOWNLOAD_TIMEOUT_S = 0.25, 30
_MAX_INFLIGHT_MESSAGES, _MAX_INFLIGHT_BYTES = 20, 256 << 10


class SyncBarrierTimeoutError(BrokerError):
    """The broker does not deliver the site's topics, which an ACL causes without any error."""


class RetainedMessageStore:
    """`receive_messages` must run while any other coroutine of it does."""

    def __init__(self, client: MqttClient, site_key: SiteKey) -> None:
        self.announcement = b""
        self.may_have_overflowed = False
        """If set, the broker may have dropped records, and only `reload_records` recovers them."""
        self._client, self._prefix = client, f"{site_key.prefix}/"
        self._cipher = Cipher(bytes.fromhex(site_key.key))
        self._updates: dict[str, bytes | None] = {}
        self._payloads: dict[str, bytes] = {}
        self._depths = dict.fromkeys(MAX_DEPTHS, 0)
        self._echo_name, self._echo_token = f"echo/{secrets.token_hex(8)}", b""
        self._has_echo, self._has_update = asyncio.Event(), asyncio.Event()
        self._arrival_count = self._retained_count = 0
        self._last_arrival_at = 0.0

    @property
    def has_arrivals(self) -> bool:
        """Whether any record has arrived since the last barrier."""
        return self._arrival_count > 0

    async def receive_messages(self) -> None:
        async for message in self._client.messages:
            name, content = message.topic.value.removeprefix(self._prefix), bytes(message.payload)
            self._last_arrival_at = time.monotonic()
            if name == self._echo_name:
                if content == self._echo_token:
                    self._has_echo.set()
            elif name in self._payloads:
                self._payloads[name] = content if len(content) <= MAX_PAYLOAD_BYTES else b""
            elif name == KEY_TOPIC:
                self.announcement = content[:MAX_RECORD_BYTES]
                self._has_update.set()
            elif is_record_name(name):
                self._arrival_count += 1
                self._retained_count += message.retain
                if len(name) <= _MAX_NAME_LENGTH and len(self._updates) < MAX_RECORDS:
                    self._updates[name] = self._decrypt_record(name, content) if content else None
                    self._has_update.set()

    async def load_announcement(self) -> None:
        """Subscribe to the key's topic and to this connection's barrier. Call this first."""
        await self._subscribe([self._echo_name, KEY_TOPIC])

    async def reload_records(self, site_key: SiteKey, trees: Sequence[str] = tuple(MAX_DEPTHS)) -> None:
        """Receive every record of `trees` again, in shards small enough for the broker's queue."""
        self._cipher = Cipher(bytes.fromhex(site_key.key))
        # An overflow may also have dropped a change to a shard that is loaded already.
        while not await self._load_trees(trees):
            pass
        if len(self._updates) >= MAX_RECORDS:
            raise BrokerError(f"the site has more than {MAX_RECORDS:,} records")

    def take_updates(self) -> dict[str, bytes | None]:
        """Return the records that have arrived since the last call, as `LocalReplica` receives them."""
        updates, self._updates = self._updates, {}
        self._has_update.clear()
        return updates

    async def wait_for_update(self, timeout_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._has_update.wait()

    async def download_payloads(self, record_names: Sequence[str]) -> dict[str, bytes]:
        """Return each record's encrypted payload, which is empty if the broker has none."""
        names = [get_payload_name(name) for name in record_names]
        self._payloads = payloads = dict.fromkeys(names, b"")
        try:
            await self._subscribe(names)
            await self._client.unsubscribe([self._prefix + name for name in names])
        finally:
            self._payloads = {}
        return {name: payloads[get_payload_name(name)] for name in record_names}

    async def publish_messages(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Retain each name's content, in order. Small messages do not wait for each other."""
        for batch in itertools.batched(messages, _MAX_INFLIGHT_MESSAGES, strict=False):
            is_small = sum(len(content) for _, content in batch) <= _MAX_INFLIGHT_BYTES
            for group in [batch] if is_small else zip(batch):
                publications = (
                    self._client.publish_checked(self._prefix + name, content, retain=True)
                    for name, content in group
                )
                for result in await asyncio.gather(*publications, return_exceptions=True):
                    if isinstance(result, BaseException):
                        raise result

    async def await_barrier(self) -> None:
        """Wait until everything that the broker has queued for this client has arrived.

        A broker delivers in order, so that is when this client's own message comes back.
        """
        self._echo_token, self._last_arrival_at = secrets.token_bytes(8), time.monotonic()
        self._has_echo.clear()
        timeout_s = _DOWNLOAD_TIMEOUT_S if self._payloads else TIMEOUT_S
        while not self._has_echo.is_set():
            if time.monotonic() > self._last_arrival_at + timeout_s:
                raise SyncBarrierTimeoutError(
                    "the broker does not deliver the site's messages; check its ACL"
                )
            # A full queue drops the barrier too, so it is repeated.
            await self._client.publish_checked(self._prefix + self._echo_name, self._echo_token)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BARRIER_RESEND_S):
                    await self._has_echo.wait()
        self.may_have_overflowed |= self._arrival_count >= _OVERFLOW_COUNT
        self._arrival_count = 0

    async def _load_trees(self, trees: Sequence[str]) -> bool:
        """Return False if a shard was too large. Its tree is then one level deeper."""
        self._updates, self.may_have_overflowed = {}, False
        for tree in trees:
            shard_filters = list_shard_filters(tree, self._depths[tree])
            for shard_filter in shard_filters:
                self._retained_count = 0
                await self._subscribe([shard_filter])
                if self._retained_count < _OVERFLOW_COUNT:
                    continue
                if self._depths[tree] == MAX_DEPTHS[tree]:
                    raise BrokerError(
                        f"{self._prefix}{shard_filter} has too many messages for the broker's queue"
                    )
                await self._client.unsubscribe([self._prefix + name for name in shard_filters])
                self._depths[tree] += 1
                return False
        return True

    async def _subscribe(self, names: Sequence[str]) -> None:
        await self._client.subscribe([(self._prefix + name, 1) for name in names])
        await self.await_barrier()

    def _decrypt_record(self, name: str, ciphertext: bytes) -> bytes:
        with contextlib.suppress(DecryptionError):
            return self._cipher.decrypt(ciphertext[:MAX_RECORD_BYTES], name)
        return b""


@contextlib.asynccontextmanager
async def open_retained_store(client: MqttClient, site_key: SiteKey) -> AsyncIterator[RetainedMessageStore]:
    store = RetainedMessageStore(client, site_key)
    async with asyncio.TaskGroup() as task_group:
        reader = task_group.create_task(store.receive_messages(), name="site reader")
        yield store
        reader.cancel()


async def announce_key(connector: BrokerConnector, site_key: SiteKey) -> None:
    """Retain the key's announcement, and return when the broker has delivered it. Raises `BrokerError`."""
    async with connector.connect_once() as client:
        await publish_and_confirm(
            client, f"{site_key.prefix}/{KEY_TOPIC}", site_key.announcement.encode(), retain=True
        )
