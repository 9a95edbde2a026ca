"""Replicates people's states and the site's settings. A record is immutable, and named by its content."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting
from agent.gallery.store import PERSON, SETTING
from agent.site.capture_channels import list_capture_names
from agent.site.channel import Channel, Difference, State, Upload
from agent.site.topics import format_record_name


class _StateChannel[Record: State](Channel[Record]):
    has_states = True

    def list_states(self, record: Record) -> Sequence[State]:
        return () if self.is_included(record) else (record,)

    def compare_state(self, state: Record | None, remote: Mapping[str, Record]) -> Difference:
        difference = Difference(
            merges=[name for name, record in remote.items() if not self.is_included(record)]
        )
        if state is None or difference.merges:
            return difference
        own_name = next((name for name, record in remote.items() if record == state), None)
        if own_name:
            # Earlier states are deleted only once the broker holds one that includes them.
            difference.deletions = [name for name, record in remote.items() if record != state]
        else:
            plaintext = self.encode_record(state)
            name = format_record_name(self.membership.epoch, self.cipher.compute_hmac(plaintext.decode()))
            difference.uploads.append(Upload(name, plaintext))
        return difference


class PersonChannel(_StateChannel[PersonState]):
    kind, adapter = b"person", TypeAdapter(PersonState)

    def list_subjects(self) -> Iterable[str]:
        return sorted(self.catalog.states, key=lambda person_id: person_id in self.catalog.people)

    def get_subject(self, record: PersonState) -> str:
        return record.person_id

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        if kind == PERSON.kind:
            self.mark_urgent(key)

    def compare_subject(self, subject: str, remote: Mapping[str, PersonState]) -> Difference:
        difference = self.compare_state(state := self.catalog.states.get(subject), remote)
        if state and difference.uploads:
            # An interrupted upload leaves a payload that no record announces, so the names are derived.
            for capture_id in state.removed_captures:
                difference.erasures += list_capture_names(self.membership, self.cipher, state, capture_id)
        return difference


class SettingChannel(_StateChannel[SiteSetting]):
    kind, adapter = b"setting", TypeAdapter(SiteSetting)

    def list_subjects(self) -> Iterable[str]:
        return self.catalog.settings

    def get_subject(self, record: SiteSetting) -> str:
        return record.key

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        if kind == SETTING.kind:
            self.mark_urgent(key)

    def compare_subject(self, subject: str, remote: Mapping[str, SiteSetting]) -> Difference:
        return self.compare_state(self.catalog.settings.get(subject), remote)
