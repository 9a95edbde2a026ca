import json
import shutil

import pytest

from agent.errors import DecryptionError
from agent.gallery.backup import restore_backup, write_backup
from agent.gallery.gallery import Gallery
from agent.gallery.legacy import compute_pseudonym
from agent.gallery.people import AmbiguousNameError
from agent.gallery.staging import StagingArea, erase_abandoned_data
from agent.storage.cipher import Cipher
from tests.support.environment import ROOT
from tests.support.gallery import (
    PASSPHRASE,
    count_captures,
    enroll_placeholders,
    enroll_samples,
    execute_sql,
    get_person,
    identify_person,
    list_people,
    read_audit,
    run_operation,
)
from tests.support.site import Site

STORED_DIRECTORY = ROOT / "tests/stored"


@pytest.fixture
def transfer(tmp_path, monkeypatch):
    """Return a function that backs up one data directory, and restores it into another."""
    monkeypatch.setattr("agent.gallery.backup_file.SCRYPT_COST", 2)

    def transfer_backup(source, destination):
        write_backup(Gallery(source), tmp_path / "backup", PASSPHRASE)
        return restore_backup(Gallery(destination), tmp_path / "backup", PASSPHRASE)

    return transfer_backup


def test_restore_reproduces_people_and_settings(tmp_path, transfer):
    old, new = tmp_path / "old", tmp_path / "new"
    enroll_samples(old, "Alice", 1, groups=["staff"], valid_until="2999-01-01")
    run_operation(old, "schedule", group="staff", hours="daily 0-24")
    run_operation(old, "retention", days=30)
    assert transfer(old, new).added_count == 3
    assert b"Alice" not in (tmp_path / "backup").read_bytes()
    assert (list_people(new), identify_person(new, 1)) == (list_people(old), "Alice")
    assert (
        len(run_operation(new, "schedules").schedules),
        run_operation(new, "retention").retention_days,
    ) == (1, 30)


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-32], lambda content: content[:-99] + bytes(99), lambda content: content[:40]],
)
def test_damaged_backup_restores_nothing(tmp_path, transfer, damage):
    enroll_placeholders(tmp_path / "old", "a", "b")
    transfer(tmp_path / "old", tmp_path / "old")
    (path := tmp_path / "backup").write_bytes(damage(path.read_bytes()))
    with pytest.raises(DecryptionError, match="wrong passphrase, or"):
        restore_backup(Gallery(tmp_path / "new"), path, PASSPHRASE)
    assert not (tmp_path / "new").exists()


def test_removal_in_another_gallery_does_not_reach_a_namesake(tmp_path, transfer):
    first, second = tmp_path / "a", tmp_path / "b"
    enroll_samples(first, "Alice", 1, [0])
    enroll_samples(second, "Alice", 2, [0])
    run_operation(second, "remove", "Alice")
    enroll_samples(second, "Bob", 3, [0])
    transfer(second, first)
    assert [identify_person(first, person) for person in (1, 2, 3)] == ["Alice", None, "Bob"]


def test_restored_namesake_is_a_second_person(tmp_path, transfer):
    local_id = enroll_placeholders(tmp_path / "a", "Carol", groups=["visitor"])
    other_id = enroll_placeholders(tmp_path / "b", "Carol", groups=["vault"])
    transfer(tmp_path / "b", tmp_path / "a")
    groups = {person.person_id: person.groups for person in list_people(tmp_path / "a")}
    assert groups == {local_id: ("visitor",), other_id: ("vault",)}
    with pytest.raises(AmbiguousNameError, match=rf"(?=.*{local_id[:8]}).*{other_id[:8]}"):
        run_operation(tmp_path / "a", "remove", "Carol")


def test_restore_undoes_no_removal_or_revocation(tmp_path, transfer):
    enroll_placeholders(data := tmp_path / "a", "Alice", "Bob", groups=["vault"])
    transfer(data, tmp_path / "copy")
    run_operation(data, "remove", "Alice")
    run_operation(data, "groups", "Bob", groups=[])
    assert transfer(tmp_path / "copy", data).skipped_count == 2
    assert [(person.person, person.groups) for person in list_people(data)] == [("Bob", ())]


