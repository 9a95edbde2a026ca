"""Finds, lists and summarises people."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from agent.errors import StorageError
from agent.gallery.catalog import Catalog
from agent.gallery.conflicts import collect_conflicting_ids
from agent.gallery.gallery import Gallery
from agent.gallery.person_state import PersonState
from agent.messages.audit import AuditQuery
from agent.messages.names import fold_for_search, fold_name, normalize_name
from agent.messages.people import PeoplePage, PersonSummary
from crossvein.errors import InputError

_ID_PREFIX = re.compile("[0-9a-f]{8,32}")


class UnknownPersonError(InputError):
    pass


class AmbiguousNameError(UnknownPersonError):
    pass


class NameTakenError(InputError):
    pass


def describe_person(person: PersonState) -> str:
    return f"{person.name!r} (id {person.person_id[:8]})"


def find_namesakes(catalog: Catalog, name: str) -> list[PersonState]:
    """Return the people whose names equal `name` in folded form."""
    return [catalog.people[person_id] for person_id in catalog.people_by_name[fold_name(name)]]


def resolve_person(catalog: Catalog, selector: str) -> PersonState:
    """Return the one person with this id, exact name, folded name, or id prefix of at least 8 digits.

    Raises `UnknownPersonError`, or its subclass `AmbiguousNameError`.
    """
    if person := catalog.people.get(selector := normalize_name(selector)):
        return person
    namesakes = find_namesakes(catalog, selector)
    candidates = [person for person in namesakes if person.name == selector] or namesakes
    if not candidates and _ID_PREFIX.fullmatch(selector):
        candidates = [person for person in catalog.people.values() if person.person_id.startswith(selector)]
    if len(candidates) > 1:
        descriptions = " or ".join(map(describe_person, candidates))
        raise AmbiguousNameError(f"{selector!r} could be {descriptions}; give the id in place of the name")
    if not candidates:
        hint = suggest_spelling(selector, (person.name for person in catalog.people.values()))
        raise UnknownPersonError(f"{selector!r} is not enrolled{hint}")
    return candidates[0]


def resolve_audit_query(catalog: Catalog, query: AuditQuery) -> AuditQuery:
    """Replace an enrolled person's name with their id. Any other name selects the entries that have it."""
    try:
        return query.model_copy(
            update={"person": query.person and resolve_person(catalog, query.person).person_id}
        )
    except AmbiguousNameError:
        raise
    except UnknownPersonError:
        return query


def suggest_spelling(text: str, known_texts: Iterable[str]) -> str:
    """Return a clause that names the closest of `known_texts`, or an empty string."""
    matches = difflib.get_close_matches(text, list(known_texts), n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def list_fingers(catalog: Catalog, person_id: str) -> dict[str, list[str]]:
    """Return the capture ids of each of the person's fingers."""
    fingers: dict[str, list[str]] = {}
    for capture_id in catalog.captures_by_person[person_id]:
        fingers.setdefault(catalog.captures[capture_id].finger, []).append(capture_id)
    return fingers


def get_simulation_key(catalog: Catalog, person: PersonState) -> str:
    """Return the name from which the simulator generates this person's fingers."""
    keys = (catalog.captures[key].simulation_key for key in catalog.captures_by_person[person.person_id])
    return next(filter(None, keys), person.name)


def resolve_finger(fingers: Iterable[str], name: str) -> str:
    """Return the spelling of `name` among `fingers`, or else `name` normalised."""
    name = normalize_name(name)
    namesakes = [finger for finger in fingers if fold_name(finger) == fold_name(name)]
    return name if name in namesakes or not namesakes else namesakes[0]


def count_group_members(catalog: Catalog) -> Counter[str]:
    return Counter(group for person in catalog.people.values() for group in person.groups)


def list_people(
    gallery: Gallery,
    matcher: str,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
    group: str | None = None,
) -> PeoplePage:
    """Return people in alphabetical order. Each word of `search` must occur in the name."""
    words = fold_for_search(search).split()
    people = [
        person
        for search_key, person in gallery.load_catalog().get_derived(_sort_people)
        if all(word in search_key for word in words) and (group is None or group in person.groups)
    ]
    return PeoplePage(people=summarize_people(gallery, matcher, people[offset:][:limit]), total=len(people))


def summarize_people(gallery: Gallery, matcher: str, people: Sequence[PersonState]) -> list[PersonSummary]:
    """Summarise `people` from `gallery.catalog`. `matcher` decides which captures count as unusable."""
    catalog, last_visits = gallery.catalog, {}
    with gallery.open_store() as store:
        unusable_captures = store.list_unusable_captures(matcher)
    with suppress(StorageError):
        last_visits = gallery.open_audit_log().find_last_visits(person.person_id for person in people)
    conflicting_ids = catalog.get_derived(collect_conflicting_ids)

    def summarize_person(person: PersonState) -> PersonSummary:
        capture_ids = catalog.captures_by_person[person.person_id]
        return PersonSummary(
            person=person.name,
            fingers={finger: len(ids) for finger, ids in list_fingers(catalog, person.person_id).items()},
            captures=len(capture_ids),
            unusable_captures=len(unusable_captures.intersection(capture_ids)),
            enrolled_at=min(
                (catalog.captures[capture_id].enrolled_at for capture_id in capture_ids), default=None
            ),
            groups=person.groups,
            person_id=person.person_id,
            suspended=person.is_suspended,
            valid_from=person.valid_from,
            valid_until=person.valid_until,
            credential_number=person.credential_number,
            last_visit=last_visits.get(person.person_id),
            has_conflict=person.person_id in conflicting_ids,
            revision=person.revision,
        )

    return [summarize_person(person) for person in people]


def _sort_people(catalog: Catalog) -> list[tuple[str, PersonState]]:
    keyed_people = [(fold_for_search(person.name), person) for person in catalog.people.values()]
    return sorted(keyed_people, key=lambda item: (item[0], item[1].name, item[1].person_id))
