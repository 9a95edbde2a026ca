"""An upgraded scanner among the records of release 0.1. tests/long runs that release itself."""

import base64
import json

import pytest

from agent.gallery.backup import restore_backup
from agent.gallery.gallery import Gallery
from agent.gallery.legacy import compute_pseudonym
from agent.site.operator import OperatorKey
from agent.storage.cipher import Cipher
from tests.support.gallery import (
    count_captures,
    enroll_placeholders,
    execute_sql,
    get_person,
    list_people,
    read_audit,
    run_operation,
    set_groups,
)
from tests.support.released import RELEASE_DIRECTORY, copy_data_directory, read_released_json

OPERATOR_KEY = OperatorKey.read_file(RELEASE_DIRECTORY / "operator.key")
CIPHER = Cipher(bytes.fromhex(OPERATOR_KEY.key))


@pytest.fixture
def legacy_site(memory_site):
    memory_site.operator_key = OPERATOR_KEY
    for topic, payload in read_released_json("retained-messages.json").items():
        memory_site.messages[topic.removeprefix(f"{OPERATOR_KEY.prefix}/")] = base64.b64decode(payload)
    return memory_site


@pytest.fixture
def front_door(legacy_site, tmp_path):
    legacy_site.synchronise(data := copy_data_directory("front-door", tmp_path))
    return data


def read_legacy_records(site, name):
    records = [
        json.loads(site.decrypt_message(topic)) for topic in site.messages if topic.startswith("record/")
    ]
    return [record for record in records if record["who"] == compute_pseudonym(name)]


def read_name_state(site, name):
    (name_state,) = [
        record["standing"] for record in read_legacy_records(site, name) if not record["capture"]
    ]
    return name_state


def publish_name_state(site, name, name_state):
    text = json.dumps(
        {"who": compute_pseudonym(name), "standing": name_state, "capture": None}, separators=(",", ":")
    )
    tag = CIPHER.compute_hmac(text)
    topic = f"record/{tag[:2]}/{OPERATOR_KEY.epoch}-{tag[2:]}"
    site.messages[topic] = CIPHER.encrypt(text.encode(), topic)


def make_standalone(name, tmp_path):
    """Return a copy of a released member as `site leave` of that release leaves it."""
    data = copy_data_directory(name, tmp_path)
    cipher = Cipher((data / "gallery.key").read_bytes())
    execute_sql(
        data / "gallery.db",
        "DELETE FROM facts WHERE kind = 'site' AND id = ?",
        cipher.compute_hmac("membership"),
    )
    return data


def test_members_migrate_to_the_same_ids(legacy_site, tmp_path):
    front, back = (copy_data_directory(name, tmp_path) for name in ("front-door", "back-door"))
    legacy_site.synchronise(new := legacy_site.add_scanner("new"))
    ids = [{person.person: person.person_id for person in list_people(data)} for data in (front, back, new)]
    assert ids[0] == ids[1] == ids[2]


def test_upgrade_leaves_the_released_messages_unchanged(legacy_site, tmp_path):
    released_messages = dict(legacy_site.messages)
    legacy_site.synchronise(copy_data_directory("front-door", tmp_path))
    assert {
        name: content for name, content in legacy_site.messages.items() if not name.startswith("v2/")
    } == released_messages


def test_removal_reaches_the_old_release_even_after_a_rename(legacy_site, front_door):
    run_operation(front_door, "rename", "Alice", new_name="Alicia")
    assert run_operation(front_door, "remove", "Alicia").notes == []
    legacy_site.synchronise(front_door)
    assert read_legacy_records(legacy_site, "Alice") == [
        {"who": compute_pseudonym("Alice"), "standing": [1, 0, []], "capture": None}
    ]


def test_removal_by_the_old_release_is_applied_and_audited(legacy_site, front_door):
    publish_name_state(legacy_site, "Alice", [1, 0, []])
    legacy_site.synchronise(front_door)
    assert "Alice" not in count_captures(front_door)
    assert read_audit(front_door, event="remove")[-1].by == "site"


