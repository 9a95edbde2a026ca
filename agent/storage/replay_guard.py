"""Detects the reuse of message ids."""

from pathlib import Path

from agent.storage.atomic_file import create_if_missing
from agent.storage.database import open_transaction

MAX_IDS = 100_000


class ReplayGuard:
    """Keeps the last `MAX_IDS` ids on disk, so that neither a restart nor a clock step permits a replay."""

    def __init__(self, directory: Path, file_name: str = "audit.db") -> None:
        self._path = directory / file_name

    def register_request_id(self, request_id: str) -> bool:
        """Store `request_id`, and return False if it was stored before. Raises `StorageError`."""
        create_if_missing(self._path, b"")
        with open_transaction(self._path, write=True) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS requests (value BLOB UNIQUE)")
            insertion = connection.execute(
                "INSERT OR IGNORE INTO requests VALUES (?)", (request_id.encode(),)
            )
            connection.execute(
                "DELETE FROM requests WHERE rowid <= (SELECT max(rowid) FROM requests) - ?", (MAX_IDS,)
            )
            return insertion.rowcount > 0
