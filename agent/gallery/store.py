"""The rows of `gallery.db`, within one transaction. docs/gallery.md describes the format."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from agent.errors import DecryptionError
from agent.gallery.capture import METADATA_ADAPTER, CachedTemplate, CaptureMetadata, SerializedCapture
from agent.gallery.membership import MemberReport, Membership, StoredIdentity
from agent.gallery.person_state import PersonState
from agent.gallery.site_settings import SiteSetting
from agent.messages.audit import AuditEntry
from agent.storage.cipher import OVERHEAD_BYTES, Cipher

CAPTURE_KIND = "capture"
# A reader that falls further behind reloads everything.
_MAX_CHANGES = 100_000
_IS_VISIBLE = "id NOT IN (SELECT id FROM staged_captures)"
UNUSABLE_CONDITION = f"length(template) = {OVERHEAD_BYTES}"


class ChangePosition(NamedTuple):
    sequence: int
    token: int
    """Random, so that a position from a rolled-back transaction or a replaced file is not found."""


@dataclass(frozen=True, eq=False)
class FactKind[T]:
    """A kind of row in the table `facts`. Its plaintext is JSON: the fact's name and its value."""

    kind: str
    value_type: Any

    @cached_property
    def adapter(self) -> TypeAdapter[tuple[str, T]]:
        return TypeAdapter(tuple[str, self.value_type])  # type: ignore[name-defined]


PERSON = FactKind[PersonState]("person", PersonState)
SETTING = FactKind[SiteSetting]("setting", SiteSetting)
MEMBER = FactKind[MemberReport]("member", MemberReport)
AWAITED = FactKind[frozenset[str]]("awaited", frozenset[str])
"""By site: restored captures that admit nobody until this gallery has received that site's removals."""
AUDIT_OUTBOX = FactKind[tuple[list[AuditEntry], list[str]]]("outbox", tuple[list[AuditEntry], list[str]])
"""A committed transaction's audit entries and the people to anonymise, until `audit.db` has them."""
_SITE = FactKind[Membership | None]("site", Membership | None)
_SCANNER = FactKind[StoredIdentity]("scanner", StoredIdentity)
_EXCLUSION = FactKind[int]("exclusion", int)
_FORMER_SITE = FactKind[str]("former_site", str)
FACT_KINDS: tuple[FactKind[Any], ...] = (
    *(PERSON, SETTING, MEMBER, AWAITED, AUDIT_OUTBOX),
    *(_SITE, _SCANNER, _EXCLUSION, _FORMER_SITE),
)


