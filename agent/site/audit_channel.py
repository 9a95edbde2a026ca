"""Replicates the audit log by segment. A segment grows and is anonymised, so its one topic is overwritten."""

import logging
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from pydantic import TypeAdapter

from agent.audit.log import AuditLog
from agent.audit.table import Segment
from agent.errors import StorageError
from agent.gallery.gallery import Gallery
from agent.gallery.membership import Membership
from agent.messages.audit import AuditEntry
from agent.site.channel import Channel, Difference, Upload
from agent.site.topics import format_record_name

log = logging.getLogger(__name__)

_MAX_SEGMENT_BYTES = 4 << 20
_ENTRIES_ADAPTER = TypeAdapter(list[AuditEntry])


class AuditChannel(Channel[Segment]):
    """An unusable audit log is skipped until the next full resync, so that the gallery still replicates."""

    kind, adapter = b"audit", TypeAdapter(Segment)
    has_payloads = True

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        super().__init__(gallery, membership, matcher)
        self._audit: AuditLog | None = None
        self._segments: dict[str, Segment] = {}
        self._merged_digests: dict[str, str] = {}
        self._expired_ids: set[str] = set()
        self._sequence = self._min_time_ms = 0
        with self._suspend_on_error():
            self._min_time_ms, self._audit = gallery.expire_audit_entries(), gallery.open_audit_log()

    def poll_segments(self) -> None:
        """Mark the segments that have changed locally."""
        if self._audit:
            with self._suspend_on_error():
                segments, self._sequence = self._audit.list_changed_segments(self._sequence)
                for segment in segments:
                    self._segments[segment.segment_id] = segment
                    self.mark_changed(segment.segment_id)

    def list_subjects(self) -> Iterable[str]:
        return ()

    def get_subject(self, record: Segment) -> str:
        return record.segment_id

    def compare_subject(self, subject: str, remote: Mapping[str, Segment]) -> Difference:
        name = format_record_name(self.membership.epoch, self.cipher.compute_hmac(f"audit {subject}"))
        notice, local = remote.get(name), self._segments.get(subject)
        if not self._audit or (
            notice and local and notice.digest == local.digest and not self._is_expired(local)
        ):
            return Difference()
        if all(map(self._is_expired, filter(None, (notice, local)))):
            # Only once, since a scanner whose clock is behind uploads it again.
            is_due = notice is not None and subject not in self._expired_ids
            self._expired_ids.add(subject)
            return Difference(deletions=[name] if is_due else [])
        if notice and self._merged_digests.get(subject) != notice.digest:
            return Difference(downloads=[name])
        with self._suspend_on_error():
            segment, entries = self._audit.export_segment(subject) or (None, [])
            if segment and not (notice and notice.digest == segment.digest):
                self._merged_digests[subject] = segment.digest
                payload = zlib.compress(_ENTRIES_ADAPTER.dump_json(entries, exclude_none=True))
                return Difference(uploads=[Upload(name, self.encode_record(segment), lambda _: payload)])
        return Difference()

    def import_payloads(self, payloads: Mapping[str, tuple[Segment, bytes]]) -> list[str]:
        segments, invalid_names = [], []
        for name, (notice, payload) in payloads.items():
            try:
                text = zlib.decompressobj().decompress(payload, _MAX_SEGMENT_BYTES)
                segments.append((notice, _ENTRIES_ADAPTER.validate_json(text)))
            except ValueError, zlib.error:
                invalid_names.append(name)
        if self._audit:
            with self._suspend_on_error():
                self._audit.import_segments(segments)
                self._merged_digests |= {notice.segment_id: notice.digest for notice, _ in segments}
        return invalid_names

    def _is_expired(self, segment: Segment) -> bool:
        return segment.last_time_ms < self._min_time_ms

    @contextmanager
    def _suspend_on_error(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            log.warning("site: the audit log is not being shared: %s", error)
            self._audit = None
