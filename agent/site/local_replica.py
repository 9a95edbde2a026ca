"""Reconciles the gallery with the site's records in bounded steps. It does no network I/O."""

import hashlib
import itertools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agent.errors import BrokerError, DecryptionError
from agent.gallery.gallery import Gallery
from agent.gallery.membership import Membership
from agent.gallery.merge import schedule_conflict_check
from agent.gallery.revocations import RevocationCache
from agent.gallery.store import CAPTURE_KIND, PERSON, SETTING
from agent.site.audit_channel import AuditChannel
from agent.site.capture_channels import CaptureChannel, LegacyCaptureChannel
from agent.site.channel import Channel, Difference, Upload
from agent.site.member_channel import MemberChannel
from agent.site.name_state_channel import NameStateChannel
from agent.site.state_channels import PersonChannel, SettingChannel
from agent.site.topics import MEMBERS, get_payload_name, parse_epoch
from agent.storage.cipher import Cipher

log = logging.getLogger(__name__)

# Each step must be short, and its records must fit the broker's queue for a subscriber.
_MAX_MERGES, _MAX_COMPARISONS, _MAX_PUBLICATIONS, _MAX_PAYLOADS = 1000, 5000, 300, 50
_MAX_ATTEMPTS = 4


@dataclass(frozen=True)
class Exchange:
    """One step's messages, by name. Publish them in order, and deliver their echoes before the next step."""

    publications: list[tuple[str, bytes]] = field(default_factory=list)
    """Encrypted and retained. Empty content deletes."""
    downloads: list[str] = field(default_factory=list)
    """Records whose payloads to pass to `import_payloads`."""
    changes_gallery: bool = False
    is_synchronised: bool = False


@dataclass
class _Batch:
    actions: list[Upload | str] = field(default_factory=list)
    """A string is the name of a message to delete."""
    downloads: list[str] = field(default_factory=list)
    payload_count: int = 0
    changes_gallery: bool = False

    @property
    def is_full(self) -> bool:
        return len(self.actions) >= _MAX_PUBLICATIONS or self.payload_count >= _MAX_PAYLOADS

    def add_difference(self, difference: Difference, has_payloads: bool) -> None:
        uploads, downloads = difference.uploads[:_MAX_PAYLOADS], difference.downloads[:_MAX_PAYLOADS]
        self.actions += [*map(get_payload_name, difference.erasures), *uploads]
        for name in difference.deletions[:_MAX_PUBLICATIONS]:
            self.add_deletion(name, has_payloads)
        self.downloads += downloads
        self.payload_count += (len(uploads) + len(downloads)) * has_payloads

    def add_deletion(self, name: str, has_payload: bool) -> None:
        """The payload goes first, so that an interruption leaves none without a record."""
        self.actions += [get_payload_name(name), name] if has_payload else [name]


