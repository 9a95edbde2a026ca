"""An operator's changes to people and settings. Each is audited within its transaction."""

from collections.abc import Iterable
from dataclasses import replace

from agent.gallery.catalog import Catalog
from agent.gallery.conflicts import iterate_duplicate_fingers
from agent.gallery.people import (
    NameTakenError,
    count_group_members,
    describe_person,
    find_namesakes,
    list_fingers,
    resolve_finger,
    suggest_spelling,
)
from agent.gallery.person_state import PersonState, Removal
from agent.gallery.schedule import parse_hours, resolve_timezone
from agent.gallery.site_settings import RETENTION_KEY, format_schedule_key
from agent.gallery.transaction import Transaction
from agent.messages.names import InvalidNameError, fold_name, normalize_groups, normalize_name
from agent.messages.times import InvalidTimeError, parse_validity_limit, to_unix_time
from crossvein.errors import InputError


def check_name_available(catalog: Catalog, name: str, person_id: str | None = None) -> None:
    """Raise `NameTakenError` if anybody but `person_id` has `name` in folded form."""
    if not fold_name(name):
        raise InvalidNameError(f"the name {name!r} has no visible character")
    for namesake in find_namesakes(catalog, name):
        if namesake.person_id != person_id:
            raise NameTakenError(f"the name {name!r} is too like that of {describe_person(namesake)}")


def check_credential_available(catalog: Catalog, number: int, person_id: str) -> None:
    for other_id in catalog.people_by_credential[number]:
        if other_id != person_id:
            raise InputError(
                f"{describe_person(catalog.states[other_id])} has the credential number {number}"
            )


def describe_rare_group(group: str, known_groups: Iterable[str]) -> str:
    return f"Nobody else is in the group {group!r}{suggest_spelling(group, known_groups) or '.'}"


def describe_new_groups(catalog: Catalog, groups: Iterable[str]) -> list[str]:
    """Return a note for each of `groups` that has no member, since it may be a typing error."""
    known_groups = catalog.get_derived(count_group_members)
    new_groups = [group for group in normalize_groups(groups) if group not in known_groups]
    return [describe_rare_group(group, known_groups) for group in new_groups]


def apply_validity(person: PersonState, valid_from: str | None, valid_until: str | None) -> PersonState:
    """Return `person` with these limits. None leaves a limit unchanged, and an empty string lifts it."""
    if valid_from is not None:
        start = parse_validity_limit(valid_from, is_end=False)
        person = replace(person, validity_starts=person.validity_starts.write_value(start))
    if valid_until is not None:
        end = parse_validity_limit(valid_until, is_end=True)
        person = replace(person, validity_ends=person.validity_ends.write_value(end))
    start, end = person.valid_from, person.valid_until
    if (valid_from or valid_until) and start and end and to_unix_time(end) < to_unix_time(start):
        raise InvalidTimeError(f"the validity would end ({end}) before it starts ({start})")
    return person


def remove_person(transaction: Transaction, person: PersonState, keep_audit: bool = False) -> None:
    transaction.record_event("remove", person)
    removal = Removal.KEEP_AUDIT if keep_audit else Removal.ANONYMISE_AUDIT
    transaction.merge_person(PersonState(person.person_id, removal=removal))


def remove_finger(transaction: Transaction, person: PersonState, name: str) -> str:
    """Erase the finger's captures, and return its stored name. The person stays, even with no finger."""
    fingers = list_fingers(transaction.catalog, person.person_id)
    if (finger := resolve_finger(fingers, name)) not in fingers:
        raise InputError(f"{person.name!r} has no finger {finger!r}, but: {', '.join(fingers) or 'none'}")
    transaction.record_event("remove_finger", person, finger)
    transaction.merge_person(PersonState(person.person_id, removed_captures=tuple(fingers[finger])))
    return finger


def rename_person(transaction: Transaction, person: PersonState, new_name: str) -> None:
    check_name_available(transaction.catalog, new_name := normalize_name(new_name), person.person_id)
    renamed = transaction.merge_person(replace(person, names=person.names.write_value(new_name)))
    transaction.record_event("rename", renamed, outcome=f"was {person.name}")


def set_groups(transaction: Transaction, person: PersonState, groups: Iterable[str]) -> PersonState:
    person = transaction.merge_person(person.set_groups(normalize_groups(groups)))
    transaction.record_event("groups", person, outcome=" ".join(person.groups))
    return person


def set_suspension(transaction: Transaction, person: PersonState, is_suspended: bool) -> None:
    transaction.merge_person(replace(person, suspensions=person.suspensions.write_value(is_suspended)))
    transaction.record_event("suspend" if is_suspended else "resume", person)


def set_validity(
    transaction: Transaction, person: PersonState, valid_from: str | None, valid_until: str | None
) -> PersonState:
    person = transaction.merge_person(apply_validity(person, valid_from, valid_until))
    period = f"from {person.valid_from or 'any time'} until {person.valid_until or 'any time'}"
    transaction.record_event("validity", person, outcome=period)
    return person


def set_credential_number(transaction: Transaction, person: PersonState, number: int | None) -> None:
    if number is not None:
        check_credential_available(transaction.catalog, number, person.person_id)
    transaction.merge_person(
        replace(person, credential_numbers=person.credential_numbers.write_value(number))
    )
    # A card could be cloned from the number, so the log omits it.
    transaction.record_event("credential", person, outcome="deleted" if number is None else "set")


def declare_distinct(transaction: Transaction, person: PersonState, other: PersonState) -> None:
    transaction.merge_person(PersonState(person.person_id, distinct_people=(other.person_id,)))
    transaction.record_event("resolve", person, outcome=f"distinct from {other.person_id}")


def resolve_finger_conflict(transaction: Transaction, person: PersonState, other: PersonState) -> None:
    """Erase from `other` each finger that `person` has too, and remove `other` if no finger is left."""
    catalog = transaction.catalog
    shared_fingers = {
        *(finger for _, owner, finger in iterate_duplicate_fingers(catalog, person) if owner == other),
        *(finger for finger, owner, _ in iterate_duplicate_fingers(catalog, other) if owner == person),
    }
    if not shared_fingers:
        raise InputError(
            f"{describe_person(person)} and {describe_person(other)} have no conflict over a finger;"
            " rename or remove one, or declare them distinct"
        )
    transaction.record_event("resolve", person, outcome=f"keeps the finger of {other.person_id}")
    if shared_fingers == list_fingers(catalog, other.person_id).keys():
        remove_person(transaction, other)
    else:
        for finger in sorted(shared_fingers):
            remove_finger(transaction, other, finger)


def set_schedule(
    transaction: Transaction, group: str, scanner: str | None, hours: str | None, timezone: str | None
) -> None:
    """Restrict `group` to `hours` at `scanner`, or at all scanners. None for `hours` lifts that."""
    (group,), value = normalize_groups([group]), None
    key, target = format_schedule_key(group, scanner), f"{group} at {scanner or 'all scanners'}"
    if hours is not None:
        parse_hours(hours)
        value = f"{resolve_timezone(timezone)} {' '.join(hours.split())}"
    elif not (key in transaction.catalog.settings and transaction.catalog.settings[key].values):
        raise InputError(f"there is no schedule for {target}")
    transaction.write_setting(key, value)
    transaction.record_event("schedule", outcome=f"{target}: {value or 'deleted'}")


def set_retention(transaction: Transaction, days: int) -> None:
    transaction.write_setting(RETENTION_KEY, str(days))
    transaction.record_event("retention", outcome=f"{days} days")
