"""Exchanges removals and groups with scanners of release 0.1, for the people whom that release enrolled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agent.gallery.catalog import Catalog
from agent.gallery.legacy import LegacyNameState, convert_name_state
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import create_legacy_marker
from agent.gallery.store import PERSON
from agent.gallery.transaction import Transaction
from agent.site.channel import Channel, Difference, State, Upload
from agent.site.legacy_records import LegacyRecord, decode_legacy_record


def get_name_state(catalog: Catalog, site: str, pseudonym: str) -> LegacyNameState:
    """Return what release 0.1 is to hold for `pseudonym`."""
    name_states = [
        LegacyNameState(link.generation + 1)
        if state.removal
        else LegacyNameState(link.generation, link.version, link.groups)
        for state in map(catalog.states.__getitem__, catalog.states_by_pseudonym[pseudonym])
        if (link := state.legacy) and link.site == site
    ]
    return max(name_states, default=LegacyNameState())


def list_legacy_states(channel: Channel[LegacyRecord], record: LegacyRecord) -> list[State]:
    """Return the states that `record` implies and the channel's gallery does not yet include."""
    site, states = channel.membership.site, channel.catalog.states
    *tombstones, current = convert_name_state(site, record.who, record.standing)
    # A removal that comes back from the broker must not override the choice to keep the audit entries.
    updates: list[State] = [
        state for state in tombstones if not (state.person_id in states and states[state.person_id].removal)
    ]
    is_known = current.person_id in states and record.standing == get_name_state(
        channel.catalog, site, record.who
    )
    if (record.capture or record.standing.version) and not is_known:
        updates.append(current)
    return [state for state in (*updates, create_legacy_marker(site)) if not channel.is_included(state)]


class NameStateChannel(Channel[LegacyRecord]):
    has_states = True

    def decode_record(self, plaintext: bytes) -> LegacyRecord | None:
        return decode_legacy_record(plaintext, is_notice=False)

    def list_subjects(self) -> Iterable[str]:
        return [state.legacy.pseudonym for state in self.catalog.states.values() if state.legacy]

    def get_subject(self, record: LegacyRecord) -> str:
        return record.who

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        if kind == PERSON.kind and (link := (new_value or old_value).legacy):
            self.mark_urgent(link.pseudonym)

    def list_states(self, record: LegacyRecord) -> Sequence[State]:
        return list_legacy_states(self, record)

    def merge_record(self, transaction: Transaction, record: LegacyRecord) -> None:
        people = self.catalog.people
        old_states = [
            people[state.person_id]
            for state in self.list_states(record)
            if isinstance(state, PersonState) and state.person_id in people
        ]
        super().merge_record(transaction, record)
        # Release 0.1 does not replicate its audit log, so its changes are recorded on arrival.
        for old_state in old_states:
            if (person := people.get(old_state.person_id)) and person.groups != old_state.groups:
                transaction.record_event("groups", person, outcome=" ".join(person.groups))

    def compare_subject(self, subject: str, remote: Mapping[str, LegacyRecord]) -> Difference:
        own = LegacyRecord(subject, get_name_state(self.catalog, self.membership.site, subject))
        difference = Difference(merges=[name for name, record in remote.items() if self.list_states(record)])
        if difference.merges or own.standing == LegacyNameState():
            return difference
        if own in remote.values():
            difference.deletions = [
                name
                for name, record in remote.items()
                if record != own and own.standing.includes(record.standing)
            ]
        else:
            difference.uploads.append(
                Upload(own.format_name(self.membership.epoch, self.cipher), own.to_bytes())
            )
        return difference
