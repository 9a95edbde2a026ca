"""Publishes this scanner's version and progress, and stores the other members' reports."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version

import jwt
from pydantic import TypeAdapter

from agent.errors import StorageError
from agent.gallery.gallery import Gallery
from agent.gallery.membership import MemberReport, Membership
from agent.gallery.store import MEMBER
from agent.messages.decision import format_timestamp
from agent.site.channel import Channel, Difference, Upload
from agent.site.topics import format_member_name

REPORT_INTERVAL_S = 300


class MemberChannel(Channel[MemberReport]):
    kind, adapter = b"member", TypeAdapter(MemberReport)

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        super().__init__(gallery, membership, matcher)
        self._reported_digest, self._report_due_at = "", 0.0
        with gallery.open_store() as store:
            self._stored_reports, _ = store.read_facts(MEMBER)
        self._delete_revoked_members()

    def create_report(self, gallery_digest: str) -> Upload | None:
        """Return this scanner's report if one is due. Call this only when it is synchronised."""
        if gallery_digest == self._reported_digest and time.monotonic() < self._report_due_at:
            return None
        self._reported_digest, self._report_due_at = gallery_digest, time.monotonic() + REPORT_INTERVAL_S
        name, epoch = self.membership.name, self.membership.epoch
        report = MemberReport(
            name, version("crossvein"), format_timestamp(), gallery_digest, len(self.catalog.people), epoch
        )
        return Upload(
            format_member_name(epoch, self.cipher.compute_hmac(f"member {name}")), self.encode_record(report)
        )

    def list_subjects(self) -> Iterable[str]:
        return ()

    def get_subject(self, record: MemberReport) -> str:
        return record.name

    def compare_subject(self, subject: str, remote: Mapping[str, MemberReport]) -> Difference:
        for report in remote.values():
            if self._stored_reports.get(subject) != report:
                with self.gallery.open_store(write=True) as store:
                    store.put_fact(MEMBER, subject, report)
                self._stored_reports[subject] = report
        return Difference()

    def _delete_revoked_members(self) -> None:
        if not self.membership.announcement:
            return
        # The signature was verified before the announcement was stored.
        claims = jwt.decode(self.membership.announcement, options={"verify_signature": False})
        for name, report in self._stored_reports.items():
            if report.epoch < self.membership.epoch and name not in claims.get("members", [name]):
                with suppress(StorageError), self.gallery.open_store(write=True) as store:
                    store.delete_fact(MEMBER, name)
