"""What the site has published and the gallery has not yet stored, so that it applies even on a full disk."""

import math
import time
from collections.abc import Iterable

from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting

# A decision in progress may still use a catalog from before the states were stored.
_GRACE_PERIOD_S = 10


class RevocationCache:
    """Written by `Replicator`, and read by `AccessPolicy` on another thread."""

    def __init__(self) -> None:
        self.is_excluded = False
        self._people: dict[str, PersonState] = {}
        self._settings: dict[str, SiteSetting] = {}
        self._stored_at = math.inf

    def add_states(self, states: Iterable[PersonState | SiteSetting]) -> None:
        self._stored_at = math.inf
        for state in states:
            if isinstance(state, PersonState):
                self._people[state.person_id] = self.apply_to_person(state)
            else:
                self._settings[state.key] = self.apply_to_setting(state)

    def release_states(self) -> None:
        """Call this repeatedly while the gallery includes all of them. They are dropped after a delay."""
        self._stored_at = min(self._stored_at, time.monotonic())
        if time.monotonic() > self._stored_at + _GRACE_PERIOD_S:
            self._people, self._settings = {}, {}

    def apply_to_person(self, state: PersonState) -> PersonState:
        update = self._people.get(state.person_id)
        return state.merge_state(update) if update else state

    def apply_to_setting(self, setting: SiteSetting) -> SiteSetting:
        update = self._settings.get(setting.key)
        return setting.merge_state(update) if update else setting