def test_removal_by_a_restore_is_audited(tmp_path, transfer):
    person_id = enroll_placeholders(data := tmp_path / "a", "Alice")
    transfer(data, copy := tmp_path / "copy")
    run_operation(copy, "remove", "Alice")
    transfer(copy, data)
    assert [entry.person_id for entry in read_audit(data, event="remove")] == [person_id]


def test_backup_of_another_site_locks_out_only_its_own_people(tmp_path, transfer):
    member, foreign = Site(tmp_path).add_scanner("member"), Site(tmp_path).add_scanner("foreign")
    enroll_samples(member, "Alice", 1, [0])
    enroll_samples(foreign, "Bob", 2, [0])
    assert "people resume" in transfer(foreign, member).notes[0]
    assert [identify_person(member, person) for person in (1, 2)] == ["Alice", "suspended"]


def test_site_backup_admits_nobody_new_until_the_site_is_reached(tmp_path, transfer):
    enroll_samples(member := Site(tmp_path).add_scanner("member"), "Bob", 2, [0])
    enroll_samples(alone := tmp_path / "alone", "Alice", 1, [0])
    transfer(member, alone)
    transfer(alone, third := tmp_path / "third")
    assert [identify_person(data, person) for data in (alone, third) for person in (1, 2)] == [
        "Alice",
        "awaiting_site",
    ] * 2


def test_unrelated_settings_do_not_change_local_access(tmp_path, transfer):
    for name in "ab":
        enroll_placeholders(tmp_path / name, name, groups=["staff"])
    run_operation(tmp_path / "b", "schedule", group="staff", hours="mon 8-9")
    run_operation(tmp_path / "b", "retention", days=1)
    assert "schedule for 'staff' is not restored" in transfer(tmp_path / "b", data := tmp_path / "a").notes[0]
    assert (run_operation(data, "schedules").schedules, run_operation(data, "retention").retention_days) == (
        [],
        365,
    )


def test_captures_of_an_interrupted_restore_are_invisible_and_then_erased(tmp_path):
    enroll_placeholders(tmp_path / "a", "Alice")
    with Gallery(tmp_path / "a").open_store() as store:
        capture = store.read_capture(store.list_capture_ids()[0])
    StagingArea(gallery := Gallery(tmp_path / "b").create()).stage_captures([capture])
    assert (gallery.load_catalog().captures, len(execute_sql(gallery.path, "SELECT id FROM captures"))) == (
        {},
        1,
    )
    erase_abandoned_data(gallery)
    assert execute_sql(gallery.path, "SELECT id FROM captures") == []


class TestLegacyBackup:
    def restore(self, data_directory):
        return restore_backup(Gallery(data_directory), STORED_DIRECTORY / "backup-1", "a stored sample")

    def test_second_restore_neither_duplicates_nor_resurrects(self, config):
        self.restore(config.data)
        run_operation(config.data, "remove", "b")
        run_operation(config.data, "rename", "Zoë", new_name="Zoe Smith")
        assert self.restore(config.data).added_count == 0
        assert count_captures(config.data) == {"Zoe Smith": 1}

    def test_namesakes_of_unrelated_galleries_stay_apart(self, config):
        shutil.copytree(STORED_DIRECTORY / "format-1", config.data)
        local_id = get_person(config.data, "Zoë").person_id
        self.restore(config.data)
        assert (len(list_people(config.data)), get_person(config.data, local_id).groups) == (4, ())

    def test_name_that_release_0_1_removed_is_not_restored(self, config):
        shutil.copytree(STORED_DIRECTORY / "format-2", config.data)
        cipher, pseudonym = Cipher((config.data / "gallery.key").read_bytes()), compute_pseudonym("b")
        row_id = cipher.compute_hmac(pseudonym)
        fact = cipher.encrypt(json.dumps([pseudonym, [1, 0, []]]).encode(), f"standing/{row_id}")
        execute_sql(config.data / "gallery.db", "REPLACE INTO facts VALUES ('standing', ?, ?)", row_id, fact)
        assert "'b' is not restored" in self.restore(config.data).notes[0]
        assert "b" not in count_captures(config.data)
