"""SQLite connections that commit durably and leave no deleted data behind."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from agent.errors import StorageError

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_S = 30
_ERASURE_BLOCK_BYTES = 1 << 20
_WRITE_PRAGMAS = (
    "secure_delete = ON",
    "synchronous = FULL",
    "foreign_keys = ON",
    # The journal holds the former content of each changed page. Unlinking it would leave that on the disk.
    "journal_mode = PERSIST",
    # Readers are blocked from the moment that a transaction overflows the cache.
    "cache_size = -32768",
)


@contextmanager
def open_transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a new connection to the existing file `path`, and commit if the block succeeds.

    Connections are never reused, so a file that was moved or replaced is noticed. Raises `StorageError`.
    """
    try:
        # `Path.as_uri` imports urllib.request, which delays every command.
        uri = f"file://{quote(bytes(path.absolute()))}?mode=rw"
        with closing(
            sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_S, isolation_level=None, uri=True)
        ) as connection:
            for pragma in _WRITE_PRAGMAS if write else ():
                connection.execute(f"PRAGMA {pragma}")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise StorageError(f"{path}: {error}") from None
    except OSError as error:
        raise StorageError(f"{error.filename or path}: {error.strerror}") from None


def erase_journal(path: Path) -> None:
    """Overwrite the rollback journal of the database `path` with zeros. A failure is only logged."""
    journal_path = path.with_name(f"{path.name}-journal")
    try:
        if not journal_path.exists() or not journal_path.stat().st_size:
            return
        # The write lock guarantees that no transaction is using the journal.
        with open_transaction(path, write=True), journal_path.open("r+b", buffering=0) as journal:
            size = os.fstat(journal.fileno()).st_size
            while (remaining_bytes := size - journal.tell()) > 0:
                journal.write(bytes(min(remaining_bytes, _ERASURE_BLOCK_BYTES)))
            os.fsync(journal.fileno())
            journal.truncate(0)
    except (StorageError, OSError) as error:
        log.warning("deleted data may remain in %s: %s", journal_path, error)


def get_format_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def list_integrity_errors(connection: sqlite3.Connection) -> list[str]:
    """Return SQLite's description of each corrupt page or index."""
    return [message for (message,) in connection.execute("PRAGMA integrity_check") if message != "ok"]
