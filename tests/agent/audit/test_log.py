import io
import time

import pytest

from agent.audit import log
from agent.audit.csv_export import write_csv
from agent.audit.log import AuditLog
from agent.gallery.gallery import Gallery
from agent.messages.audit import AuditEntry, AuditQuery
from agent.messages.decision import format_timestamp
from agent.storage.cipher import Cipher
from tests.support.gallery import read_audit, run_operation


def create_entry(time, person="Alice", outcome="match", scanner="front"):
    fields = {"person": person, "person_id": f"id of {person}", "outcome": outcome, "scanner": scanner}
    return AuditEntry(time=f"2027-01-{time}:00.000Z", event="identify", by="scanner", **fields)


ENTRIES = [
    create_entry("01T10:00"),
    create_entry("02T10:00", "Bob", scanner="back"),
    create_entry("02T23:30", outcome="no_match"),
    create_entry("03T10:00", "Bob"),
]


@pytest.fixture
def audit(tmp_path):
    audit_log = AuditLog(tmp_path, Cipher(bytes(32)))
    audit_log.append_entries(reversed(ENTRIES))
    return audit_log


@pytest.mark.parametrize(
    ("query", "indices"),
    [
        ({}, [0, 1, 2, 3]),
        ({"person": "ALICE"}, [0, 2]),
        ({"person": "id of Bob", "scanner": "front"}, [3]),
        ({"outcome": "no_match"}, [2]),
        ({"since": "2027-01-02T10:00Z", "until": "2027-01-02T23:30Z"}, [1, 2]),
    ],
)
def test_query_filters_and_orders_by_time(audit, query, indices):
    assert list(audit.iterate_entries(AuditQuery(**query))) == [ENTRIES[index] for index in indices]


def test_page_is_newest_first(audit):
    page = audit.query_entries(AuditQuery(), offset=1, limit=2)
    assert (page.entries, page.total) == ([ENTRIES[2], ENTRIES[1]], 4)


def test_outcomes_are_counted_by_local_day(audit):
    counts = audit.count_outcomes(AuditQuery(), 86_400, utc_offset_s=3600)
    assert [(bucket.match, bucket.no_match) for bucket in counts] == [(1, 0), (1, 0), (1, 1)]
    assert format_timestamp(counts[0].start) == "2026-12-31T23:00:00.000Z"


def test_last_visit_is_the_latest_match(audit):
    assert audit.find_last_visits(["id of Alice", "nobody"]) == {"id of Alice": ENTRIES[0].time}


def test_scanners_are_listed(audit):
    assert audit.list_scanners() == ["back", "front"]


def test_repeated_append_adds_nothing(audit):
    audit.append_entries(ENTRIES)
    assert audit.query_entries(AuditQuery(), 0, 0).total == 4


def test_entry_that_arrives_after_a_removal_is_anonymised(audit):
    audit.append_entries([], ["id of Alice"])
    audit.append_entries([create_entry("04T10:00")])
    assert "Alice" not in repr(list(audit.iterate_entries(AuditQuery())))
    assert audit.query_entries(AuditQuery(outcome="match"), 0, 0).total == 4


def test_file_holds_no_text(audit, tmp_path):
    content = (tmp_path / "audit.db").read_bytes()
    assert not any(text in content for text in (b"Alice", b"alice", b"front", b"no_match"))


def test_oldest_entries_beyond_the_limit_expire(audit, monkeypatch):
    monkeypatch.setattr(log, "MAX_ENTRIES", 3)
    audit.expire_entries(0)
    assert list(audit.iterate_entries(AuditQuery())) == ENTRIES[1:]


@pytest.mark.parametrize(("trust_clock", "expected_count"), [(True, 1), (False, 2)])
def test_retention_needs_a_trusted_clock(config, trust_clock, expected_count):
    gallery = Gallery(config.data, trust_clock=trust_clock).create()
    run_operation(config.data, "retention", days=30)
    times = (format_timestamp(time.time() - 86_400 * days) for days in (32, 29))
    gallery.open_audit_log().append_entries(AuditEntry(time=entry_time, event="old") for entry_time in times)
    gallery.expire_audit_entries()
    assert len(read_audit(config.data, event="old")) == expected_count


def test_csv_escapes_formulas():
    write_csv([create_entry("01T10:00", "=SUM(A1)")], output := io.StringIO())
    assert ",'=SUM(A1)," in output.getvalue()
