from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import (
    CancellationToken,
    EnrolmentCancelledError,
    EnrolmentError,
    enroll_finger,
    resolve_target,
)
from agent.gallery.people import NameTakenError, UnknownPersonError
from agent.messages.requests import Operation
from tests.support.gallery import (
    count_captures,
    create_sample,
    get_person,
    open_cache,
    read_audit,
    run_operation,
)


def enroll(cache, samples, name="a", options=None, **claims):
    operation = Operation(verb="enroll", person=name, **claims)
    return enroll_finger(cache, operation, samples, CaptureSource(), **options or {})


def test_enrolling_a_finger_again_adds_captures(config, enrolled):
    assert (enrolled("a", 1, [0]), enrolled("a", 1, [1, 2], finger="INDEX")) == (1, 3)
    assert get_person(config.data, "a").fingers == {"index": 3}


def test_namesake_with_another_finger_name_is_refused(config, enrolled):
    enrolled("Sam", 1, [0], groups=["staff"])
    with pytest.raises(NameTakenError, match="--add-finger"):
        enrolled("Sam", 2, [0], finger="right-index")
    assert count_captures(config.data) == {"Sam": 1}


def test_namesake_with_the_same_finger_name_is_refused(config, enrolled):
    enrolled("Sam", 1, [0])
    with pytest.raises(EnrolmentError, match="not the finger that 'Sam' enrolled"):
        enrolled("Sam", 2, [0])


@pytest.mark.parametrize("name", ["D\u2019Arcy", "d'arcy", "D'Arcy\u200b", "\uff24'Arcy", "D`ARCY"])
def test_confusable_name_is_refused(config, enrolled, name):
    enrolled("D'Arcy", 1, [0])
    with pytest.raises(NameTakenError, match="too like"):
        enrolled(name, 2, [0])


def test_further_finger_adds_its_group_and_is_audited(config, enrolled):
    enrolled("a", 1, [0], groups=["staff"])
    enrolled("a", 2, [0], finger="ring", add_finger=True, groups=["gym"])
    person = get_person(config.data, "a")
    assert (person.fingers, person.groups) == ({"index": 1, "ring": 1}, ("gym", "staff"))
    assert [entry.outcome for entry in read_audit(config.data, event="groups")] == ["staff", "gym staff"]


def test_further_finger_needs_an_enrolled_person(enrolled):
    enrolled("Alice", 1, [0])
    with pytest.raises(UnknownPersonError, match="did you mean 'Alice'"):
        enrolled("Alcie", 2, [0], add_finger=True)


def test_samples_that_disagree_store_nothing(config):
    samples = [create_sample(person, sample) for sample, person in enumerate([1, 1, 2, 2])]
    with pytest.raises(EnrolmentError, match="disagree: sample 2, sample 3"):
        enroll(open_cache(config.data), samples)
    assert count_captures(config.data) == {}


@pytest.mark.parametrize("claims", [{"name": "b"}, {"name": "a", "finger": "ring", "add_finger": True}])
def test_finger_has_one_owner_and_one_name(config, enrolled, claims):
    enrolled("a", 1)
    with pytest.raises(EnrolmentError, match="already enrolled, for 'a'"):
        enroll(open_cache(config.data), [create_sample(1, 3)], **claims)


def test_configured_rate_sets_the_threshold(config, enrolled):
    enrolled("a", 1, [0])
    with pytest.raises(EnrolmentError, match="not the finger"):
        enroll(
            open_cache(config.data),
            [create_sample(1, 1)],
            finger="index",
            options={"false_accept_rate": 1e-300},
        )


def test_concurrent_enrolments_of_one_finger_store_one(config, enrolled):
    enrolled("other", 2, [0])
    with ThreadPoolExecutor(4) as pool:
        errors = [job.exception() for job in [pool.submit(enrolled, name, 1) for name in "abcd"]]
    assert sum(isinstance(error, EnrolmentError) for error in errors) == 3
    assert len(count_captures(config.data)) == 2


def test_failed_check_sample_stores_nothing(config):
    cache = open_cache(config.data)
    with pytest.raises(EnrolmentError, match="last presentation"):
        enroll(cache, [create_sample(1)], options={"check_sample": create_sample(2)})
    assert (cache.gallery.load_catalog().people, read_audit(config.data)) == ({}, [])


def test_cancellation_before_the_commit_stores_nothing(config):
    token = CancellationToken()
    assert token.cancel()
    with pytest.raises(EnrolmentCancelledError):
        enroll(open_cache(config.data), [create_sample(1)], options={"token": token})
    assert count_captures(config.data) == {}


def test_cancellation_after_the_commit_fails(config):
    enroll(open_cache(config.data), [create_sample(1)], options={"token": (token := CancellationToken())})
    assert not token.cancel()


def test_person_removed_during_a_further_enrolment_stays_removed(config, enrolled):
    enrolled("a", 1, [0])
    cache = open_cache(config.data)
    target = resolve_target(
        cache.catalog, Operation(verb="enroll", person="a", finger="ring", add_finger=True)
    )
    run_operation(config.data, "remove", "a")
    with pytest.raises(UnknownPersonError, match="removed during"):
        enroll(cache, [create_sample(2)], options={"target": target})
    assert count_captures(config.data) == {}


def test_name_taken_during_an_enrolment_is_refused(config, enrolled):
    cache = open_cache(config.data)
    target = resolve_target(cache.catalog, Operation(verb="enroll", person="a"))
    enrolled("a", 1, [0])
    with pytest.raises(NameTakenError):
        enroll(cache, [create_sample(2)], options={"target": target})


def test_group_without_members_is_pointed_out(config, enrolled):
    enrolled("b", 2, [0], groups=["staff"])
    result = enroll(open_cache(config.data), [create_sample(1)], groups=["staff", "stafff"])
    assert result.notes == ["Nobody else is in the group 'stafff'; did you mean 'staff'?"]
