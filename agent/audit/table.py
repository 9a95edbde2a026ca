"""The rows of `audit.db`, within one transaction."""

import hashlib
import logging
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from agent.errors import DecryptionError
from agent.messages.audit import AuditEntry
from agent.messages.names import fold_name
from agent.messages.times import to_unix_time
from agent.storage.cipher import Cipher

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MAX_SEGMENT_ENTRIES = 128
DAY_MS = 86_400_000
_INDEXED_COLUMNS = (
    "segment",
    "entry_id",
    "is_anonymised",
    "time",
    "scanner",
    "event",
    "outcome",
    "person",
    "name",
)
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS entries (value BLOB)",
    *(f"ALTER TABLE entries ADD COLUMN {column}" for column in _INDEXED_COLUMNS),
    "CREATE UNIQUE INDEX entries_by_id ON entries (entry_id)",
    "CREATE INDEX entries_by_segment ON entries (segment, entry_id, is_anonymised)",
    "CREATE INDEX entries_by_time ON entries (time, scanner, event, outcome)",
    "CREATE INDEX entries_by_person ON entries (person, outcome, time)",
    "CREATE INDEX entries_by_name ON entries (name)",
    """CREATE TABLE segments (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        last_time INTEGER NOT NULL, is_local INTEGER NOT NULL)""",
    "CREATE TABLE anonymised_people (person INTEGER PRIMARY KEY)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Segment(NamedTuple):
    """Up to `MAX_SEGMENT_ENTRIES` entries of one scanner and day: the unit of replication and expiry."""

    segment_id: str
    last_time_ms: int
    """The retention period counts from this Unix time."""
    digest: str


def to_unix_ms(iso_time: str) -> int:
    return round(1000 * to_unix_time(iso_time))


