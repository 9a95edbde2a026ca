import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from agent.gallery import people
from agent.gallery.commands import StaleRevisionError
from agent.gallery.gallery import Gallery
from agent.gallery.people import NameTakenError, UnknownPersonError
from crossvein import InputError
from tests.support.gallery import (
    count_captures,
    create_sample,
    enroll_placeholders,
    get_person,
    identify_person,
    read_audit,
    run_operation,
    set_groups,
)


def test_rename_keeps_the_id_groups_and_fingers(config, enrolled):
    enrolled("a", 1, groups=["staff"])
    before = get_person(config.data, "a")
    after = run_operation(config.data, "rename", "a", new_name="b").person
    assert (after.person_id, after.groups, identify_person(config.data, 1)) == (
        before.person_id,
        ("staff",),
        "b",
    )


def test_rename_to_a_confusable_name_is_refused(config):
    enroll_placeholders(config.data, "Alice", "Bob")
    with pytest.raises(NameTakenError):
        run_operation(config.data, "rename", "Bob", new_name="ALICE")


def test_rename_may_correct_the_own_spelling(config):
    enroll_placeholders(config.data, "alice")
    assert run_operation(config.data, "rename", "alice", new_name="Alice").person.person == "Alice"


def test_removing_a_finger_keeps_the_other(config, enrolled):
    enrolled("a", 1)
    enrolled("a", 2, [0], finger="ring", add_finger=True)
    assert run_operation(config.data, "remove", "a", finger="Index").capture_count == 3
    assert [identify_person(config.data, person) for person in (1, 2)] == [None, "a"]


def test_removing_an_unknown_finger_changes_nothing(config):
    enroll_placeholders(config.data, "a", finger="ring")
    with pytest.raises(InputError, match="no finger 'thumb', but: ring"):
        run_operation(config.data, "remove", "a", finger="thumb")
    assert count_captures(config.data) == {"a": 1}


def test_removed_name_is_enrolled_as_a_new_person(config):
    first_id = enroll_placeholders(config.data, "a", groups=["vault"])
    run_operation(config.data, "remove", "a")
    assert enroll_placeholders(config.data, "a") != first_id
    assert get_person(config.data, "a").groups == ()


def test_stale_revision_is_refused(config):
    enroll_placeholders(config.data, "a")
    revision = get_person(config.data, "a").revision
    run_operation(config.data, "groups", "a", groups=["gym"], revision=revision)
    with pytest.raises(StaleRevisionError):
        run_operation(config.data, "groups", "a", groups=["vault"], revision=revision)
    assert get_person(config.data, "a").groups == ("gym",)


def test_person_is_selected_by_folded_name_or_id_prefix(config):
    person_id = enroll_placeholders(config.data, "other", "D'Arcy")
    selectors = (" d\u2019arcy ", person_id, person_id[:8])
    assert {get_person(config.data, selector).person_id for selector in selectors} == {person_id}
    with pytest.raises(UnknownPersonError):
        get_person(config.data, person_id[:7])


def test_validity_keeps_the_limit_that_is_not_given(config):
    enroll_placeholders(config.data, "a", valid_from="2027-01-01T08:00Z")
    person = run_operation(config.data, "validity", "a", valid_until="2027-02-01T08:00Z").person
    assert (person.valid_from, person.valid_until) == (
        "2027-01-01T08:00:00+00:00",
        "2027-02-01T08:00:00+00:00",
    )
    assert run_operation(config.data, "validity", "a", valid_from="none").person.valid_from is None


def test_validity_that_ends_before_it_starts_is_refused(config):
    enroll_placeholders(config.data, "a", valid_from="2027-02-01")
    with pytest.raises(InputError, match="before it starts"):
        run_operation(config.data, "validity", "a", valid_until="2027-01-31")


def test_credential_number_is_unique(config):
    enroll_placeholders(config.data, "a", "b")
    run_operation(config.data, "credential", "a", credential_number=0)
    with pytest.raises(InputError, match=r"'a' .* has the credential number 0"):
        run_operation(config.data, "credential", "b", credential_number=0)


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("jose garcia", ["José García"]),
        (" GARCÍA  jos", ["José García"]),
        ("obrien", ["O\u2019Brien"]),
        ("soren", ["Søren"]),
        ("", ["José García", "O\u2019Brien", "Søren", "zed"]),
    ],
)
def test_search_ignores_accents_case_and_order(config, search, expected):
    enroll_placeholders(config.data, "zed", "Søren", "O\u2019Brien", "José García")
    assert [
        summary.person for summary in people.list_people(Gallery(config.data), "elastic", search).people
    ] == expected


def test_page_reports_the_total(config):
    enroll_placeholders(config.data, *"abcde")
    page = people.list_people(Gallery(config.data), "elastic", offset=1, limit=2)
    assert ([summary.person for summary in page.people], page.total) == (["b", "c"], 5)


def test_export_holds_attributes_images_and_only_the_own_entries(config, enrolled):
    enrolled("a", 1, [0], finger="../x")
    enrolled("b", 2, [0])
    set_groups(config.data, "a", ["staff"])
    archive = zipfile.ZipFile(io.BytesIO(run_operation(config.data, "export", "a").archive))
    description = json.loads(archive.read("person.json"))
    assert archive.namelist() == ["captures/1.png", "person.json", "audit.csv"]
    assert (description["groups"], description["captures"][0]["finger"]) == (["staff"], "../x")
    assert np.array_equal(Image.open(archive.open("captures/1.png")), create_sample(1).image)
    rows = archive.read("audit.csv").decode().splitlines()[1:]
    assert [row.split(",")[1] for row in rows] == ["enroll", "groups", "export"]


def test_removal_anonymises_entries_under_every_former_name(config):
    person_id = enroll_placeholders(config.data, "Bob", "Alice", groups=["staff"])
    run_operation(config.data, "rename", "Alice", new_name="Alicia")
    run_operation(config.data, "remove", "Alicia")
    entries = read_audit(config.data)
    assert "Alic" not in repr(entries)
    assert [entry.person for entry in entries] == ["Bob"] * 2 + ["(removed)"] * 4
    assert [entry.event for entry in entries if entry.person_id == person_id] == ["remove"]


def test_removal_can_keep_the_entries(config):
    enroll_placeholders(config.data, "Alice")
    run_operation(config.data, "remove", "Alice", keep_audit=True)
    assert [entry.event for entry in read_audit(config.data, person="alice")] == ["enroll", "remove"]
