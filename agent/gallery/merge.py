"""Merges what another copy of the gallery holds: a scanner of the site, or a backup."""

from collections.abc import Collection
from dataclasses import replace

from agent.gallery.catalog import Catalog
from agent.gallery.person_state import PersonState, Removal
from agent.gallery.transaction import Transaction


def merge_remote_person(transaction: Transaction, update: PersonState) -> None:
    """Merge `update`, and audit each removal that it causes."""
    catalog, person = transaction.catalog, transaction.catalog.people.get(update.person_id)
    is_new = update.person_id not in catalog.states
    state = transaction.merge_person(update)
    if person and state.removal:
        transaction.record_event("remove", person)
    for capture_id in state.removed_captures:
        resolve_shared_capture(transaction, capture_id, state.person_id)
    if is_new and state.removal and not state.removed_captures:
        _suspend_possible_aliases(transaction, state)


def is_alias_capture(catalog: Catalog, capture_id: str, person_id: str) -> bool:
    """Return whether this gallery holds a capture of `person_id` under another, lower-ranked id.

    One person of release 0.1 gets two ids if one gallery is migrated inside their site and another outside.
    """
    metadata, state = catalog.captures.get(capture_id), catalog.states.get(person_id)
    alias = catalog.people.get(metadata.person_id) if metadata and metadata.person_id != person_id else None
    return bool(alias and state and _rank_identity(catalog, alias) < _rank_identity(catalog, state))


def resolve_shared_capture(transaction: Transaction, capture_id: str, person_id: str) -> None:
    """If `is_alias_capture`, move the alias's captures and attributes to `person_id`."""
    catalog = transaction.catalog
    if not is_alias_capture(catalog, capture_id, person_id):
        return
    alias, state = catalog.people[catalog.captures[capture_id].person_id], catalog.states[person_id]
    for own_id in catalog.captures_by_person[alias.person_id]:
        transaction.store.replace_metadata(own_id, replace(catalog.captures[own_id], person_id=person_id))
    catalog.refresh(transaction.store)
    transaction.merge_person(PersonState(alias.person_id, removal=state.removal or Removal.KEEP_AUDIT))
    transaction.merge_person(replace(alias, person_id=person_id, legacy=None))
    transaction.record_event("remove" if state.removal else "merge", alias, outcome=person_id)


def schedule_conflict_check(transaction: Transaction, merged_captures: Collection[str]) -> None:
    """Mark captures so that each pair of a merged one and an earlier one will be compared.

    Searching for the smaller side covers all pairs, so a new scanner's first synchronisation costs no search.
    """
    captures = transaction.catalog.captures
    is_smaller = 2 * len(merged_captures) <= len(captures)
    transaction.store.mark_unchecked(
        merged_captures if is_smaller else captures.keys() - set(merged_captures)
    )


def _rank_identity(catalog: Catalog, state: PersonState) -> tuple[bool, bool, str]:
    site = state.legacy.site if state.legacy else None
    return site is not None and site == catalog.site, site is not None, state.person_id


def _suspend_possible_aliases(transaction: Transaction, tombstone: PersonState) -> None:
    """Suspend whoever may be the person that the site removed, by name alone, under release 0.1."""
    catalog, link = transaction.catalog, tombstone.legacy
    if not link or link.site is None or link.site != catalog.site:
        return
    for person in filter(None, map(catalog.people.get, catalog.states_by_pseudonym[link.pseudonym])):
        if person.legacy and (person.legacy.site, person.legacy.generation) == (None, link.generation):
            transaction.merge_person(replace(person, suspensions=person.suspensions.write_value(True)))
            transaction.record_event("suspend", person, outcome="the site has removed a person of this name")
