import os
import random
import subprocess
import sys
import time

import pytest

from agent.errors import StorageError
from agent.gallery.gallery import Gallery
from tests.support.environment import ROOT
from tests.support.gallery import count_captures, enroll_placeholders, execute_sql, read_audit, run_operation

WRITER = """
import itertools, sys
from pathlib import Path
from agent.gallery import edits
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import PersonState, generate_id
from agent.gallery.register import Register
gallery = Gallery(Path(sys.argv[1])).create()
for number in itertools.count():
    with gallery.edit("writer") as transaction:
        names = Register().write_value(f"{sys.argv[2]}-{number}")
        person = transaction.merge_person(PersonState(generate_id(), names))
        edits.set_groups(transaction, person, ["staff"])
    print(person.name, flush=True)
"""


def read_files(directory):
    return {
        path.name: path.read_bytes() for path in directory.iterdir() if not path.name.endswith("-journal")
    }


def test_files_are_private_and_encrypted(config, enrolled):
    enrolled("somebody", 1, groups=["secretgroup"])
    content = b"".join(path.read_bytes() for path in config.data.iterdir())
    assert not any(text in content for text in (b"somebody", b"secretgroup", b"IHDR", b"NUMPY"))
    assert {path.stat().st_mode & 0o077 for path in [config.data, *config.data.iterdir()]} == {0}


def test_removed_capture_survives_in_no_file_nor_in_an_unlinked_journal(config, enrolled, tmp_path):
    enrolled("somebody", 1)
    statement = "SELECT label, image, template FROM captures JOIN templates ON id = capture"
    blobs = [blob for row in execute_sql(config.data / "gallery.db", statement) for blob in row]
    fragments = [blob[start : start + 24] for blob in blobs for start in range(0, len(blob) - 24, 1000)]
    enrolled("another", 2)
    assert sum(fragment in (config.data / "gallery.db").read_bytes() for fragment in fragments[:20]) > 10
    # The second name keeps the journal's blocks readable, as the disk would after an unlink.
    (journal := config.data / "gallery.db-journal").touch()
    os.link(journal, tmp_path / "journal")
    run_operation(config.data, "remove", "somebody")
    content = b"".join(path.read_bytes() for path in (*config.data.iterdir(), tmp_path / "journal"))
    assert journal.samefile(tmp_path / "journal")
    assert not any(fragment in content for fragment in fragments)


def test_journal_is_overwritten_before_it_is_truncated(config, enrolled, monkeypatch):
    enrolled("somebody", 1)
    journal, synchronised_contents, fsync = config.data / "gallery.db-journal", [], os.fsync
    monkeypatch.setattr(
        os,
        "fsync",
        lambda descriptor: synchronised_contents.append(journal.read_bytes()) or fsync(descriptor),
    )
    run_operation(config.data, "remove", "somebody")
    assert any(len(content) > 50_000 and not any(content) for content in synchronised_contents)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: (data / "gallery.key").unlink(), r"systemd credential.*systemd-run"),
        (lambda data: (data / "gallery.key").write_bytes(bytes(32)), "not its key"),
        (lambda data: execute_sql(data / "gallery.db", "PRAGMA user_version = 99"), "newer crossvein"),
        (lambda data: (data / "gallery.db").write_bytes(b"text" * 99), "not a database"),
        (lambda data: (data / "gallery.db").unlink(), "gallery.db is missing"),
    ],
)
def test_unusable_gallery_is_named_and_left_unchanged(config, damage, message):
    enroll_placeholders(config.data, "a")
    damage(config.data)
    files = read_files(config.data)
    with pytest.raises(StorageError, match=message):
        enroll_placeholders(config.data, "b")
    assert read_files(config.data) == files


def test_key_can_be_a_systemd_credential(config, tmp_path, monkeypatch):
    (tmp_path / "gallery.key").write_bytes(os.urandom(32))
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    enroll_placeholders(config.data, "a")
    assert not (config.data / "gallery.key").exists()
    assert count_captures(config.data) == {"a": 1}


def test_catalog_follows_a_replaced_file(config):
    enroll_placeholders(config.data, "a")
    gallery, earlier_content = Gallery(config.data), (config.data / "gallery.db").read_bytes()
    enroll_placeholders(config.data, "b")
    gallery.load_catalog()
    gallery.path.write_bytes(earlier_content)
    enroll_placeholders(config.data, "c", "d")
    assert sorted(person.name for person in gallery.load_catalog().people.values()) == ["a", "c", "d"]


def test_change_is_stored_while_the_audit_log_is_unusable_and_logged_later(config):
    enroll_placeholders(config.data, "a")
    content = (path := config.data / "audit.db").read_bytes()
    path.write_bytes(b"text" * 99)
    run_operation(config.data, "remove", "a")
    assert count_captures(config.data) == {}
    path.write_bytes(content)
    assert [(entry.event, entry.person) for entry in read_audit(config.data)] == [
        ("enroll", "(removed)"),
        ("remove", "(removed)"),
    ]


@pytest.mark.parametrize(
    "kill_count", [3, pytest.param(80, marks=[pytest.mark.long, pytest.mark.timeout(900)])]
)
def test_killed_writer_loses_no_change_and_no_audit_entry(config, kill_count):
    reported_names, rng = [], random.Random(0)
    for index in range(kill_count):
        arguments = [sys.executable, "-c", WRITER, config.data, str(index)]
        with subprocess.Popen(arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True) as writer:
            reported_names += writer.stdout.readline().split()
            time.sleep(rng.uniform(0, 0.1))
            writer.kill()
            reported_names += writer.stdout.read().split()
    stored_names = count_captures(config.data).keys()
    assert len(reported_names) >= kill_count
    assert stored_names >= set(reported_names)
    assert sorted(entry.person for entry in read_audit(config.data)) == sorted(stored_names)
