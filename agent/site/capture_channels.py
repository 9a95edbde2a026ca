"""Replicates captures. A small record announces each one, and its payload is fetched only when missing."""

import hashlib
import logging
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from agent.errors import DecryptionError
from agent.gallery.capture import CaptureMetadata, SerializedCapture, pack_capture, unpack_capture
from agent.gallery.gallery import Gallery
from agent.gallery.legacy import (
    LEGACY_HEADER_ADAPTER,
    LegacyLabel,
    compute_pseudonym,
    create_name_register,
    derive_person_id,
)
from agent.gallery.legacy_link import LegacyLink
from agent.gallery.membership import Membership
from agent.gallery.merge import is_alias_capture, resolve_shared_capture
from agent.gallery.people import list_fingers
from agent.gallery.person_state import PersonState
from agent.gallery.store import CAPTURE_KIND, PERSON, GalleryStore
from agent.gallery.transaction import Transaction
from agent.site.channel import Channel, Difference, State, Upload
from agent.site.legacy_records import LegacyRecord, decode_legacy_record
from agent.site.name_state_channel import list_legacy_states
from agent.site.topics import format_record_name
from agent.storage.cipher import Cipher

log = logging.getLogger(__name__)

_MAX_EARLIER_EPOCHS = 8


@dataclass(frozen=True, slots=True)
class CaptureNotice:
    person_id: str
    capture: str

    def format_name(self, epoch: int) -> str:
        """Both ids are random, so the hash needs no key, and the name of an earlier epoch can be derived."""
        return format_record_name(
            epoch, hashlib.sha256(f"{self.person_id} {self.capture}".encode()).hexdigest()[:32]
        )


def list_capture_names(
    membership: Membership, cipher: Cipher, state: PersonState, capture_id: str
) -> list[str]:
    """Return each name under which the capture may have been uploaded."""
    epochs = range(max(membership.epoch - _MAX_EARLIER_EPOCHS, 1), membership.epoch + 1)
    names = [CaptureNotice(state.person_id, capture_id).format_name(epoch) for epoch in epochs]
    if state.legacy and state.legacy.site == membership.site:
        names.append(
            LegacyRecord.create_notice(state.legacy, capture_id).format_name(membership.epoch, cipher)
        )
    return names


class BaseCaptureChannel[Notice: (CaptureNotice, LegacyRecord)](Channel[Notice]):
    """The subject is a person's id."""

    has_payloads = True

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        super().__init__(gallery, membership, matcher)
        self.imported_captures: list[str] = []
        self._unreadable_captures: set[str] = set()

    @abstractmethod
    def create_upload(self, state: PersonState, capture_id: str) -> Upload | None:
        """Return None if the other channel carries this capture."""

    @abstractmethod
    def parse_payload(self, payload: bytes) -> SerializedCapture:
        """Raises `ValueError` if `payload` is malformed."""

    def list_subjects(self) -> Iterable[str]:
        return self.catalog.people

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        if kind == PERSON.kind:
            self.mark_changed(key)
        elif kind == CAPTURE_KIND:
            self._unreadable_captures.discard(key)
            for metadata in filter(None, (old_value, new_value)):
                self.mark_changed(metadata.person_id)

    def compare_subject(self, subject: str, remote: Mapping[str, Notice]) -> Difference:
        difference, remote_ids = (
            Difference(),
            {notice.capture: name for name, notice in remote.items() if notice.capture},
        )
        for capture_id in remote_ids:
            if is_alias_capture(self.catalog, capture_id, subject):
                with self.gallery.edit("site") as transaction:
                    resolve_shared_capture(transaction, capture_id, subject)
        if (state := self.catalog.states.get(subject)) is None:
            return difference
        for capture_id, name in remote_ids.items():
            if state.removal or capture_id in state.removed_captures:
                self.revoke_capture(difference, name, state)
            elif capture_id not in self.catalog.captures:
                difference.downloads.append(name)
        for capture_id in self.catalog.captures_by_person[subject]:
            is_due = capture_id not in remote_ids and capture_id not in self._unreadable_captures
            if is_due and (upload := self.create_upload(state, capture_id)):
                difference.uploads.append(upload)
        return difference

    def revoke_capture(self, difference: Difference, name: str, state: PersonState) -> None:
        difference.deletions.append(name)

    def import_payloads(self, payloads: Mapping[str, tuple[Notice, bytes]]) -> list[str]:
        captures, invalid_names = [], []
        for name, (notice, payload) in payloads.items():
            try:
                capture = self.parse_payload(payload)
            except ValueError:
                capture = None
            if capture and (capture.capture_id, capture.metadata.person_id) == (
                notice.capture,
                self.get_subject(notice),
            ):
                captures.append(capture)
            else:
                invalid_names.append(name)
        if captures:
            with self.gallery.edit("site") as transaction:
                added_ids = [
                    capture.capture_id for capture in captures if self.add_capture(transaction, capture)
                ]
            self.imported_captures += added_ids
        return invalid_names

    def add_capture(self, transaction: Transaction, capture: SerializedCapture) -> bool:
        return transaction.add_capture(capture)

    def read_capture(self, store: GalleryStore, capture_id: str) -> SerializedCapture | None:
        try:
            return store.read_capture(capture_id, self.matcher)
        except DecryptionError as error:
            log.warning("a capture cannot be shared: %s", error)
            self._unreadable_captures.add(capture_id)
            return None

    def get_legacy_link(self, state: PersonState, metadata: CaptureMetadata) -> LegacyLink | None:
        """Return the person's link if release 0.1 enrolled this capture in this site."""
        link, name = state.legacy, metadata.legacy_name
        is_legacy = (
            link and name and (link.site, link.pseudonym) == (self.membership.site, compute_pseudonym(name))
        )
        return link if is_legacy else None