class GalleryStore:
    """Reading a corrupt value raises `DecryptionError`, which names its row."""

    def __init__(self, connection: sqlite3.Connection, cipher: Cipher) -> None:
        self.connection, self.cipher = connection, cipher

    def get_position(self) -> ChangePosition:
        query = "SELECT sequence, token FROM changes ORDER BY sequence DESC LIMIT 1"
        return ChangePosition(*self.connection.execute(query).fetchone() or (0, 0))

    def list_changes(self, position: ChangePosition) -> list[tuple[str, str]] | None:
        """Return the kind and row id of each change after `position`, or None if that is not in the log."""
        query = "SELECT token, kind, id FROM changes WHERE sequence >= ? ORDER BY sequence"
        rows = self.connection.execute(query, (position.sequence,)).fetchall()
        if not rows or rows[0][0] != position.token:
            return None
        return list(dict.fromkeys((kind, row_id) for _, kind, row_id in rows[1:]))

    def reset_changes(self) -> None:
        """Make every reader reload everything."""
        self.connection.execute("DELETE FROM changes")
        self._log_change("", "")

    def get_membership(self) -> Membership | None:
        return self.get_fact(_SITE, "membership")

    def put_membership(self, membership: Membership | None) -> None:
        self.put_fact(_SITE, "membership", membership)

    def get_identity(self) -> StoredIdentity | None:
        return self.get_fact(_SCANNER, "identity")

    def put_identity(self, identity: StoredIdentity) -> None:
        self.put_fact(_SCANNER, "identity", identity)

    def get_scanner_name(self) -> str | None:
        """Return the scanner's name in its site, or else its generated id."""
        if membership := self.get_membership():
            return membership.name
        return identity.id if (identity := self.get_identity()) else None

    def is_excluded(self, membership: Membership) -> bool:
        return (self.get_fact(_EXCLUSION, membership.site) or 0) >= membership.epoch

    def put_exclusion(self, membership: Membership) -> None:
        """Record that `membership`, and every invitation of the same or an earlier epoch, is revoked."""
        self.put_fact(_EXCLUSION, membership.site, membership.epoch)

    def get_former_site(self) -> str | None:
        return self.get_fact(_FORMER_SITE, "")

    def put_former_site(self, site: str) -> None:
        self.put_fact(_FORMER_SITE, "", site)

    def get_fact[T](self, kind: FactKind[T], name: str) -> T | None:
        fact = self.read_fact_row(kind, self.cipher.compute_hmac(name))
        return fact[1] if fact else None

    def read_fact_row[T](self, kind: FactKind[T], row_id: str) -> tuple[str, T] | None:
        query = "SELECT fact FROM facts WHERE kind = ? AND id = ?"
        row = self.connection.execute(query, (kind.kind, row_id)).fetchone()
        return self.decrypt_json(kind.adapter, row[0], f"{kind.kind}/{row_id}") if row else None

    def read_facts[T](self, kind: FactKind[T]) -> tuple[dict[str, T], list[str]]:
        """Return the values by name, and the ids of the corrupt rows."""
        facts, corrupt_ids = {}, []
        query = "SELECT id, fact FROM facts WHERE kind = ?"
        for row_id, ciphertext in self.connection.execute(query, (kind.kind,)):
            try:
                name, value = self.decrypt_json(kind.adapter, ciphertext, f"{kind.kind}/{row_id}")
                facts[name] = value
            except DecryptionError:
                corrupt_ids.append(row_id)
        return facts, corrupt_ids

    def put_fact[T](self, kind: FactKind[T], name: str, value: T) -> None:
        row_id = self.cipher.compute_hmac(name)
        plaintext = kind.adapter.dump_json((name, value), exclude_defaults=kind in (PERSON, SETTING))
        ciphertext = self.cipher.encrypt(plaintext, f"{kind.kind}/{row_id}")
        self.connection.execute("REPLACE INTO facts VALUES (?, ?, ?)", (kind.kind, row_id, ciphertext))
        if kind is not AUDIT_OUTBOX:
            self._log_change(kind.kind, row_id)

    def delete_fact(self, kind: FactKind[Any], name: str) -> None:
        self.delete_fact_row(kind, self.cipher.compute_hmac(name))

    def delete_fact_row(self, kind: FactKind[Any], row_id: str) -> None:
        deletion = self.connection.execute("DELETE FROM facts WHERE kind = ? AND id = ?", (kind.kind, row_id))
        if deletion.rowcount and kind is not AUDIT_OUTBOX:
            self._log_change(kind.kind, row_id)

    def list_capture_ids(self) -> list[str]:
        query = f"SELECT id FROM captures WHERE {_IS_VISIBLE} ORDER BY rowid"
        return [capture_id for (capture_id,) in self.connection.execute(query)]

    def get_metadata(self, capture_id: str) -> CaptureMetadata | None:
        ciphertext = self._read_capture_column("label", capture_id)
        if ciphertext is None:
            return None
        return self.decrypt_json(METADATA_ADAPTER, ciphertext, f"label/{capture_id}")

    def get_png(self, capture_id: str) -> bytes | None:
        ciphertext = self._read_capture_column("image", capture_id)
        return None if ciphertext is None else self.cipher.decrypt(ciphertext, f"image/{capture_id}")

    def read_capture(self, capture_id: str, matcher: str = "") -> SerializedCapture | None:
        """Return the capture, with its template of `matcher` if one is cached. None if it is absent."""
        metadata, png = self.get_metadata(capture_id), self.get_png(capture_id)
        if metadata is None or png is None:
            return None
        return SerializedCapture(capture_id, metadata, png, self.get_template(capture_id, matcher))

    def add_capture(self, capture: SerializedCapture, is_staged: bool = False) -> None:
        """Insert or replace `capture`. A staged one is invisible until `unstage_capture`."""
        capture_id = capture.capture_id
        self.connection.execute("DELETE FROM captures WHERE id = ?", (capture_id,))
        image = self.cipher.encrypt(capture.png, f"image/{capture_id}")
        row = (capture_id, self._encrypt_metadata(capture_id, capture.metadata), image)
        self.connection.execute("INSERT INTO captures VALUES (?, ?, ?)", row)
        if capture.template:
            self.put_template(capture_id, capture.template)
        if is_staged:
            self.connection.execute("INSERT INTO staged_captures VALUES (?)", (capture_id,))
        else:
            self._log_change(CAPTURE_KIND, capture_id)

    def replace_metadata(self, capture_id: str, metadata: CaptureMetadata) -> None:
        label = self._encrypt_metadata(capture_id, metadata)
        self.connection.execute("UPDATE captures SET label = ? WHERE id = ?", (label, capture_id))
        self._log_change(CAPTURE_KIND, capture_id)

    def delete_capture(self, capture_id: str) -> None:
        self.connection.execute("DELETE FROM captures WHERE id = ?", (capture_id,))
        self._log_change(CAPTURE_KIND, capture_id)

    def has_capture(self, capture_id: str) -> bool:
        return self._read_capture_column("id", capture_id) is not None

    def unstage_capture(self, capture_id: str) -> bool:
        """Make a staged capture visible. Return False if it is not staged."""
        if is_staged := self.connection.execute(
            "DELETE FROM staged_captures WHERE id = ?", (capture_id,)
        ).rowcount:
            self._log_change(CAPTURE_KIND, capture_id)
        return bool(is_staged)

    def list_staged_captures(self, limit: int) -> list[str]:
        return [row[0] for row in self.connection.execute("SELECT id FROM staged_captures LIMIT ?", (limit,))]

    def get_template(self, capture_id: str, matcher: str) -> CachedTemplate | None:
        """Return the cached template of any version. A corrupt one counts as absent, and so is rebuilt."""
        try:
            return self.read_template(capture_id, matcher)
        except DecryptionError:
            return None

    def read_template(self, capture_id: str, matcher: str) -> CachedTemplate | None:
        query = "SELECT version, template FROM templates WHERE capture = ? AND matcher = ?"
        if not (row := self.connection.execute(query, (capture_id, matcher)).fetchone()):
            return None
        data = self.cipher.decrypt(row[1], f"template/{capture_id}/{matcher}/{row[0]}")
        return CachedTemplate(matcher, row[0], data)

    def put_template(self, capture_id: str, template: CachedTemplate) -> None:
        """Cache `template`, unless its capture has been deleted."""
        matcher, version, data = template
        ciphertext = self.cipher.encrypt(data, f"template/{capture_id}/{matcher}/{version}")
        self.connection.execute(
            "REPLACE INTO templates SELECT id, ?, ?, ? FROM captures WHERE id = ?",
            (matcher, version, ciphertext, capture_id),
        )

    def list_templates(self) -> list[tuple[str, str]]:
        """Return the capture id and matcher of each cached template."""
        return self.connection.execute("SELECT capture, matcher FROM templates").fetchall()

    def delete_template(self, capture_id: str, matcher: str) -> None:
        self.connection.execute(
            "DELETE FROM templates WHERE capture = ? AND matcher = ?", (capture_id, matcher)
        )

    def list_unusable_captures(self, matcher: str) -> set[str]:
        query = f"SELECT capture FROM templates WHERE matcher = ? AND {UNUSABLE_CONDITION}"
        return {capture_id for (capture_id,) in self.connection.execute(query, (matcher,))}

    def list_unchecked_captures(self, limit: int) -> list[str]:
        """Return captures that have yet to be searched for under other people."""
        return [
            row[0] for row in self.connection.execute("SELECT id FROM unchecked_captures LIMIT ?", (limit,))
        ]

    def mark_unchecked(self, capture_ids: Iterable[str]) -> None:
        statement = "INSERT OR IGNORE INTO unchecked_captures SELECT id FROM captures WHERE id = ?"
        self.connection.executemany(statement, zip(capture_ids))

    def mark_checked(self, capture_ids: Iterable[str]) -> None:
        self.connection.executemany("DELETE FROM unchecked_captures WHERE id = ?", zip(capture_ids))

    def decrypt_json[T](self, adapter: TypeAdapter[T], ciphertext: bytes, associated_data: str) -> T:
        try:
            return adapter.validate_json(self.cipher.decrypt(ciphertext, associated_data))
        except ValidationError:
            raise DecryptionError(f"{associated_data} is malformed; run `crossvein check`") from None

    def _encrypt_metadata(self, capture_id: str, metadata: CaptureMetadata) -> bytes:
        plaintext = METADATA_ADAPTER.dump_json(metadata, exclude_defaults=True)
        return self.cipher.encrypt(plaintext, f"label/{capture_id}")

    def _read_capture_column(self, column: str, capture_id: str) -> bytes | None:
        query = f"SELECT {column} FROM captures WHERE id = ? AND {_IS_VISIBLE}"
        row = self.connection.execute(query, (capture_id,)).fetchone()
        return row[0] if row else None

    def _log_change(self, kind: str, row_id: str) -> None:
        statement = "INSERT INTO changes (token, kind, id) VALUES (random(), ?, ?)"
        sequence = self.connection.execute(statement, (kind, row_id)).lastrowid or 0
        if sequence % 1000 == 0:
            self.connection.execute("DELETE FROM changes WHERE sequence < ?", (sequence - _MAX_CHANGES,))
