"""The version and lag of each scanner of the site."""

import time
from collections.abc import Iterable

from agent.gallery.gallery import Gallery
from agent.gallery.membership import MemberReport
from agent.gallery.store import MEMBER
from agent.messages.people import MemberStatus
from agent.messages.times import to_unix_time


def summarize_reports(reports: Iterable[MemberReport], reference: MemberReport | None) -> list[MemberStatus]:
    """Return each member's status. It has no lag if it holds the same gallery and key as `reference`."""

    def measure_lag_s(report: MemberReport) -> float:
        if reference and (report.gallery_digest, report.epoch) == (reference.gallery_digest, reference.epoch):
            return 0
        return max(round(time.time() - to_unix_time(report.synchronised_at)), 1)

    return [
        MemberStatus(
            scanner=report.name,
            version=report.version,
            synchronised_at=report.synchronised_at,
            lag_s=measure_lag_s(report),
            people=report.person_count,
        )
        for report in sorted(reports, key=lambda report: report.name)
    ]


def list_members(gallery: Gallery) -> list[MemberStatus]:
    """Return the status of each member that has reported to this scanner. Empty outside a site."""
    with gallery.open_store() as store:
        membership, (reports, _) = store.get_membership(), store.read_facts(MEMBER)
    return summarize_reports(reports.values(), reports.get(membership.name)) if membership else []
