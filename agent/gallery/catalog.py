"""Everything in the gallery but images and templates, in memory and updated from its change log."""

import logging
from collections.abc import Callable, Collection, Hashable
from typing import Any

from agent.errors import DecryptionError
from agent.gallery.capture import CaptureMetadata
from agent.gallery.membership import Membership
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting, create_legacy_marker
from agent.gallery.store import AWAITED, CAPTURE_KIND, PERSON, SETTING, ChangePosition, GalleryStore
from agent.messages.names import fold_name

log = logging.getLogger(__name__)

type ChangeListener = Callable[[str, str, Any, Any], None]
"""Called with a row's kind and key, and its old and new values, either of which may be None."""


class MultiMap[Key: Hashable]:
    """Maps each key to ids, in insertion order."""

    def __init__(self) -> None:
        self._ids: dict[Key, tuple[str, ...]] = {}
        self.shared_keys: set[Key] = set()
        """The keys that have several ids."""

    def __getitem__(self, key: Key) -> tuple[str, ...]:
        return self._ids.get(key, ())

    def move_id(self, item_id: str, old_key: Key | None, new_key: Key | None) -> None:
        if old_key == new_key:
            return
        if old_key is not None:
            self._put_ids(old_key, tuple(other for other in self[old_key] if other != item_id))
        if new_key is not None:
            self._put_ids(new_key, (*self[new_key], item_id))

    def _put_ids(self, key: Key, ids: tuple[str, ...]) -> None:
        self._ids[key] = ids
        if not ids:
            del self._ids[key]
        (self.shared_keys.add if len(ids) > 1 else self.shared_keys.discard)(key)


