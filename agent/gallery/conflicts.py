"""People who share a finger, a name or a credential number after a merge. All of them are kept."""

import itertools
from collections.abc import Iterator

from agent.gallery.catalog import Catalog
from agent.gallery.person_state import PersonState
from agent.messages.people import Conflict, ConflictParty


def are_distinct(first: PersonState, second: PersonState) -> bool:
    return first.person_id in second.distinct_people or second.person_id in first.distinct_people


def iterate_duplicate_fingers(
    catalog: Catalog, person: PersonState
) -> Iterator[tuple[str, PersonState, str]]:
    """Yield the own finger, the other person and their finger of each open conflict stored on `person`."""
    for capture_ids in person.duplicate_captures:
        own, other = map(catalog.captures.get, capture_ids)
        other_person = catalog.people.get(other.person_id) if other else None
        if (
            own
            and other
            and other_person
            and other_person is not person
            and not are_distinct(person, other_person)
        ):
            yield own.finger, other_person, other.finger


def share_finger(catalog: Catalog, first_id: str, second_id: str) -> bool:
    """Return whether two enrolled people have an unresolved conflict over a finger."""
    return any(
        other.person_id == other_id
        for person_id, other_id in ((first_id, second_id), (second_id, first_id))
        for _, other, _ in iterate_duplicate_fingers(catalog, catalog.people[person_id])
    )


def list_conflicts(catalog: Catalog) -> list[Conflict]:
    def create_party(person: PersonState, finger: str | None = None) -> ConflictParty:
        return ConflictParty(person=person.name, person_id=person.person_id, finger=finger)

    conflicts = [
        Conflict(kind="finger", people=(create_party(person, finger), create_party(other, other_finger)))
        for person in catalog.people.values()
        if person.duplicate_captures
        for finger, other, other_finger in iterate_duplicate_fingers(catalog, person)
    ]
    for name in sorted(catalog.people_by_name.shared_keys):
        people = [catalog.people[person_id] for person_id in sorted(catalog.people_by_name[name])]
        if not all(itertools.starmap(are_distinct, itertools.combinations(people, 2))):
            conflicts.append(Conflict(kind="name", people=tuple(map(create_party, people))))
    for number in sorted(catalog.people_by_credential.shared_keys):
        people = [catalog.states[person_id] for person_id in sorted(catalog.people_by_credential[number])]
        conflicts.append(Conflict(kind="credential", people=tuple(map(create_party, people))))
    return list(dict.fromkeys(conflicts))


def collect_conflicting_ids(catalog: Catalog) -> set[str]:
    return {party.person_id for conflict in catalog.get_derived(list_conflicts) for party in conflict.people}
