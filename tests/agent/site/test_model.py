"""Three replicas against a model in which each simply holds a set of events."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agent.gallery.backup import restore_backup, write_backup
from agent.gallery.commands import execute_command
from agent.gallery.gallery import Gallery
from agent.gallery.people import AmbiguousNameError, NameTakenError, list_fingers
from agent.messages.requests import Operation
from tests.support.gallery import PASSPHRASE, store_placeholder
from tests.support.site import MemorySite

REPLICAS = st.sampled_from("abc")
NAMES = st.sampled_from(["Alice", "alice", "Bob", "Carol"])
GROUPS = st.frozensets(st.sampled_from(["gym", "staff", "vault"]))
GROUP_CHANGES = st.lists(st.tuples(REPLICAS, GROUPS), min_size=2, max_size=4)
INDICES = st.integers(0, 3)
# Durability is not under test, and a file system in memory has no cost for it.
MEMORY_DIRECTORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


@dataclass(frozen=True, eq=False)
class Event:
    kind: str
    person_id: str
    value: object
    predecessors: frozenset


def list_values(events, kind, person_id):
    return [event.value for event in events if (event.kind, event.person_id) == (kind, person_id)]


def list_concurrent_values(events, kind, person_id):
    writes = [event for event in events if (event.kind, event.person_id) == (kind, person_id)]
    return [write.value for write in writes if not any(write in other.predecessors for other in writes)]


def assert_matches_model(catalog, events):
    enrolled_ids = {event.person_id for event in events if event.kind == "capture"}
    removed_ids = {event.person_id for event in events if event.kind == "remove"}
    assert catalog.people.keys() == enrolled_ids - removed_ids
    assert all(capture.person_id in catalog.people for capture in catalog.captures.values())
    for person_id, person in catalog.people.items():
        group_sets = list_concurrent_values(events, "groups", person_id) or [frozenset()]
        erased_ids = set().union(*list_values(events, "remove finger", person_id))
        assert set(person.groups) == frozenset.intersection(*group_sets)
        assert person.name in list_concurrent_values(events, "name", person_id)
        assert person.is_suspended == any(list_concurrent_values(events, "suspension", person_id))
        assert (
            set(catalog.captures_by_person[person_id])
            == set(list_values(events, "capture", person_id)) - erased_ids
        )


class SiteMachine(RuleBasedStateMachine):
    """A replica is partitioned whenever it does not synchronise."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory(dir=MEMORY_DIRECTORY)
        self.site = MemorySite(Path(self.directory.name))
        self.galleries = {name: Gallery(self.site.root / name).create() for name in "abc"}
        self.events = dict.fromkeys(("a", "b", "c", "broker"), frozenset())
        self.backups, self.disk_images, self.person_ids, self.finger_count = [], {}, [], 0

    def record_event(self, replica, kind, person_id, value=None):
        self.events[replica] |= {Event(kind, person_id, value, self.events[replica])}

    def select_person(self, replica, index):
        people = list(self.galleries[replica].load_catalog().people.values())
        people.sort(key=lambda person: self.person_ids.index(person.person_id))
        return people[index % len(people)] if people else None

    def execute(self, replica, verb, person, **claims):
        operation = Operation(verb=verb, person=person.person_id, **claims)
        execute_command(self.galleries[replica], "elastic", operation, "test")

    def store_finger(self, replica, selector, groups, add_finger):
        self.finger_count += 1
        claims = {"finger": str(self.finger_count), "groups": sorted(groups), "add_finger": add_finger}
        with self.galleries[replica].edit("test") as transaction:
            person_id, capture_id = store_placeholder(
                transaction, Operation(verb="enroll", person=selector, **claims)
            )
        self.record_event(replica, "capture", person_id, capture_id)
        return person_id

    @initialize(name=NAMES, groups=GROUPS, members=st.sampled_from(["abc", "ab", "a"]), changes=GROUP_CHANGES)
    def share_first_person(self, name, groups, members, changes):
        self.enroll("a", name, groups)
        self.join_and_synchronise(members)
        self.set_groups_concurrently(0, changes)

    @rule(replica=REPLICAS, name=NAMES, groups=GROUPS)
    def enroll(self, replica, name, groups):
        names = [person.name.lower() for person in self.galleries[replica].load_catalog().people.values()]
        if name.lower() in names:
            with pytest.raises((NameTakenError, AmbiguousNameError)):
                self.store_finger(replica, name, groups, add_finger=False)
            return
        self.person_ids.append(person_id := self.store_finger(replica, name, groups, add_finger=False))
        self.record_event(replica, "name", person_id, name)
        if groups:
            self.record_event(replica, "groups", person_id, groups)

    @rule(replica=REPLICAS, index=INDICES, groups=GROUPS)
    def add_finger(self, replica, index, groups):
        if person := self.select_person(replica, index):
            self.store_finger(replica, person.person_id, groups, add_finger=True)
            if not groups <= set(person.groups):
                self.record_event(replica, "groups", person.person_id, groups.union(person.groups))

    @rule(replica=REPLICAS, index=INDICES, name=NAMES)
    def rename(self, replica, index, name):
        if person := self.select_person(replica, index):
            with suppress(NameTakenError):
                self.execute(replica, "rename", person, new_name=name)
                self.record_event(replica, "name", person.person_id, name)

    @rule(replica=REPLICAS, index=INDICES, is_whole=st.booleans())
    def remove(self, replica, index, is_whole):
        if person := self.select_person(replica, index):
            fingers = list_fingers(self.galleries[replica].catalog, person.person_id)
            finger = None if is_whole else min(fingers, default=None)
            self.execute(replica, "remove", person, finger=finger)
            self.record_event(
                replica, "remove finger" if finger else "remove", person.person_id, fingers.get(finger)
            )

    @rule(index=INDICES, changes=GROUP_CHANGES)
    def set_groups_concurrently(self, index, changes):
        for replica, groups in changes:
            self.set_groups(replica, index, groups)

    @rule(replica=REPLICAS, index=INDICES, groups=GROUPS)
    def set_groups(self, replica, index, groups):
        if person := self.select_person(replica, index):
            self.execute(replica, "groups", person, groups=sorted(groups))
            self.record_event(replica, "groups", person.person_id, groups)

    @rule(replica=REPLICAS, index=INDICES, is_suspended=st.booleans())
    def set_suspension(self, replica, index, is_suspended):
        if person := self.select_person(replica, index):
            self.execute(replica, "suspend" if is_suspended else "resume", person)
            self.record_event(replica, "suspension", person.person_id, is_suspended)

    @rule(replica=REPLICAS)
    def back_up(self, replica):
        write_backup(
            self.galleries[replica], path := self.site.root / f"backup-{len(self.backups)}", PASSPHRASE
        )
        self.backups.append((path, self.events[replica]))
        self.disk_images[replica] = (self.galleries[replica].path.read_bytes(), self.events[replica])

    @precondition(lambda self: self.backups)
    @rule(replica=REPLICAS, index=INDICES)
    def restore(self, replica, index):
        path, events = self.backups[index % len(self.backups)]
        restore_backup(self.galleries[replica], path, PASSPHRASE)
        self.events[replica] |= events

    @precondition(lambda self: self.disk_images)
    @rule(replica=REPLICAS)
    def roll_back_file(self, replica):
        if replica in self.disk_images:
            content, self.events[replica] = self.disk_images[replica]
            self.galleries[replica].path.write_bytes(content)

    @rule(replicas=st.lists(REPLICAS, min_size=1, max_size=3, unique=True))
    def join_and_synchronise(self, replicas):
        for replica in replicas:
            if not self.galleries[replica].load_membership():
                self.site.add_scanner(replica)
            self.site.synchronise(self.site.root / replica)
            self.events[replica] = self.events["broker"] = self.events[replica] | self.events["broker"]

    @rule()
    def restart_broker(self):
        self.site.messages, self.events["broker"] = {}, frozenset()

    @invariant()
    def check_replicas(self):
        for replica, gallery in self.galleries.items():
            assert_matches_model(gallery.load_catalog(), self.events[replica])

    def teardown(self):
        with self.directory:
            # One pass publishes each removal, and in a second each holder adds its captures to the tombstone.
            self.join_and_synchronise("abc" * 2 + "a")
            self.check_replicas()
            first, *others = (gallery.catalog for gallery in self.galleries.values())
            assert all((other.states, other.captures) == (first.states, first.captures) for other in others)


LONG_RUNS = [
    pytest.param(index, 500, marks=[pytest.mark.long, pytest.mark.timeout(1800)]) for index in range(1, 21)
]


@pytest.mark.parametrize(("seed_value", "sequence_count"), [(0, 20), *LONG_RUNS])
def test_replicas_follow_the_model_and_converge(seed_value, sequence_count, monkeypatch):
    monkeypatch.setattr("agent.gallery.backup_file.SCRYPT_COST", 2)
    options = settings(
        max_examples=sequence_count,
        stateful_step_count=25,
        deadline=None,
        database=None,
        # Shrinking takes minutes, and a sequence is short enough to read.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(seed_value)(SiteMachine), settings=options)
