"""Opens, creates and migrates one data directory's gallery."""

import logging
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agent.audit import log as audit_log
from agent.audit.log import AuditLog
from agent.audit.table import DAY_MS
from agent.config import Config
from agent.errors import DecryptionError, StorageError
from agent.gallery import schema
from agent.gallery.capture import CaptureMetadata, decode_png
from agent.gallery.catalog import Catalog
from agent.gallery.clock import ClockMonitor
from agent.gallery.key import create_key, get_key_path, load_cipher
from agent.gallery.membership import Membership, StoredIdentity
from agent.gallery.site_settings import get_retention_days
from agent.gallery.store import AUDIT_OUTBOX, SETTING, GalleryStore
from agent.gallery.transaction import Transaction
from agent.storage.atomic_file import create_if_missing
from agent.storage.database import erase_journal, get_format_version, open_transaction

if TYPE_CHECKING:
    from crossvein.arrays import Array

log = logging.getLogger(__name__)

FILE_NAME = "gallery.db"


class Gallery:
    """Only `create` makes files. Every method raises `StorageError`.

    `catalog`, and the methods that refresh it, belong to one thread. The other methods are thread-safe.
    """

    def __init__(
        self, directory: Path, scanner_id: str | None = None, trust_clock: bool | None = None
    ) -> None:
        self.directory, self.path = directory, directory / FILE_NAME
        self.catalog, self.clock = Catalog(), ClockMonitor(trust_clock)
        self.scanner_id = scanner_id

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(config.data, config.id, config.access.trust_clock)

    def exists(self) -> bool:
        """Return False if the directory has never had a gallery. Raises `StorageError` if it has lost one."""
        try:
            return bool(self.path.stat())
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StorageError(f"{self.path}: {error.strerror}") from None
        if (self.directory / audit_log.FILE_NAME).exists() and get_key_path(self.directory).exists():
            # Another process may have created all three files meanwhile.
            if self.path.exists():
                return True
            raise StorageError(
                f"{self.path} is missing. Put it back, or run `crossvein restore` or `crossvein site join`;"
                f" to start with nobody enrolled, delete {audit_log.FILE_NAME} too"
            )
        return False

    def create(self, replaces_lost: bool = False) -> Self:
        """Create the gallery, its key and its audit log, unless it exists."""
        if not (self.path.exists() if replaces_lost else self.exists()):
            create_key(self.directory)
            create_if_missing(self.path, schema.create_empty_database(load_cipher(self.directory)))
            create_if_missing(self.directory / audit_log.FILE_NAME, b"")
        return self

    @contextmanager
    def open_store(self, write: bool = False) -> Iterator[GalleryStore]:
        """Yield the rows within one transaction, after migrating an earlier format."""
        if not self.exists():
            raise StorageError(f"{self.directory} has no gallery; check --data")
        with open_transaction(self.path, write) as connection:
            store = self._unlock_store(connection)
            if get_format_version(connection) == schema.FORMAT_VERSION:
                yield store
                return
        with open_transaction(self.path, write=True) as connection:
            # Another process may have migrated it meanwhile.
            if get_format_version(connection) < schema.FORMAT_VERSION:
                schema.migrate_database(self._unlock_store(connection), self.directory, self.scanner_id)
        erase_journal(self.path)
        with self.open_store(write) as store:
            yield store

    def load_catalog(self) -> Catalog:
        """Return `catalog`, up to date."""
        with self.open_store() as store:
            self.catalog.refresh(store)
        return self.catalog

    def load_membership(self) -> Membership | None:
        if not self.exists():
            return None
        with self.open_store() as store:
            return store.get_membership()

    def load_identity(self) -> StoredIdentity:
        """Return the scanner's generated id and signing key, which the first call creates."""
        with self.open_store() as store:
            if identity := store.get_identity():
                return identity
        with self.open_store(write=True) as store:
            return _ensure_identity(store)

    def list_own_names(self) -> list[str]:
        """Return this scanner's configured id, if it has one, and its default id."""
        with self.open_store() as store:
            return list(filter(None, (self.scanner_id, store.get_scanner_name())))

    def load_capture(self, capture_id: str) -> tuple[Array, CaptureMetadata] | None:
        """Return None if the capture has been removed."""
        with self.open_store() as store:
            capture = store.read_capture(capture_id)
        return (decode_png(capture.png), capture.metadata) if capture else None

    @contextmanager
    def edit(self, actor: str) -> Iterator[Transaction]:
        """Yield a write transaction, whose audit entries name `actor`."""
        # Loading a large catalog must not hold the write lock.
        self.load_catalog()
        with self.open_store(write=True) as store:
            self.catalog.refresh(store)
            membership = self.catalog.membership
            scanner_id = self.scanner_id or (membership.name if membership else _ensure_identity(store).id)
            yield (transaction := Transaction(store, self.catalog, actor, scanner_id))
            if is_audited := bool(transaction.audit_entries or transaction.anonymised_ids):
                outbox_item = (transaction.audit_entries, transaction.anonymised_ids)
                store.put_fact(AUDIT_OUTBOX, f"{time.time_ns():020}{secrets.token_hex(4)}", outbox_item)
            self.catalog.refresh(store)
        if transaction.erased_captures:
            erase_journal(self.path)
        if is_audited:
            try:
                self.open_audit_log()
            except StorageError as error:
                log.warning("the change is stored, but not yet in the audit log: %s", error)

    def open_audit_log(self) -> AuditLog:
        """Return the audit log, after moving the entries of committed changes into it."""
        with self.open_store() as store:
            audit, (outbox, _) = AuditLog(self.directory, store.cipher), store.read_facts(AUDIT_OUTBOX)
        if outbox:
            items = [outbox[name] for name in sorted(outbox)]
            audit.append_entries(
                [entry for entries, _ in items for entry in entries],
                [person_id for _, person_ids in items for person_id in person_ids],
            )
            # The entries are idempotent, so it is harmless if they stay in the outbox.
            with suppress(StorageError), self.open_store(write=True) as store:
                for name in outbox:
                    store.delete_fact(AUDIT_OUTBOX, name)
            erase_journal(self.path)
        return audit

    def expire_audit_entries(self) -> int:
        """Apply the retention period, and return the Unix time in ms before which no entries are kept."""
        with self.open_store() as store:
            settings, corrupt_ids = store.read_facts(SETTING)
        is_certain = self.clock.is_trusted() and not corrupt_ids
        min_time_ms = round(1000 * time.time()) - DAY_MS * get_retention_days(settings)
        return self.open_audit_log().expire_entries(min_time_ms if is_certain else 0)

    def _unlock_store(self, connection: sqlite3.Connection) -> GalleryStore:
        if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise StorageError(f"{self.path}: not a crossvein gallery")
        if (version := get_format_version(connection)) > schema.FORMAT_VERSION:
            raise StorageError(
                f"{self.path}: format {version} comes from a newer crossvein; upgrade to open it"
            )
        cipher = load_cipher(self.directory)
        (key_check,) = connection.execute("SELECT key_check FROM gallery").fetchone() or (b"",)
        try:
            cipher.decrypt(key_check, "key_check")
        except DecryptionError:
            key_path = get_key_path(self.directory)
            raise DecryptionError(f"{self.path} is corrupt, or {key_path} is not its key") from None
        return GalleryStore(connection, cipher)


def _ensure_identity(store: GalleryStore) -> StoredIdentity:
    if not (identity := store.get_identity()):
        from agent.storage.signing_key import generate_private_key

        store.put_identity(identity := StoredIdentity(secrets.token_hex(4), generate_private_key()))
    return identity