def test_removal_by_the_old_release_spares_a_new_namesake(legacy_site, front_door):
    enroll_placeholders(front_door, "Dave")
    publish_name_state(legacy_site, "Dave", [1, 0, []])
    legacy_site.synchronise(front_door)
    assert "Dave" in count_captures(front_door)


def test_groups_travel_both_ways(legacy_site, front_door):
    generation, version, _ = read_name_state(legacy_site, "Alice")
    publish_name_state(legacy_site, "Alice", [generation, version + 1, ["lab"]])
    legacy_site.synchronise(front_door)
    assert get_person(front_door, "Alice").groups == ("lab",)
    set_groups(front_door, "Alice", ["gym", "lab"])
    legacy_site.synchronise(front_door, new := legacy_site.add_scanner("new"))
    assert read_name_state(legacy_site, "Alice") == [generation, version + 2, ["gym", "lab"]]
    assert get_person(new, "Alice").groups == ("gym", "lab")


def test_offline_changes_by_the_old_release_do_not_undo_a_revocation(legacy_site, front_door):
    generation, version, _ = read_name_state(legacy_site, "Alice")
    set_groups(front_door, "Alice", [])
    publish_name_state(legacy_site, "Alice", [generation, version + 5, ["vault"]])
    legacy_site.synchronise(front_door)
    assert (get_person(front_door, "Alice").groups, read_name_state(legacy_site, "Alice")[2]) == ((), [])


@pytest.mark.parametrize(
    ("verb", "claims"),
    [
        ("remove", {"finger": "left-index"}),
        ("suspend", {}),
        ("validity", {"valid_until": "2027-01-01"}),
        ("rename", {"new_name": "x"}),
    ],
)
def test_operator_is_told_of_a_change_that_the_old_release_ignores(front_door, verb, claims):
    assert "release 0.1 will not apply" in run_operation(front_door, verb, "Alice", **claims).notes[0]


def test_removed_finger_leaves_the_broker_and_does_not_return(legacy_site, front_door):
    released_messages, fingers = dict(legacy_site.messages), get_person(front_door, "Alice").fingers
    payload_count = sum(name.startswith("capture/") for name in released_messages)
    run_operation(front_door, "remove", "Alice", finger="left-index")
    for _ in range(2):
        legacy_site.synchronise(front_door)
        assert (
            sum(name.startswith("capture/") for name in legacy_site.messages)
            == payload_count - fingers["left-index"]
        )
        legacy_site.messages |= released_messages
    assert list(get_person(front_door, "Alice").fingers) == ["right-index"]


def test_removal_anonymises_the_released_audit_entries(front_door):
    assert read_audit(front_door, person=get_person(front_door, "Alice").person_id)
    run_operation(front_door, "remove", "Alice")
    assert "Alice" not in repr(read_audit(front_door))


def test_gallery_migrated_outside_its_site_rejoins_without_duplicates(legacy_site, front_door, tmp_path):
    enroll_placeholders(
        back := make_standalone("back-door", tmp_path), "Carol", finger="ring", add_finger=True
    )
    run_operation(front_door, "remove", "Alice")
    legacy_site.synchronise(front_door, legacy_site.add_scanner("back-door"), front_door)
    assert list_people(back) == list_people(front_door)
    assert (len(list_people(back)), count_captures(back)["Carol"], "Alice" in count_captures(back)) == (
        4,
        2,
        False,
    )


def test_person_whom_the_site_may_have_removed_rejoins_suspended(legacy_site, front_door, tmp_path):
    make_standalone("side-door", tmp_path)
    legacy_site.synchronise(legacy_site.add_scanner("side-door"), front_door)
    assert [get_person(front_door, name).suspended for name in ("Bob", "Erin")] == [True, False]


def test_site_backup_finds_its_people_in_a_gallery_migrated_outside_the_site(tmp_path):
    data = make_standalone("front-door", tmp_path)
    people = list_people(data)
    passphrase = read_released_json("expected.json")["backup_passphrase"]
    assert restore_backup(Gallery(data), RELEASE_DIRECTORY / "gallery.backup", passphrase).added_count == 0
    assert count_captures(data) == {person.person: person.captures for person in people}