def compute_segment_digest(entries: Iterable[tuple[str, bool]]) -> str:
    """Return a digest of each entry's id and whether it is anonymised."""
    text = " ".join(f"{entry_id}{int(is_anonymised)}" for entry_id, is_anonymised in sorted(entries))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class AuditTable:
    """Each entry is encrypted whole. The columns for filtering hold its time, and keyed hashes."""

    def __init__(self, connection: sqlite3.Connection, cipher: Cipher) -> None:
        self.connection, self._cipher = connection, cipher
        self._hashes: dict[str, int] = {}

    def hash_value(self, text: str | None) -> int | None:
        if text and text not in self._hashes:
            self._hashes[text] = int(self._cipher.compute_hmac(f"audit/{text}")[:15], 16)
        return self._hashes[text] if text else None

    def decrypt_entry(self, ciphertext: bytes) -> AuditEntry | None:
        """Return None if the row is corrupt."""
        try:
            return AuditEntry.model_validate_json(self._cipher.decrypt(ciphertext, "audit"))
        except DecryptionError, ValidationError:
            return None

    def decrypt_rows(self, rows: Iterable[tuple[int, bytes]]) -> Iterator[AuditEntry]:
        """Yield the entry of each `(rowid, value)`. A corrupt row is logged and skipped."""
        for row_id, ciphertext in rows:
            if entry := self.decrypt_entry(ciphertext):
                yield entry
            else:
                log.warning("audit row %d is corrupt, and is skipped; run `crossvein check`", row_id)

    def append_entry(self, entry: AuditEntry) -> None:
        """Add a local entry, unless its `entry_id` is present."""
        if self.connection.execute("SELECT 1 FROM entries WHERE entry_id = ?", (entry.entry_id,)).fetchone():
            return
        time_ms = to_unix_ms(entry.time)
        segment_id = self._select_open_segment(time_ms)
        self.put_entry(entry, segment_id)
        self.touch_segment(segment_id, time_ms, is_local=True)

    def put_entry(self, entry: AuditEntry, segment_id: str, row_id: int | None = None) -> None:
        """Insert or replace `entry`, anonymised if its person is."""
        if entry.person_id and self._is_anonymised(entry.person_id):
            entry = entry.anonymise()
        name = fold_name(entry.person) if entry.person and not entry.is_anonymised else None
        outcome = entry.outcome if entry.is_decision else None
        self.connection.execute(
            f"REPLACE INTO entries (rowid, value, {', '.join(_INDEXED_COLUMNS)}) VALUES"
            " (coalesce(?1, (SELECT rowid FROM entries WHERE entry_id = ?4)), "
            " ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            (
                row_id,
                self._cipher.encrypt(entry.model_dump_json(exclude_none=True).encode(), "audit"),
                segment_id,
                entry.entry_id,
                entry.is_anonymised,
                to_unix_ms(entry.time),
                *map(self.hash_value, (entry.scanner, entry.event, outcome, entry.person_id, name)),
            ),
        )

    def anonymise_person(self, person_id: str) -> None:
        """Anonymise the present and future entries of `person_id`."""
        person = self.hash_value(person_id)
        self.connection.execute("INSERT OR IGNORE INTO anonymised_people VALUES (?)", (person,))
        query = "SELECT rowid, value, segment FROM entries WHERE person = ? AND NOT is_anonymised"
        for row_id, ciphertext, segment_id in self.connection.execute(query, (person,)).fetchall():
            if entry := self.decrypt_entry(ciphertext):
                self.put_entry(entry, segment_id, row_id)
            else:
                self.connection.execute("DELETE FROM entries WHERE rowid = ?", (row_id,))
            self.touch_segment(segment_id)

    def touch_segment(self, segment_id: str, time_ms: int = 0, is_local: bool = False) -> None:
        """Give the segment the highest sequence number, and extend it to `time_ms`."""
        query = "SELECT last_time, is_local FROM segments WHERE id = ?"
        last_time_ms, was_local = self.connection.execute(query, (segment_id,)).fetchone() or (0, is_local)
        self.connection.execute(
            "REPLACE INTO segments (id, last_time, is_local) VALUES (?, ?, ?)",
            (segment_id, max(last_time_ms, time_ms), was_local),
        )

    def get_segment(self, segment_id: str) -> Segment | None:
        row = self.connection.execute("SELECT last_time FROM segments WHERE id = ?", (segment_id,)).fetchone()
        query = "SELECT entry_id, is_anonymised FROM entries WHERE segment = ?"
        entries = self.connection.execute(query, (segment_id,)).fetchall()
        return Segment(segment_id, row[0], compute_segment_digest(entries)) if row and entries else None

    def read_segment(self, segment_id: str) -> list[AuditEntry]:
        query = "SELECT rowid, value FROM entries WHERE segment = ? ORDER BY rowid"
        return list(self.decrypt_rows(self.connection.execute(query, (segment_id,))))

    def migrate_schema(self, scanner_id: str | None, person_ids: Mapping[str, str]) -> None:
        """Create the schema, and index the rows of release 0.1. `person_ids` is keyed by name."""
        for statement in _SCHEMA:
            self.connection.execute(statement)
        person_ids, segment_id, now_ms = dict(person_ids), "", round(1000 * time.time())
        rows = self.connection.execute("SELECT rowid, value FROM entries ORDER BY rowid DESC").fetchall()
        for index, (row_id, ciphertext) in enumerate(rows):
            if index % MAX_SEGMENT_ENTRIES == 0:
                segment_id = secrets.token_hex(12)
                # These rows were written without a retention period, so theirs starts now.
                self.touch_segment(segment_id, now_ms)
            if entry := self.decrypt_entry(ciphertext):
                # Earlier rows with this name belong to somebody who has been removed.
                if entry.event == "remove":
                    person_ids.pop(entry.person or "", None)
                fields = {"scanner": scanner_id, "person_id": person_ids.get(entry.person or "")}
                self.put_entry(entry.model_copy(update=fields), segment_id, row_id)

    def _is_anonymised(self, person_id: str) -> bool:
        query = "SELECT 1 FROM anonymised_people WHERE person = ?"
        return bool(self.connection.execute(query, (self.hash_value(person_id),)).fetchone())

    def _select_open_segment(self, time_ms: int) -> str:
        query = """SELECT id, last_time, (SELECT count(*) FROM entries WHERE segment = segments.id)
            FROM segments WHERE is_local ORDER BY sequence DESC LIMIT 1"""
        segment_id, last_time_ms, entry_count = self.connection.execute(query).fetchone() or ("", -1, 0)
        is_open = entry_count < MAX_SEGMENT_ENTRIES and last_time_ms // DAY_MS == time_ms // DAY_MS
        return segment_id if is_open else secrets.token_hex(12)