class CaptureChannel(BaseCaptureChannel[CaptureNotice]):
    kind, adapter = b"capture", TypeAdapter(CaptureNotice)

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        super().__init__(gallery, membership, matcher)
        self._deleted_captures: dict[str, list[str]] = {}

    def get_subject(self, record: CaptureNotice) -> str:
        return record.person_id

    def handle_change(self, kind: str, key: str, old_value: Any, new_value: Any) -> None:
        super().handle_change(kind, key, old_value, new_value)
        if kind == CAPTURE_KIND and new_value is None:
            self._deleted_captures.setdefault(old_value.person_id, []).append(key)

    def compare_subject(self, subject: str, remote: Mapping[str, CaptureNotice]) -> Difference:
        difference, state = super().compare_subject(subject, remote), self.catalog.states.get(subject)
        # This scanner may have uploaded a payload after the remover erased it, and been interrupted.
        for capture_id in self._deleted_captures.pop(subject, ()):
            if state and capture_id in state.removed_captures:
                difference.erasures += list_capture_names(self.membership, self.cipher, state, capture_id)
        return difference

    def create_upload(self, state: PersonState, capture_id: str) -> Upload | None:
        def load_payload(store: GalleryStore) -> bytes | None:
            capture = self.read_capture(store, capture_id)
            return capture.to_bytes() if capture else None

        if self.get_legacy_link(state, self.catalog.captures[capture_id]):
            return None
        notice = CaptureNotice(state.person_id, capture_id)
        return Upload(notice.format_name(self.membership.epoch), self.encode_record(notice), load_payload)

    def parse_payload(self, payload: bytes) -> SerializedCapture:
        return SerializedCapture.from_bytes(payload)


class LegacyCaptureChannel(BaseCaptureChannel[LegacyRecord]):
    """Captures that release 0.1 enrolled stay in its format, so the broker holds each only once."""

    has_states = True

    def __init__(self, gallery: Gallery, membership: Membership, matcher: str) -> None:
        super().__init__(gallery, membership, matcher)
        self._erased_names: set[str] = set()

    def decode_record(self, plaintext: bytes) -> LegacyRecord | None:
        if notice := decode_legacy_record(plaintext, is_notice=True):
            self._erased_names.discard(notice.format_name(self.membership.epoch, self.cipher))
        return notice

    def list_subjects(self) -> Iterable[str]:
        return [person_id for person_id, state in self.catalog.people.items() if state.legacy]

    def get_subject(self, record: LegacyRecord) -> str:
        return derive_person_id(self.membership.site, record.who, record.standing.generation)

    def list_states(self, record: LegacyRecord) -> Sequence[State]:
        return list_legacy_states(self, record)

    def revoke_capture(self, difference: Difference, name: str, state: PersonState) -> None:
        if state.removal:
            difference.deletions.append(name)
        # Release 0.1 cannot remove one finger, and would upload it again whenever its notice is deleted.
        elif name not in self._erased_names:
            self._erased_names.add(name)
            difference.erasures.append(name)

    def create_upload(self, state: PersonState, capture_id: str) -> Upload | None:
        if not (link := self.get_legacy_link(state, self.catalog.captures[capture_id])):
            return None
        notice = LegacyRecord.create_notice(link, capture_id)
        name = notice.format_name(self.membership.epoch, self.cipher)
        return Upload(name, notice.to_bytes(), partial(self._load_payload, capture_id, link.generation))

    def parse_payload(self, payload: bytes) -> SerializedCapture:
        capture_id, label, png, template = unpack_capture(LEGACY_HEADER_ADAPTER, payload)
        person_id = derive_person_id(self.membership.site, label.pseudonym, label.generation)
        return SerializedCapture(capture_id, label.to_metadata(person_id), png, template)

    def add_capture(self, transaction: Transaction, capture: SerializedCapture) -> bool:
        metadata = capture.metadata
        is_new_finger = metadata.finger not in list_fingers(self.catalog, metadata.person_id)
        if is_added := transaction.add_capture(capture):
            names = create_name_register(metadata.legacy_name or "")
            person = transaction.merge_person(replace(self.catalog.states[metadata.person_id], names=names))
            if is_new_finger:
                transaction.record_event("enroll", person, metadata.finger)
        return is_added

    def _load_payload(self, capture_id: str, generation: int, store: GalleryStore) -> bytes | None:
        if not (capture := self.read_capture(store, capture_id)):
            return None
        metadata = capture.metadata
        label = LegacyLabel(
            metadata.legacy_name or "", metadata.finger, metadata.enrolled_at, metadata.scanner, generation
        )
        return pack_capture(LEGACY_HEADER_ADAPTER, capture, label)
