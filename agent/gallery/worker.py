"""Asynchronous access to the gallery and the audit log."""

import asyncio
import io
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from agent.audit.csv_export import write_csv_file
from agent.audit.log import AuditLog
from agent.config import Config
from agent.errors import StorageError
from agent.gallery import commands, members, people
from agent.gallery.cache import GalleryCache, ReferenceSet
from agent.gallery.capture import CaptureMetadata, CaptureSource
from agent.gallery.catalog import Catalog
from agent.gallery.conflicts import list_conflicts
from agent.gallery.duplicates import check_next_captures
from agent.gallery.enrolment import (
    CancellationToken,
    EnrolmentSample,
    EnrolmentTarget,
    enroll_finger,
    resolve_target,
)
from agent.gallery.gallery import Gallery
from agent.gallery.importer import PeopleImporter
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import get_retention_days
from agent.gallery.staging import erase_abandoned_data
from agent.messages.audit import AuditEntry, AuditPage, AuditQuery, OutcomeCounts
from agent.messages.decision import Decision
from agent.messages.people import (
    Conflict,
    GalleryCounts,
    GroupSchedule,
    ImportReport,
    MemberStatus,
    PeoplePage,
    PersonSummary,
)
from agent.messages.requests import Operation, OperationResult
from crossvein.arrays import Array
from crossvein.matchers.loader import warm_up_matcher

log = logging.getLogger(__name__)

_POLL_INTERVAL_S, _EXPIRY_INTERVAL_S = 0.5, 3600
# So few templates are rebuilt sooner than a person could try again.
_MAX_AWAITED_TEMPLATES = 12


