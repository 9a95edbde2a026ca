"""The primitive changes of a gallery, which commit together with their audit entries."""

from dataclasses import replace

from agent.gallery.capture import SerializedCapture
from agent.gallery.catalog import Catalog
from agent.gallery.person_state import PersonState, Removal
from agent.gallery.site_settings import SiteSetting
from agent.gallery.store import PERSON, SETTING, GalleryStore
from agent.messages.audit import AuditEntry


class Transaction:
    """`catalog` reflects each change at once. States are only ever merged, so no change is undone."""

    def __init__(self, store: GalleryStore, catalog: Catalog, actor: str, scanner_id: str | None) -> None:
        self.store, self.catalog = store, catalog
        self.audit_entries: list[AuditEntry] = []
        self.anonymised_ids: list[str] = []
        self.erased_captures: list[str] = []
        self._actor, self._scanner_id = actor, scanner_id

    def record_event(
        self,
        event: str,
        person: PersonState | None = None,
        finger: str | None = None,
        outcome: str | None = None,
    ) -> None:
        self.audit_entries.append(
            AuditEntry(
                event=event,
                by=self._actor,
                scanner=self._scanner_id,
                person=person.name if person else None,
                person_id=person.person_id if person else None,
                finger=finger,
                outcome=outcome,
            )
        )

    def merge_person(self, update: PersonState) -> PersonState:
        """Merge `update` into the stored state, erase the revoked captures, and return the result."""
        person_id = update.person_id
        old_state, own_captures = (
            self.catalog.states.get(person_id),
            self.catalog.captures_by_person[person_id],
        )
        state = _restrict_legacy_groups(old_state.merge_state(update) if old_state else update)
        if state.removal:
            state = state.merge_state(PersonState(person_id, removed_captures=own_captures))
        revoked_captures = set(own_captures).intersection(state.removed_captures)
        if state == old_state and not revoked_captures:
            return state
        self.store.put_fact(PERSON, person_id, state)
        for capture_id in revoked_captures:
            self.store.delete_capture(capture_id)
            self.erased_captures.append(capture_id)
        if state.removal == Removal.ANONYMISE_AUDIT:
            self.anonymised_ids.append(person_id)
        self.catalog.refresh(self.store)
        return state

    def merge_setting(self, update: SiteSetting) -> None:
        old_setting = self.catalog.settings.get(update.key)
        if (setting := old_setting.merge_state(update) if old_setting else update) != old_setting:
            self.store.put_fact(SETTING, setting.key, setting)
            self.catalog.refresh(self.store)

    def write_setting(self, key: str, value: str | None) -> None:
        self.merge_setting(self.catalog.settings.get(key, SiteSetting(key)).write_value(value))

    def add_capture(self, capture: SerializedCapture) -> bool:
        """Return False if `capture` is present or revoked, or its person is unknown."""
        if is_accepted := self.catalog.accepts_capture(capture.capture_id, capture.metadata.person_id):
            self.store.add_capture(capture)
            self.catalog.refresh(self.store)
        return is_accepted

    def unstage_capture(self, capture_id: str, person_id: str) -> bool:
        """Make a staged capture visible, on the conditions of `add_capture`."""
        is_added = self.catalog.accepts_capture(capture_id, person_id) and self.store.unstage_capture(
            capture_id
        )
        self.catalog.refresh(self.store)
        return is_added


def _restrict_legacy_groups(state: PersonState) -> PersonState:
    """Withdraw from release 0.1 the groups that its merge rule grants and this release's denies."""
    if (
        state.legacy
        and (groups := tuple(filter(state.groups.__contains__, state.legacy.groups))) != state.legacy.groups
    ):
        return replace(state, legacy=state.legacy.project_groups(groups, state.legacy.version))
    return state
