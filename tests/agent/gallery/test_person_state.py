from dataclasses import replace
from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from agent.gallery.edits import apply_validity
from agent.gallery.legacy import LegacyNameState, convert_name_state
from agent.gallery.person_state import PersonState, Removal

BASE = convert_name_state("site", "pseudonym", LegacyNameState(0, 1, ("staff",)))[-1]
GROUPS = st.frozensets(st.sampled_from("abc")).map(lambda groups: tuple(sorted(groups)))


def apply_legacy_groups(state, version, groups):
    return state.merge_state(convert_name_state("site", "pseudonym", LegacyNameState(0, version, groups))[-1])


EDITS = st.one_of(
    GROUPS.map(lambda groups: lambda state: state.set_groups(groups)),
    st.tuples(st.integers(1, 3), GROUPS).map(
        lambda change: lambda state: apply_legacy_groups(state, *change)
    ),
    st.booleans().map(
        lambda value: lambda state: replace(state, suspensions=state.suspensions.write_value(value))
    ),
    st.sampled_from(Removal).map(lambda removal: lambda state: replace(state, removal=removal)),
)
STATES = st.lists(EDITS, max_size=3).map(
    lambda edits: reduce(lambda state, edit: state.merge_state(edit(state)), edits, BASE)
)


@settings(derandomize=True, deadline=None, database=None)
@given(STATES, STATES, STATES)
def test_merge_is_commutative_associative_and_idempotent(first, second, third):
    assert first.merge_state(second) == second.merge_state(first)
    assert first.merge_state(second).merge_state(third) == first.merge_state(second.merge_state(third))
    assert first.merge_state(first) == first


def test_later_write_supersedes_the_earlier():
    assert BASE.merge_state(BASE.set_groups(("gym",))).groups == ("gym",)


def test_one_revocation_beats_many_concurrent_grants():
    granted = BASE.set_groups(("gym",)).set_groups(("gym", "vault"))
    assert granted.merge_state(BASE.set_groups(())).groups == ()


def test_concurrent_validity_periods_intersect():
    first = apply_validity(BASE, "2027-01-01T00:00Z", "2027-03-01T00:00Z")
    merged = first.merge_state(apply_validity(BASE, "2027-02-01T00:00Z", ""))
    assert (merged.valid_from, merged.valid_until) == (
        "2027-02-01T00:00:00+00:00",
        "2027-03-01T00:00:00+00:00",
    )


def test_concurrent_suspension_beats_resumption():
    suspended, resumed = (
        replace(BASE, suspensions=BASE.suspensions.write_value(value)) for value in (True, False)
    )
    assert suspended.merge_state(resumed).is_suspended


def test_concurrent_credential_numbers_give_none():
    first, second = (replace(BASE, credential_numbers=BASE.credential_numbers.write_value(n)) for n in (1, 2))
    assert first.merge_state(second).credential_number is None


def test_tombstone_keeps_no_attribute():
    person = replace(BASE.set_groups(("gym",)), names=BASE.names.write_value("Alice"))
    tombstone = person.merge_state(PersonState(BASE.person_id, removal=Removal.ANONYMISE_AUDIT))
    assert not any(text in repr(tombstone) for text in ("Alice", "gym", "staff"))


def test_later_legacy_change_supersedes_an_earlier_one():
    assert apply_legacy_groups(BASE, 2, ("gym",)).groups == ("gym",)


def test_returning_projection_is_not_a_change():
    first = BASE.set_groups(("a",))
    second = first.set_groups(("a", "b"))
    assert apply_legacy_groups(second, first.legacy.version, ("a",)).groups == ("a", "b")


def test_legacy_grants_do_not_undo_a_revocation():
    assert apply_legacy_groups(BASE.set_groups(()), 9, ("vault",)).groups == ()
