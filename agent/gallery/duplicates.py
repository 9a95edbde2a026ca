"""Searches merged captures for a finger that another person has, and records the conflict."""

import logging
import time
from contextlib import suppress

from agent.gallery.cache import GalleryCache
from agent.gallery.conflicts import are_distinct, iterate_duplicate_fingers, share_finger
from agent.gallery.people import describe_person
from agent.gallery.person_state import PersonState
from agent.gallery.transaction import Transaction

log = logging.getLogger(__name__)

_BATCH_SIZE, _BATCH_S = 100, 0.15


def check_next_captures(cache: GalleryCache, false_accept_rate: float) -> bool:
    """Search for as many unchecked captures as fit a short time. Return False if there was none.

    All templates must be loaded.
    """
    with cache.gallery.open_store() as store:
        unchecked_ids = store.list_unchecked_captures(_BATCH_SIZE)
    if not unchecked_ids:
        return False
    checked_ids, pairs, deadline = [], [], time.monotonic() + _BATCH_S
    cache.load_cached()
    if cache.pending_count:
        return True
    for capture_id in unchecked_ids:
        pairs += [
            (capture_id, other_id) for other_id in _find_duplicates(cache, capture_id, false_accept_rate)
        ]
        checked_ids.append(capture_id)
        if time.monotonic() > deadline:
            break
    with cache.gallery.edit("scanner") as transaction:
        for pair in pairs:
            _record_duplicate(transaction, pair)
        transaction.store.mark_checked(checked_ids)
    return True


def check_all_captures(cache: GalleryCache, false_accept_rate: float) -> None:
    cache.load_all()
    while check_next_captures(cache, false_accept_rate):
        cache.load_all()


def _find_duplicates(cache: GalleryCache, capture_id: str, false_accept_rate: float) -> list[str]:
    metadata, probe = cache.catalog.captures.get(capture_id), None
    with suppress(LookupError), cache.gallery.open_store() as store:
        probe = cache.read_template(store, capture_id)
    if not (metadata and probe):
        return []
    duplicates = cache.get_references().find_duplicates(
        probe, false_accept_rate, lambda other: other.person_id == metadata.person_id
    )
    return [reference.capture_id for reference in duplicates]


def _record_duplicate(transaction: Transaction, capture_ids: tuple[str, str]) -> None:
    catalog = transaction.catalog
    if not all(
        key in catalog.captures and catalog.captures[key].person_id in catalog.people for key in capture_ids
    ):
        return
    # Every replica records the pair on the same person.
    own_id, other_id = sorted(capture_ids, key=lambda capture_id: catalog.captures[capture_id].person_id)
    person, other = (catalog.people[catalog.captures[key].person_id] for key in (own_id, other_id))
    if are_distinct(person, other):
        return
    if not share_finger(catalog, person.person_id, other.person_id):
        log.warning(
            "conflict: %s and %s have the same finger", describe_person(person), describe_person(other)
        )
        for party, capture_id in ((person, own_id), (other, other_id)):
            transaction.record_event("conflict", party, catalog.captures[capture_id].finger)
    fingers = (catalog.captures[own_id].finger, other, catalog.captures[other_id].finger)
    if fingers not in iterate_duplicate_fingers(catalog, person):
        transaction.merge_person(PersonState(person.person_id, duplicate_captures=((own_id, other_id),)))
