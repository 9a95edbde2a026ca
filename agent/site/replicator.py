"""Keeps the gallery and the site's retained messages equal: whichever side lacks a record receives it."""

import asyncio
import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiomqtt

from agent.errors import BrokerError, StorageError
from agent.gallery.gallery import Gallery
from agent.gallery.membership import Membership
from agent.gallery.revocations import RevocationCache
from agent.gallery.store import AWAITED
from agent.messages.state import SiteStatus
from agent.mqtt.client import MqttClient
from agent.site.local_replica import Exchange, LocalReplica
from agent.site.membership import apply_key_rotation, join_site
from agent.site.retained_store import RetainedMessageStore, open_retained_store
from agent.site.topics import KEY_TOPIC

log = logging.getLogger(__name__)

_POLL_INTERVAL_S, _RETRY_DELAY_S = 0.25, 1
_RECEIVE_BATCH_SIZE = 5000
# A full resync repairs any undetected loss. On a large site it takes at most 1 % of the time.
_MIN_RESYNC_INTERVAL_S, _RESYNC_INTERVAL_FACTOR = 600, 100


class Replicator:
    """`gallery` must not be used by another thread."""

    def __init__(
        self,
        gallery: Gallery,
        membership: Membership,
        matcher: str,
        revocations: RevocationCache | None = None,
    ) -> None:
        with gallery.open_store() as store:
            self.status: SiteStatus = "excluded" if store.is_excluded(membership) else "connecting"
        self.error: Exception | None = None
        """The cause of `no_permission` or `cannot_store`."""
        self.membership: Membership | None = membership
        self.revocations_received = asyncio.Event()
        """Set once the site's removals apply."""
        self._gallery, self._revocations = gallery, revocations or RevocationCache()
        self._replica = LocalReplica(gallery, matcher, self._revocations)
        self._job_lock = threading.Lock()
        self._resync_due_at = self._resync_duration_s = 0.0
        self._verified_announcement: tuple[Membership, bytes] | None = None

    async def run_session(self, client: MqttClient, once: bool = False) -> None:
        """Replicate until the scanner leaves its site or, with `once`, until `status` is final."""
        if self.membership is None:
            return
        self._resync_due_at, self._verified_announcement = 0, None
        try:
            async with open_retained_store(client, self.membership) as store:
                await self._replicate(store, once)
        except* aiomqtt.MqttError:
            self._set_status("connecting")
            raise

    async def _replicate(self, store: RetainedMessageStore, once: bool) -> None:
        while self.membership:
            try:
                if await self._run_step(store):
                    continue
            except BrokerError as error:
                self._resync_due_at = 0
                self._set_status("no_permission", error)
            except StorageError as error:
                self._replica.reset_attempts()
                self._set_status("cannot_store", error)
            if once:
                return
            if self.status == "in_step":
                await store.wait_for_update(_POLL_INTERVAL_S)
            elif self.membership:
                await asyncio.sleep(_RETRY_DELAY_S + (0 if self._resync_due_at else self._resync_duration_s))

    async def _run_step(self, store: RetainedMessageStore) -> bool:
        """Exchange one batch in each direction, removals first. Return whether more may be due."""
        if is_resync_due := time.monotonic() > self._resync_due_at:
            await store.load_announcement()
        if not (membership := await self._follow_key(store)):
            store.take_updates()
            self._resync_due_at = 0
            return False
        if is_resync_due or membership.key != self._replica.membership.key:
            self._resync_due_at, started_at = 0, time.monotonic()
            await self._run_job(partial(self._replica.reset, membership))
            await store.reload_records(membership)
            self._resync_duration_s = time.monotonic() - started_at
            interval_s = max(_MIN_RESYNC_INTERVAL_S, _RESYNC_INTERVAL_FACTOR * self._resync_duration_s)
            self._resync_due_at = time.monotonic() + interval_s
        awaited_captures = self._gallery.catalog.awaited_captures.get(membership.site)
        if awaited_captures is not None or store.has_arrivals:
            await store.await_barrier()
        await self._merge_updates(store)
        if awaited_captures is not None and not store.may_have_overflowed:
            await self._run_job(partial(self._release_captures, membership.site, awaited_captures))
        return await self._exchange_records(store)

    async def _merge_updates(self, store: RetainedMessageStore) -> None:
        for batch in itertools.batched(store.take_updates().items(), _RECEIVE_BATCH_SIZE, strict=False):
            await self._run_job(partial(self._replica.receive_records, dict(batch)))
        self.revocations_received.set()
        while await self._run_job(self._replica.merge_records):
            self._set_status("catching_up")

    async def _exchange_records(self, store: RetainedMessageStore) -> bool:
        try:
            exchange = await self._run_job(self._replica.plan_exchange)
        except BrokerError:
            if not store.may_have_overflowed:
                raise
            exchange = Exchange(is_synchronised=True)
        if exchange.is_synchronised:
            if store.may_have_overflowed:
                self._resync_due_at = 0
                return True
            self._set_status("in_step")
            return False
        if exchange.changes_gallery and self.status in ("connecting", "in_step"):
            self._set_status("catching_up")
        await store.publish_messages(exchange.publications)
        if exchange.downloads:
            payloads = await store.download_payloads(exchange.downloads)
            await store.publish_messages(
                await self._run_job(partial(self._replica.import_payloads, payloads))
            )
        await store.await_barrier()
        return True

    async def _follow_key(self, store: RetainedMessageStore) -> Membership | None:
        """Return the membership with the latest key, or None if this scanner is no longer in the site."""
        catalog, previous = await self._run_job(self._gallery.load_catalog), self.membership
        stored = catalog.membership
        if not (stored and previous and stored.site == previous.site):
            self.membership, self._revocations.is_excluded = None, False
            return None
        # On a full disk, a rotation or an exclusion applies from memory.
        known = previous if previous.secret == stored.secret and previous.epoch > stored.epoch else stored
        if known == stored and self._verified_announcement == (known, store.announcement):
            return known
        self.membership = known
        latest = None if catalog.is_excluded else apply_key_rotation(known, store.announcement)
        self._revocations.is_excluded = latest is None
        if latest is None:
            self._set_status("excluded")
            self.revocations_received.set()
            if not catalog.is_excluded:
                with suppress(StorageError):
                    await self._run_job(partial(self._store_exclusion, known))
            return None
        if self.status == "excluded":
            self.status = "connecting"
        self.membership = latest
        if latest != stored:
            with suppress(StorageError):
                await self._run_job(partial(join_site, self._gallery.directory, latest))
        if latest.announcement and store.announcement != latest.announcement.encode():
            await store.publish_messages([(KEY_TOPIC, latest.announcement.encode())])
        self._verified_announcement = (latest, store.announcement)
        return latest

    def _store_exclusion(self, membership: Membership) -> None:
        with self._gallery.edit("operator") as transaction:
            transaction.store.put_exclusion(membership)
            transaction.record_event("site", outcome="excluded")

    def _release_captures(self, site: str, capture_ids: frozenset[str]) -> None:
        """Admit restored captures, now that the site's removals are merged."""
        with self._gallery.edit("site") as transaction:
            if transaction.catalog.awaited_captures.get(site) == capture_ids:
                transaction.store.delete_fact(AWAITED, site)

    def _set_status(self, status: SiteStatus, error: Exception | None = None) -> None:
        if self.status == "excluded":
            return
        if status != self.status and (error or status == "excluded"):
            log.error("site: %s", error or "this scanner has been excluded, and admits nobody")
        self.status, self.error = status, error

    async def _run_job[T](self, job: Callable[[], T]) -> T:
        def run_exclusively() -> T:
            # A job of a lost connection may still be running.
            with self._job_lock:
                return job()

        return await asyncio.to_thread(run_exclusively)
