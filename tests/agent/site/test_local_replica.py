"""Reconciliation, with a dict for the broker."""

import itertools
import shutil
import time

import pytest

from agent.gallery.gallery import Gallery
from agent.messages.audit import AuditEntry
from agent.messages.decision import format_timestamp
from agent.site.membership import leave_site
from tests.support.gallery import (
    count_captures,
    enroll_placeholders,
    flip_bit,
    get_person,
    list_people,
    read_audit,
    run_operation,
    set_groups,
)
from tests.support.site import Interruption


@pytest.fixture
def scanners(memory_site):
    """Two synchronised scanners that know Bob."""
    first, second = map(memory_site.add_scanner, ("s1", "s2"))
    enroll_placeholders(first, "Bob", groups=["staff"])
    memory_site.synchronise(first, second)
    return first, second


def list_capture_payloads(memory_site):
    # An audit segment is compressed, whereas a capture starts with its JSON header.
    names = [name for name in memory_site.messages if "/payload/" in name]
    return [name for name in names if memory_site.decrypt_message(name).startswith(b"[")]


def test_removal_at_a_spare_scanner_does_not_reach_a_namesake(memory_site, scanners, tmp_path):
    enroll_placeholders(tmp_path / "spare", "Bob")
    run_operation(tmp_path / "spare", "remove", "Bob")
    memory_site.synchronise(spare := memory_site.add_scanner("spare"), *scanners)
    assert [count_captures(data) for data in (spare, *scanners)] == [{"Bob": 1}] * 3


def test_one_revocation_beats_two_offline_changes(memory_site, scanners):
    first, second = scanners
    set_groups(second, "Bob", ["staff", "gym"])
    set_groups(second, "Bob", ["staff", "vault"])
    set_groups(first, "Bob", [])
    memory_site.synchronise(first, second, first)
    assert [get_person(data, "Bob").groups for data in scanners] == [(), ()]


def test_every_attribute_and_setting_replicates(memory_site, scanners):
    first, second = scanners
    run_operation(first, "suspend", "Bob")
    run_operation(first, "validity", "Bob", valid_until="2999-01-01")
    run_operation(first, "credential", "Bob", credential_number=2**64 - 1)
    run_operation(first, "remove", "Bob", finger="unnamed")
    run_operation(first, "rename", "Bob", new_name="Robert")
    schedules = run_operation(first, "schedule", group="staff", scanner="s2", hours="mon 8-9").schedules
    run_operation(first, "retention", days=30)
    memory_site.synchronise(first, second)
    assert list_people(second) == list_people(first)
    assert run_operation(second, "schedules").schedules == schedules
    assert (run_operation(second, "retention").retention_days, list_capture_payloads(memory_site)) == (30, [])


def test_concurrent_credential_numbers_are_a_conflict(memory_site, scanners):
    first, second = scanners
    enroll_placeholders(second, "Eve")
    run_operation(first, "credential", "Bob", credential_number=5)
    run_operation(second, "credential", "Eve", credential_number=5)
    memory_site.synchronise(second, first)
    assert [conflict.kind for conflict in run_operation(first, "conflicts").conflicts] == ["credential"]


def test_removal_revokes_a_finger_that_was_added_offline(memory_site, scanners):
    first, second = scanners
    enroll_placeholders(second, "Bob", finger="ring", add_finger=True)
    run_operation(first, "remove", "Bob")
    memory_site.synchronise(second, first, second)
    assert (count_captures(first), count_captures(second), list_capture_payloads(memory_site)) == ({}, {}, [])


def test_replayed_messages_bring_nobody_back(memory_site, scanners):
    old_messages = dict(memory_site.messages)
    run_operation(scanners[0], "remove", "Bob")
    memory_site.synchronise(scanners[0])
    memory_site.messages |= old_messages
    memory_site.synchronise(new := memory_site.add_scanner("new"))
    assert (count_captures(new), list_capture_payloads(memory_site)) == ({}, [])
    assert "Bob" not in repr(read_audit(new))


@pytest.mark.parametrize("is_removed_elsewhere", [False, True])
def test_removal_erases_the_payload_of_an_upload_interrupted_at_any_point(
    memory_site, scanners, is_removed_elsewhere
):
    first, second = scanners
    run_operation(first, "remove", "Bob")
    for budget in itertools.count():
        memory_site.synchronise(first, second)
        enroll_placeholders(first, "Eve")
        try:
            memory_site.synchronise(first, max_publications=budget)
            break
        except Interruption:
            memory_site.synchronise(second)
        run_operation(second if is_removed_elsewhere and list_people(second) else first, "remove", "Eve")
        memory_site.synchronise(second, first)
        assert list_capture_payloads(memory_site) == []
    assert budget > 3