class LocalReplica:
    """Not thread-safe. Call `reset` before the broker's records are loaded, and whenever the key changes."""

    def __init__(self, gallery: Gallery, matcher: str, revocations: RevocationCache) -> None:
        self._gallery, self._matcher, self._revocations = gallery, matcher, revocations
        self._channels: list[Channel[Any]] = []
        self._imported_captures: list[str] = []
        self._digest, catalog = 0, gallery.catalog
        for kind, values in (
            (PERSON.kind, catalog.states),
            (SETTING.kind, catalog.settings),
            (CAPTURE_KIND, catalog.captures),
        ):
            for key, value in values.items():
                self._handle_change(kind, key, None, value)
        catalog.subscribe(self._handle_change)

    def reset(self, membership: Membership) -> None:
        """Forget the broker's records, so that everything is compared again."""
        self._gallery.load_catalog()
        self.membership, self._cipher = membership, Cipher(bytes.fromhex(membership.key))
        arguments = (self._gallery, membership, self._matcher)
        self._capture_channels = (LegacyCaptureChannel(*arguments), CaptureChannel(*arguments))
        self._audit_channel, self._member_channel = AuditChannel(*arguments), MemberChannel(*arguments)
        # In order of priority. A person precedes their name's state, which would otherwise seem a change.
        self._channels = [
            *(PersonChannel(*arguments), SettingChannel(*arguments), NameStateChannel(*arguments)),
            *(*self._capture_channels, self._audit_channel, self._member_channel),
        ]
        self._locations: dict[str, tuple[Channel[Any], str]] = {}
        self._outdated_names: set[str] = set()
        self._attempts: dict[tuple[Channel[Any], str], tuple[object, int]] = {}
        self._invalid_counts = Counter[str]()
        self._failed_subjects: set[tuple[Channel[Any], str]] = set()

    def reset_attempts(self) -> None:
        """Call this after a local failure, which must not count against the broker."""
        self._attempts = {}

    def receive_records(self, updates: Mapping[str, bytes | None]) -> None:
        """Take in each name's plaintext: empty if it cannot be decrypted, and None if it was deleted."""
        for name, plaintext in updates.items():
            self._forget_record(name)
            if plaintext:
                self._add_record(name, plaintext)
            elif plaintext is not None and 0 < (parse_epoch(name) or 0) < self.membership.epoch:
                self._outdated_names.add(name)

    def merge_records(self) -> bool:
        """Store a batch of the received states, and return whether any remain."""
        for channel in self._channels:
            if batch := list(itertools.islice(channel.unmerged_records.items(), _MAX_MERGES)):
                if records := [record for _, record in batch if channel.list_states(record)]:
                    with self._gallery.edit("site") as transaction:
                        for record in records:
                            channel.merge_record(transaction, record)
                for name, _ in batch:
                    del channel.unmerged_records[name]
                if channel.unmerged_records:
                    return True
        self._revocations.release_states()
        return False

    def plan_exchange(self) -> Exchange:
        """Return the next step. Raises `BrokerError` when all that is left has repeatedly had no effect."""
        self._gallery.load_catalog()
        self._audit_channel.poll_segments()
        batch, comparison_budget = _Batch(), _MAX_COMPARISONS
        for channel in self._channels:
            for subject in list(itertools.islice(channel.changed_subjects, comparison_budget)):
                if batch.is_full:
                    break
                comparison_budget -= 1
                self._compare_subject(channel, subject, batch)
        while self._outdated_names and not batch.is_full:
            name = self._outdated_names.pop()
            batch.add_deletion(name, has_payload=not name.startswith(MEMBERS))
        if batch.actions or any(channel.changed_subjects for channel in self._channels):
            return Exchange(self._encode_actions(batch.actions), batch.downloads, batch.changes_gallery)
        self._schedule_conflict_check()
        if failure_count := len(self._failed_subjects):
            raise BrokerError(f"the broker does not keep {failure_count} records; check its ACL and limits")
        report = self._member_channel.create_report(f"{self._digest:032x}")
        return Exchange(self._encode_actions([report])) if report else Exchange(is_synchronised=True)

    def import_payloads(self, ciphertexts: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
        """Store the downloaded payloads, keyed by their records' names, and return what to publish."""
        payloads: dict[Channel[Any], dict[str, tuple[Any, bytes]]] = {}
        for name, ciphertext in ciphertexts.items():
            channel, subject = self._locations[name]
            plaintext = b""
            with suppress(DecryptionError):
                plaintext = self._cipher.decrypt(ciphertext, get_payload_name(name))
            payloads.setdefault(channel, {})[name] = (channel.remote_records[subject][name], plaintext)
        invalid_names = [
            name for channel, items in payloads.items() for name in channel.import_payloads(items)
        ]
        for capture_channel in self._capture_channels:
            self._imported_captures += capture_channel.imported_captures
            capture_channel.imported_captures.clear()
        self._invalid_counts.update(invalid_names)
        # Deleting the record of a missing payload makes its holders upload both again.
        return [(name, b"") for name in invalid_names if self._invalid_counts[name] <= _MAX_ATTEMPTS]

    def _add_record(self, name: str, plaintext: bytes) -> None:
        try:
            channel, record = next(
                (channel, record)
                for channel in self._channels
                if (record := channel.decode_record(plaintext))
            )
        except StopIteration, ValueError:
            log.warning("site: the record %s is malformed, or from a newer release", name)
            return
        subject = channel.get_subject(record)
        self._locations[name] = (channel, subject)
        channel.remote_records.setdefault(subject, {})[name] = record
        channel.mark_changed(subject)
        if channel.has_states and (states := channel.list_states(record)):
            channel.unmerged_records[name] = record
            self._revocations.add_states(states)

    def _forget_record(self, name: str) -> None:
        self._outdated_names.discard(name)
        if location := self._locations.pop(name, None):
            channel, subject = location
            del channel.remote_records[subject][name]
            if not channel.remote_records[subject]:
                del channel.remote_records[subject]
            channel.mark_changed(subject)

    def _compare_subject(self, channel: Channel[Any], subject: str, batch: _Batch) -> None:
        """Add the subject's difference to `batch`. It stays marked until a comparison finds none."""
        remote = channel.remote_records.get(subject, {})
        difference = channel.compare_subject(subject, remote)
        signature, attempt_count = self._attempts.pop((channel, subject), ((), 0))
        attempt_count = attempt_count + 1 if difference.signature == signature else 1
        self._failed_subjects.discard((channel, subject))
        if not difference.signature or attempt_count > _MAX_ATTEMPTS:
            del channel.changed_subjects[subject]
            if difference.signature:
                self._failed_subjects.add((channel, subject))
            return
        self._attempts[channel, subject] = (difference.signature, attempt_count)
        channel.unmerged_records.update((name, remote[name]) for name in difference.merges)
        batch.add_difference(difference, channel.has_payloads)
        batch.changes_gallery |= channel is not self._audit_channel

    def _encode_actions(self, actions: Sequence[Upload | str]) -> list[tuple[str, bytes]]:
        messages: list[tuple[str, bytes]] = []
        with self._gallery.open_store() as store:
            for action in actions:
                if isinstance(action, str):
                    messages.append((action, b""))
                elif not action.load_payload:
                    messages.append((action.name, action.record))
                elif payload := action.load_payload(store):
                    # The payload goes first, so that whoever receives the record can fetch it.
                    messages += [(get_payload_name(action.name), payload), (action.name, action.record)]
        return [(name, content and self._cipher.encrypt(content, name)) for name, content in messages]

    def _schedule_conflict_check(self) -> None:
        if self._imported_captures:
            with self._gallery.edit("site") as transaction:
                schedule_conflict_check(transaction, self._imported_captures)
            self._imported_captures = []

    def _handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        # XOR makes the digest independent of order, and lets one row be replaced.
        for value in filter(None, (old_value, new_value)):
            text = f"{key} {value.person_id}" if kind == CAPTURE_KIND else repr(value)
            self._digest ^= int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest())
        for channel in self._channels:
            channel.handle_change(kind, key, old_value, new_value)