class Catalog:
    """Not thread-safe. A corrupt row is left out, so its person or capture admits nobody."""

    def __init__(self) -> None:
        self.states: dict[str, PersonState] = {}
        """By person id, including tombstones."""
        self.people: dict[str, PersonState] = {}
        """Those of `states` who are enrolled."""
        self.captures: dict[str, CaptureMetadata] = {}
        self.settings: dict[str, SiteSetting] = {}
        self.captures_by_person, self.people_by_name = MultiMap[str](), MultiMap[str]()
        self.people_by_credential, self.states_by_pseudonym = MultiMap[int](), MultiMap[str]()
        self.awaited_captures: dict[str, frozenset[str]] = {}
        """By site."""
        self.membership: Membership | None = None
        self.scanner_name: str | None = None
        self.is_excluded = False
        self.corrupt_rows: list[str] = []
        self._position: ChangePosition | None = None
        self._listeners: list[ChangeListener] = []
        self._derived_values: dict[Callable[[Catalog], Any], Any] = {}

    @property
    def site(self) -> str | None:
        return self.membership.site if self.membership else None

    @property
    def has_legacy_scanners(self) -> bool:
        """Whether the site may still have scanners of release 0.1."""
        setting = self.settings.get(create_legacy_marker(self.site).key) if self.site else None
        return bool(setting and setting.values)

    @property
    def has_corrupt_settings(self) -> bool:
        return any(row.startswith(f"{SETTING.kind}/") for row in self.corrupt_rows)

    def subscribe(self, listener: ChangeListener) -> None:
        self._listeners.append(listener)

    def get_derived[T](self, compute: Callable[[Catalog], T]) -> T:
        """Return `compute(self)`, cached until a person, capture or setting changes."""
        if compute not in self._derived_values:
            self._derived_values[compute] = compute(self)
        value: T = self._derived_values[compute]
        return value

    def accepts_capture(self, capture_id: str, person_id: str) -> bool:
        """Return whether the capture is absent, its person is known, and neither has a tombstone."""
        state = self.states.get(person_id)
        is_revoked = state is None or state.removal or capture_id in state.removed_captures
        return not is_revoked and capture_id not in self.captures

    def refresh(self, store: GalleryStore) -> None:
        """Apply the changes since the last call."""
        if (position := store.get_position()) == self._position:
            return
        changes = store.list_changes(self._position) if self._position else None
        self._position = None
        if changes is None or not self._apply_changes(store, changes):
            self._reload(store)
        self._position = position

    def _apply_changes(self, store: GalleryStore, changes: Collection[tuple[str, str]]) -> bool:
        """Return False if only a reload can apply them."""
        try:
            for kind, row_id in changes:
                if kind == CAPTURE_KIND:
                    self._put_capture(row_id, store.get_metadata(row_id))
                elif kind == PERSON.kind and (person := store.read_fact_row(PERSON, row_id)):
                    self._put_state(*person)
                elif kind == SETTING.kind and (setting := store.read_fact_row(SETTING, row_id)):
                    self._put_setting(*setting)
                elif kind in (PERSON.kind, SETTING.kind):
                    return False
                else:
                    self._load_site_facts(store)
                if (row := f"{kind}/{row_id}") in self.corrupt_rows:
                    self.corrupt_rows.remove(row)
        except DecryptionError:
            return False
        return True

    def _reload(self, store: GalleryStore) -> None:
        self._load_site_facts(store)
        states, corrupt_states = store.read_facts(PERSON)
        settings, corrupt_settings = store.read_facts(SETTING)
        corrupt_rows = [f"{PERSON.kind}/{row_id}" for row_id in corrupt_states]
        corrupt_rows += [f"{SETTING.kind}/{row_id}" for row_id in corrupt_settings]
        captures = {}
        for capture_id in store.list_capture_ids():
            try:
                captures[capture_id] = store.get_metadata(capture_id)
            except DecryptionError:
                corrupt_rows.append(f"{CAPTURE_KIND}/{capture_id}")
        for person_id in {**self.states, **states}:
            self._put_state(person_id, states.get(person_id))
        for key in {**self.settings, **settings}:
            self._put_setting(key, settings.get(key))
        for capture_id in {**self.captures, **captures}:
            self._put_capture(capture_id, captures.get(capture_id))
        for row in set(corrupt_rows).difference(self.corrupt_rows):
            log.warning("%s is corrupt, and is skipped; run `crossvein check`", row)
        self.corrupt_rows = corrupt_rows

    def _load_site_facts(self, store: GalleryStore) -> None:
        self.membership = membership = store.get_membership()
        self.scanner_name = store.get_scanner_name()
        self.is_excluded = membership is not None and store.is_excluded(membership)
        self.awaited_captures, corrupt_ids = store.read_facts(AWAITED)
        if corrupt_ids:
            raise DecryptionError(f"{AWAITED.kind}/{corrupt_ids[0]} is corrupt; run `crossvein check`")

    def _put_state(self, person_id: str, state: PersonState | None) -> None:
        old_state = self.states.get(person_id)
        old_name, old_number, old_pseudonym = _get_index_keys(old_state)
        name, number, pseudonym = _get_index_keys(state)
        self.people_by_name.move_id(person_id, old_name, name)
        self.people_by_credential.move_id(person_id, old_number, number)
        self.states_by_pseudonym.move_id(person_id, old_pseudonym, pseudonym)
        if state and state.is_enrolled:
            self.people[person_id] = state
        else:
            self.people.pop(person_id, None)
        self._put_value(PERSON.kind, self.states, person_id, state)

    def _put_setting(self, key: str, setting: SiteSetting | None) -> None:
        self._put_value(SETTING.kind, self.settings, key, setting)

    def _put_capture(self, capture_id: str, metadata: CaptureMetadata | None) -> None:
        old_metadata = self.captures.get(capture_id)
        old_owner, owner = (entry.person_id if entry else None for entry in (old_metadata, metadata))
        self.captures_by_person.move_id(capture_id, old_owner, owner)
        self._put_value(CAPTURE_KIND, self.captures, capture_id, metadata)

    def _put_value[T](self, kind: str, values: dict[str, T], key: str, value: T | None) -> None:
        if (old_value := values.get(key)) == value:
            return
        if value is None:
            del values[key]
        else:
            values[key] = value
        self._derived_values.clear()
        for listener in self._listeners:
            listener(kind, key, old_value, value)


def _get_index_keys(state: PersonState | None) -> tuple[str | None, int | None, str | None]:
    if state is None:
        return None, None, None
    name = fold_name(state.name) if state.is_enrolled else None
    return name, state.credential_number, state.legacy.pseudonym if state.legacy else None