@pytest.mark.parametrize("content", [None, b"junk"])
def test_lost_or_corrupt_payloads_are_uploaded_again(memory_site, scanners, content):
    for name in [name for name in memory_site.messages if "/payload/" in name]:
        memory_site.messages[name] = content or b""
    memory_site.synchronise(new := memory_site.add_scanner("new"), scanners[0], new)
    assert (count_captures(new), len(read_audit(new, event="enroll"))) == ({"Bob": 1}, 1)


@pytest.mark.parametrize(
    ("table", "column", "condition"), [("captures", "label", "1"), ("facts", "fact", "kind = 'person'")]
)
def test_site_replaces_a_corrupt_row(memory_site, scanners, table, column, condition):
    flip_bit(scanners[1] / "gallery.db", table, column, condition)
    memory_site.synchronise(scanners[1])
    assert count_captures(scanners[1]) == {"Bob": 1}


def test_corrupt_rows_do_not_stall_a_refill(memory_site, scanners):
    enroll_placeholders(first := scanners[0], "Eve")
    flip_bit(first / "gallery.db", "captures", "image")
    flip_bit(first / "audit.db", "entries", "value")
    memory_site.messages = {}
    memory_site.synchronise(first, new := memory_site.add_scanner("new"))
    assert count_captures(new) == {"Bob": 0, "Eve": 1}


def test_unusable_audit_log_does_not_stall_a_removal(memory_site, scanners):
    run_operation(scanners[0], "remove", "Bob")
    (scanners[1] / "audit.db").write_bytes(b"text" * 99)
    memory_site.synchronise(*scanners)
    assert count_captures(scanners[1]) == {}


def test_audit_log_survives_a_dead_board_and_a_lost_broker(memory_site, scanners):
    first, second = scanners
    set_groups(second, "Bob", ["gym"])
    memory_site.synchronise(second, first)
    shutil.rmtree(second)
    memory_site.messages = {}
    memory_site.synchronise(first, new := memory_site.add_scanner("new"))
    assert [(entry.event, entry.by, entry.person) for entry in read_audit(new, scanner="s2")] == [
        ("site", "operator", None),
        ("groups", "command", "Bob"),
    ]


@pytest.mark.parametrize("keep_audit", [False, True])
def test_removal_anonymises_the_audit_on_every_scanner_and_the_broker(memory_site, scanners, keep_audit):
    first, second = scanners
    set_groups(second, "Bob", ["gym"])
    memory_site.synchronise(second)
    run_operation(first, "remove", "Bob", keep_audit=keep_audit)
    memory_site.synchronise(first)
    assert any(b"Bob" in segment for segment in memory_site.list_audit_segments()) == keep_audit
    memory_site.synchronise(second)
    assert ["Bob" in repr(read_audit(data)) for data in scanners] == [keep_audit] * 2


def test_expired_entries_leave_every_scanner_and_the_broker(memory_site, scanners):
    first, second = scanners
    old_entry = AuditEntry(time=format_timestamp(time.time() - 40 * 86_400), event="ancient")
    Gallery(first).open_audit_log().append_entries([old_entry])
    memory_site.synchronise(first, second)
    assert read_audit(second, event="ancient") == [old_entry]
    run_operation(first, "retention", days=30)
    memory_site.synchronise(first, second, second)
    assert [read_audit(data, event="ancient") for data in scanners] == [[], []]
    assert not any(b"ancient" in segment for segment in memory_site.list_audit_segments())


def test_joining_scanner_does_not_shorten_the_retention(memory_site, scanners, tmp_path):
    Gallery(tmp_path / "spare").create()
    run_operation(tmp_path / "spare", "retention", days=1)
    memory_site.synchronise(memory_site.add_scanner("spare"), scanners[0])
    assert run_operation(scanners[0], "retention").retention_days == 365


def test_status_shows_who_lags(memory_site, scanners):
    first, second = scanners

    def list_lagging():
        return [member.scanner for member in run_operation(first, "status").members if member.lag_s]

    set_groups(first, "Bob", [])
    memory_site.synchronise(first)
    assert list_lagging() == ["s2"]
    memory_site.synchronise(second, first)
    assert (list_lagging(), len(run_operation(first, "status").members)) == ([], 2)


def test_removal_after_leaving_says_what_remains(scanners):
    leave_site(Gallery(scanners[0]))
    assert "remain on that site's broker" in run_operation(scanners[0], "remove", "Bob").notes[0]
