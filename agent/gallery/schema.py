"""Creates `gallery.db`, and migrates its earlier formats."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from agent.audit.log import AuditLog
from agent.errors import DecryptionError, StorageError
from agent.gallery.legacy import LABEL_ADAPTER, LegacyNameState, convert_gallery
from agent.gallery.site_settings import create_legacy_marker
from agent.gallery.store import AWAITED, PERSON, SETTING, UNUSABLE_CONDITION, FactKind, GalleryStore
from agent.storage.cipher import Cipher
from agent.storage.database import get_format_version

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"XVEN")
_CAPTURE_KEY = "id TEXT PRIMARY KEY REFERENCES captures ON DELETE CASCADE"
# The statements that produce each format from the previous one.
_STATEMENTS = {
    1: (
        "CREATE TABLE gallery (key_check BLOB NOT NULL, revision TEXT NOT NULL)",
        "CREATE TABLE captures (id TEXT PRIMARY KEY, label BLOB NOT NULL, image BLOB NOT NULL)",
        """CREATE TABLE templates (
            capture TEXT NOT NULL REFERENCES captures ON DELETE CASCADE,
            matcher TEXT NOT NULL, version TEXT NOT NULL, template BLOB NOT NULL,
            PRIMARY KEY (capture, matcher))""",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ),
    2: ("CREATE TABLE facts (kind TEXT, id TEXT, fact BLOB NOT NULL, PRIMARY KEY (kind, id))",),
    3: (
        "ALTER TABLE gallery DROP COLUMN revision",
        "CREATE TABLE changes (sequence INTEGER PRIMARY KEY, token INTEGER NOT NULL, kind TEXT, id TEXT)",
        f"CREATE TABLE staged_captures ({_CAPTURE_KEY})",
        f"CREATE TABLE unchecked_captures ({_CAPTURE_KEY})",
        f"CREATE INDEX unusable_templates ON templates (matcher, capture) WHERE {UNUSABLE_CONDITION}",
    ),
}
_NAME_STATE = FactKind[LegacyNameState]("standing", LegacyNameState)
_AWAITED_SITE = FactKind[str | None]("site", str | None)


def create_empty_database(cipher: Cipher) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        _upgrade_tables(connection)
        connection.execute("INSERT INTO gallery VALUES (?)", (cipher.encrypt(b"", "key_check"),))
        GalleryStore(connection, cipher).reset_changes()
        return connection.serialize()


def migrate_database(store: GalleryStore, data_directory: Path, scanner_id: str | None) -> None:
    """Upgrade a gallery of format 1 or 2, and its audit log, within the write transaction of `store`."""
    _upgrade_tables(store.connection)
    labels = {}
    for capture_id, ciphertext in store.connection.execute("SELECT id, label FROM captures").fetchall():
        try:
            labels[capture_id] = store.decrypt_json(LABEL_ADAPTER, ciphertext, f"label/{capture_id}")
        except DecryptionError as error:
            log.warning("%s", error)
    name_states, corrupt_ids = store.read_facts(_NAME_STATE)
    for row_id in corrupt_ids:
        log.warning(
            "standing/%s is corrupt: one person has lost their groups, or a removal is forgotten", row_id
        )
    membership, awaited_site = store.get_membership(), store.get_fact(_AWAITED_SITE, "awaited")
    site = membership.site if membership else awaited_site
    people, metadata = convert_gallery(site, name_states, labels)

    store.connection.execute("DELETE FROM facts WHERE kind = ?", (_NAME_STATE.kind,))
    store.delete_fact(_AWAITED_SITE, "awaited")
    for person in people:
        store.put_fact(PERSON, person.person_id, person)
    for capture_id in labels:
        if capture_id in metadata:
            store.replace_metadata(capture_id, metadata[capture_id])
        else:
            store.delete_capture(capture_id)
    if site:
        marker = create_legacy_marker(site)
        store.put_fact(SETTING, marker.key, marker)
    # Release 0.1 did not record which captures it restored.
    if site and site == awaited_site:
        store.put_fact(AWAITED, site, frozenset(metadata))
    store.reset_changes()

    # The person ids are deterministic, so it does not matter that the audit log commits first.
    person_ids = {person.name: person.person_id for person in people if person.is_enrolled}
    try:
        AuditLog(data_directory, store.cipher).migrate(scanner_id or store.get_scanner_name(), person_ids)
    except StorageError as error:
        log.warning("the audit log cannot be upgraded: %s", error)


def _upgrade_tables(connection: sqlite3.Connection) -> None:
    for version in range(get_format_version(connection) + 1, FORMAT_VERSION + 1):
        for statement in _STATEMENTS[version]:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