class GalleryWorker:
    """One thread owns the cache, so recognition needs no locks. Slow work runs on other threads.

    The constructor creates a missing gallery. Leaving `with` awaits pending writes. A `person` parameter is
    a name or an id. Methods raise `StorageError` and other subclasses of `InputError`.
    """

    def __init__(self, config: Config, scanner_id: str | None = None) -> None:
        self.is_audit_writable = True
        self._config, self._matcher = config, config.recognition.matcher
        self._create_gallery = partial(
            Gallery, config.data, scanner_id or config.id, config.access.trust_clock
        )
        self._gallery = self._create_gallery().create()
        self._cache = GalleryCache(self._gallery, self._matcher)
        self._executor, self._audit_executor = (
            ThreadPoolExecutor(1, "gallery"),
            ThreadPoolExecutor(1, "audit"),
        )
        self._rebuild_lock = asyncio.Lock()
        self._previous_references: ReferenceSet | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self._audit_executor.shutdown()

    async def prepare(self, awaits_rebuild: bool = False) -> None:
        """Warm up the matcher and load the cached templates. `awaits_rebuild` rebuilds the others too."""
        await self._run_job(partial(warm_up_matcher, self._matcher))
        while await self._run_job(self._cache.load_cached):
            pass
        if awaits_rebuild:
            await self._load_templates()

    async def run_maintenance(self) -> None:
        """Rebuild templates, search for conflicts and expire audit entries, until cancelled."""
        expiry_due_at = 0.0
        while True:
            # The status reporter reports an unreadable gallery.
            with suppress(StorageError):
                await self._load_templates()
                if await self._run_job(self._check_conflicts):
                    continue
                if time.monotonic() > expiry_due_at:
                    expiry_due_at = time.monotonic() + _EXPIRY_INTERVAL_S
                    await asyncio.to_thread(erase_abandoned_data, self._gallery)
                    await asyncio.to_thread(self._gallery.expire_audit_entries)
            await asyncio.sleep(_POLL_INTERVAL_S)

    async def query_snapshot[T](self, query: Callable[[GalleryCache], T]) -> T:
        """Run `query` on the cache's thread, after applying all committed changes."""

        def run_query() -> T:
            self._cache.load_cached()
            if 0 < self._cache.pending_count <= _MAX_AWAITED_TEMPLATES:
                self._cache.load_all()
            return query(self._cache)

        return await self._run_job(run_query)

    async def query_catalog[T](self, query: Callable[[Catalog], T]) -> T:
        """Run `query` on the cache's thread, with an up-to-date catalog."""
        return await self._run_job(lambda: query(self._gallery.load_catalog()))

    async def count_gallery(self) -> GalleryCounts:
        return await self.query_catalog(
            lambda catalog: GalleryCounts(
                people=len(catalog.people),
                captures=len(catalog.captures),
                unusable_captures=len(self._cache.unusable_captures),
                pending_templates=self._cache.pending_count,
                conflicts=len(catalog.get_derived(list_conflicts)),
            )
        )

    async def list_people(
        self, search: str = "", offset: int = 0, limit: int | None = 50, group: str | None = None
    ) -> PeoplePage:
        """Return people in alphabetical order. `search` ignores accents, case, apostrophes and word order."""
        return await self._run_job(
            partial(people.list_people, self._gallery, self._matcher, search, offset, limit, group)
        )

    async def get_person(self, person: str) -> PersonSummary:
        (summary,) = await self._summarize_people(lambda catalog: [people.resolve_person(catalog, person)])
        return summary

    async def find_namesakes(self, name: str) -> list[PersonSummary]:
        """Return the people beside whom nobody new can be enrolled as `name`."""
        return await self._summarize_people(lambda catalog: people.find_namesakes(catalog, name))

    async def list_groups(self) -> dict[str, int]:
        """Return each group's number of members."""
        counts = await self.query_catalog(lambda catalog: catalog.get_derived(people.count_group_members))
        return dict(sorted(counts.items()))

    async def list_conflicts(self) -> list[Conflict]:
        return await self.query_catalog(lambda catalog: catalog.get_derived(list_conflicts))

    async def list_schedules(self) -> list[GroupSchedule]:
        return await self.query_catalog(commands.list_schedules)

    async def get_retention_days(self) -> int:
        return await self.query_catalog(lambda catalog: get_retention_days(catalog.settings))

    async def get_simulation_key(self, person: str) -> str:
        """Return the name by which a simulation presents this person."""
        return await self.query_catalog(
            lambda catalog: people.get_simulation_key(catalog, people.resolve_person(catalog, person))
        )

    async def list_members(self) -> list[MemberStatus]:
        return await asyncio.to_thread(members.list_members, self._gallery)

    async def load_capture(self, capture_id: str) -> tuple[Array, CaptureMetadata] | None:
        """Return None if the capture has been removed."""
        return await asyncio.to_thread(self._gallery.load_capture, capture_id)

    async def query_audit(self, query: AuditQuery, offset: int = 0, limit: int = 50) -> AuditPage:
        return await self._read_audit(query, lambda audit, query: audit.query_entries(query, offset, limit))

    async def count_outcomes(
        self, query: AuditQuery, bucket_s: int, utc_offset_s: int = 0
    ) -> list[OutcomeCounts]:
        """Count decisions in intervals of `bucket_s`. Empty intervals are omitted."""
        return await self._read_audit(
            query, lambda audit, query: audit.count_outcomes(query, bucket_s, utc_offset_s)
        )

    async def export_audit(self, query: AuditQuery) -> bytes:
        """Return the matching entries as a CSV file."""
        buffer = io.BytesIO()
        await self._read_audit(
            query, lambda audit, query: write_csv_file(audit.iterate_entries(query), buffer)
        )
        return buffer.getvalue()

    async def list_audit_scanners(self) -> list[str]:
        return await self._read_audit(AuditQuery(), lambda audit, _: audit.list_scanners())

    async def execute_command(self, operation: Operation, actor: str) -> OperationResult:
        """Execute an operation that needs no finger."""
        return await self._run_job(
            partial(commands.execute_command, self._gallery, self._matcher, operation, actor)
        )

    async def resolve_target(self, operation: Operation) -> EnrolmentTarget:
        return await self.query_catalog(lambda catalog: resolve_target(catalog, operation))

    async def enroll_finger(
        self,
        operation: Operation,
        target: EnrolmentTarget,
        samples: Sequence[EnrolmentSample],
        source: CaptureSource,
        actor: str,
        token: CancellationToken | None = None,
    ) -> OperationResult:
        """Store all of `samples` but the last, which must match them. Raises `EnrolmentError`."""
        await self._load_templates()
        return await self._run_job(
            lambda: enroll_finger(
                self._cache,
                operation,
                samples[:-1],
                source,
                actor,
                false_accept_rate=self._config.recognition.false_accept_rate,
                target=target,
                check_sample=samples[-1],
                token=token,
            )
        )

    async def import_people(
        self,
        path: Path,
        actor: str,
        dry_run: bool = False,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
        add_finger: bool = False,
    ) -> ImportReport:
        """Import the CSV file `path`, whose images must be in or below its directory.

        `on_progress` is called on the event loop. Cancelling the task aborts the import, up to its commit.
        """
        loop, is_cancelled = asyncio.get_running_loop(), threading.Event()

        def report_progress(done: int, total: int) -> None:
            if is_cancelled.is_set():
                raise asyncio.CancelledError
            loop.call_soon_threadsafe(on_progress, done, total)

        def run_import() -> ImportReport:
            importer = PeopleImporter(
                self._create_gallery(),
                self._config.recognition,
                path,
                add_finger=add_finger,
                is_confined=True,
                on_progress=report_progress,
            )
            return importer.import_people(actor, dry_run)

        try:
            return await asyncio.to_thread(run_import)
        finally:
            is_cancelled.set()

    def audit_decision(self, decision: Decision) -> None:
        """Queue an audit entry for `decision`, which names the person even if they were refused."""
        fields = decision.model_dump(include=set(AuditEntry.model_fields))
        if decision.refused_person_id:
            fields["person"], fields["person_id"] = decision.refused_person, decision.refused_person_id
            fields["finger"] = decision.refused_finger
        self.audit_event(decision.mode, decision.request_id or "scanner", **fields)
        if decision.reason == "ambiguous" and decision.best_candidate:
            self._audit_executor.submit(self._mark_unchecked, decision.best_candidate[0])

    def audit_event(self, event: str, actor: str, **fields: Any) -> None:
        """Queue an audit entry with `fields` of `AuditEntry`. A failure clears `is_audit_writable`."""
        self._audit_executor.submit(self._append_audit_entry, AuditEntry(event=event, by=actor, **fields))

    def _append_audit_entry(self, entry: AuditEntry) -> None:
        try:
            if entry.scanner is None:
                entry = entry.model_copy(update={"scanner": next(iter(self._gallery.list_own_names()), None)})
            self._gallery.open_audit_log().append_entries([entry])
            self.is_audit_writable = True
        except StorageError as error:
            # A full disk must not lock people out.
            log.warning("the audit log cannot be written: %s", error)
            self.is_audit_writable = False

    def _mark_unchecked(self, capture_id: str) -> None:
        with suppress(StorageError), self._gallery.open_store(write=True) as store:
            store.mark_unchecked([capture_id])

    def _check_conflicts(self) -> bool:
        # Building the index once changes have stopped spares that time to the next person at the door.
        if (references := self._cache.get_references()) is self._previous_references:
            _ = references.index
        self._previous_references = references
        return check_next_captures(self._cache, self._config.recognition.false_accept_rate)

    async def _load_templates(self) -> None:
        """Load or rebuild all templates, in short jobs between which decisions are made."""
        async with self._rebuild_lock:
            is_rebuilding = False
            while True:
                if await self._run_job(self._cache.load_cached):
                    continue
                if not (capture_ids := await self._run_job(self._cache.list_missing)):
                    return
                if not is_rebuilding:
                    log.info("rebuilding %d %s templates", self._cache.pending_count, self._matcher)
                is_rebuilding = True
                templates = await asyncio.to_thread(self._cache.rebuild_templates, capture_ids)
                await self._run_job(partial(self._cache.add_templates, templates))

    async def _summarize_people(self, select: Callable[[Catalog], list[PersonState]]) -> list[PersonSummary]:
        return await self.query_catalog(
            lambda catalog: people.summarize_people(self._gallery, self._matcher, select(catalog))
        )

    async def _read_audit[T](self, query: AuditQuery, read: Callable[[AuditLog, AuditQuery], T]) -> T:
        if query.person:
            query = await self.query_catalog(partial(people.resolve_audit_query, query=query))
        # Entries that are queued already must be visible.
        await asyncio.wrap_future(self._audit_executor.submit(lambda: None))
        return await asyncio.to_thread(lambda: read(self._gallery.open_audit_log(), query))

    async def _run_job[T](self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, job)
