"""The console's accounts and sessions, in the data directory's `accounts.db`."""

import hashlib
import secrets
import sqlite3
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import argon2

from agent.errors import StorageError
from agent.storage.atomic_file import create_if_missing
from agent.storage.database import erase_journal, get_format_version, open_transaction
from crossvein.errors import InputError

FILE_NAME = "accounts.db"
SESSION_LIFETIME_S = 12 * 3600
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 256
MAX_ACCOUNT_NAME_LENGTH, MAX_ACCOUNTS = 64, 1000
_MAX_SESSIONS_PER_ACCOUNT, _MIN_DISTINCT_CHARACTERS = 50, 5
_FORMAT = 1
_SCHEMA = f"""
    CREATE TABLE accounts (
        key TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, password_hash TEXT NOT NULL);
    CREATE TABLE sessions (
        token_hash BLOB PRIMARY KEY, account_key TEXT, created_at REAL NOT NULL);
    PRAGMA user_version = {_FORMAT};
"""
# One lane, so that a sign-in leaves the other cores to the door.
_HASHER = argon2.PasswordHasher(time_cost=2, memory_cost=64 * 1024, parallelism=1)


class Role(StrEnum):
    """In ascending order of permissions."""

    VIEWER = "viewer"
    RECEPTIONIST = "receptionist"
    ADMIN = "admin"

    def includes(self, other: Role) -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class Account:
    name: str | None
    """None for the holder of the page's token."""
    role: Role

    @property
    def actor(self) -> str:
        """The account's name in the audit log."""
        return "page" if self.name is None else f"account:{self.name}"


TOKEN_ACCOUNT = Account(None, Role.ADMIN)


def fold_account_name(name: str) -> str:
    """Return the form in which account names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class AccountStore:
    """Methods block on the disk or on Argon2id, and raise `InputError`.

    Each change calls `audit_event(event, actor, outcome=detail)`.
    """

    def __init__(
        self, data_directory: Path, audit_event: Callable[..., None], clock: Callable[[], float] = time.time
    ) -> None:
        self._data_directory, self._audit_event, self._clock = data_directory, audit_event, clock

    def list_accounts(self) -> list[Account]:
        with self._open_database() as database:
            rows = database.execute("SELECT name, role FROM accounts ORDER BY key")
            return [Account(name, Role(role)) for name, role in rows]

    def get_account(self, name: str) -> Account:
        with self._open_database() as database:
            return _get_account(database, name)

    def add_account(self, name: str, role: Role, password: str, actor: str) -> Account:
        name = " ".join(name.split())
        if not (0 < len(name) <= MAX_ACCOUNT_NAME_LENGTH and name.isprintable()):
            raise InputError(f"an account name has 1 to {MAX_ACCOUNT_NAME_LENGTH} printable characters")
        row = fold_account_name(name), name, role, _hash_password(password, name)
        with self._open_database(write=True) as database:
            if database.execute("SELECT count(*) FROM accounts").fetchone()[0] >= MAX_ACCOUNTS:
                raise InputError(f"a scanner has at most {MAX_ACCOUNTS} accounts")
            if not database.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, ?)", row).rowcount:
                raise InputError(f"the account {name} already exists")
        self.audit_event("account_added", actor, f"{name}, {role}")
        return Account(name, role)

    def set_role(self, name: str, role: Role, actor: str) -> None:
        """Change the role, with immediate effect on the account's sessions."""
        with self._open_database(write=True) as database:
            account = _get_account(database, name)
            database.execute("UPDATE accounts SET role = ? WHERE key = ?", (role, fold_account_name(name)))
        self.audit_event("account_changed", actor, f"{account.name}, {account.role} to {role}")

    def set_password(self, name: str, password: str, actor: str, retained_token: str = "") -> None:
        """Change the password, and end the account's sessions except `retained_token`."""
        key, password_hash = fold_account_name(name), _hash_password(password, name)
        with self._open_database(write=True) as database:
            account = _get_account(database, name)
            database.execute("UPDATE accounts SET password_hash = ? WHERE key = ?", (password_hash, key))
            database.execute(
                "DELETE FROM sessions WHERE account_key = ? AND token_hash != ?",
                (key, _hash_token(retained_token)),
            )
        self.audit_event("account_changed", actor, f"{account.name}, new password")

    def remove_account(self, name: str, actor: str) -> None:
        with self._open_database(write=True) as database:
            account, key = _get_account(database, name), fold_account_name(name)
            database.execute("DELETE FROM accounts WHERE key = ?", (key,))
            database.execute("DELETE FROM sessions WHERE account_key = ?", (key,))
        self.audit_event("account_removed", actor, account.name)

    def sign_in(self, name: str, password: str) -> str | None:
        """Return a new session's token, or None if `name` or `password` is wrong."""
        if not (password_hash := self.verify_password(name, password)):
            return None
        with self._open_database(write=True) as database:
            # The password may have changed, or the account been removed, during the verification.
            if _get_password_hash(database, name) != password_hash:
                return None
            account, token = _get_account(database, name), self._add_session(database, name)
        self.audit_event("sign_in", account.actor)
        return token

    def verify_password(self, name: str, password: str) -> str | None:
        """Return the account's password hash if `password` matches it, or else None."""
        password = unicodedata.normalize("NFKC", password)
        with self._open_database() as database:
            password_hash = _get_password_hash(database, name)
        if password_hash is None:
            # Equal work keeps the response time from revealing which accounts exist.
            _HASHER.hash(password)
            return None
        try:
            _HASHER.verify(password_hash, password)
        except argon2.exceptions.VerificationError, argon2.exceptions.InvalidHashError:
            return None
        return password_hash

    def create_token_session(self) -> str:
        """Return a new session's token, for a client that has presented the page's token."""
        with self._open_database(write=True) as database:
            token = self._add_session(database, None)
        self.audit_event("sign_in", TOKEN_ACCOUNT.actor)
        return token

    def find_session_account(self, token: str) -> Account | None:
        """Return the account of the unexpired session `token`, or None."""
        with self._open_database() as database:
            # `abs` bounds a session's lifetime even if the clock is set back.
            row = database.execute(
                "SELECT name, role FROM sessions LEFT JOIN accounts ON account_key = key"
                " WHERE token_hash = ? AND abs(created_at - ?) < ? AND key IS account_key",
                (_hash_token(token), self._clock(), SESSION_LIFETIME_S),
            ).fetchone()
        if row is None:
            return None
        return TOKEN_ACCOUNT if row[0] is None else Account(row[0], Role(row[1]))

    def end_session(self, token: str, actor: str) -> None:
        with self._open_database(write=True) as database:
            database.execute("DELETE FROM sessions WHERE token_hash = ?", (_hash_token(token),))
        self.audit_event("sign_out", actor)

    def end_all_sessions(self, actor: str) -> int:
        """Return the number of sessions ended."""
        with self._open_database(write=True) as database:
            self._delete_expired_sessions(database)
            session_count = database.execute("DELETE FROM sessions").rowcount
        self.audit_event("sign_out", actor, "all sessions")
        return session_count

    def audit_event(self, event: str, actor: str, detail: str | None = None) -> None:
        self._audit_event(event, actor, outcome=detail)

    def _add_session(self, database: sqlite3.Connection, name: str | None) -> str:
        token, key = secrets.token_urlsafe(32), name and fold_account_name(name)
        self._delete_expired_sessions(database)
        database.execute("INSERT INTO sessions VALUES (?, ?, ?)", (_hash_token(token), key, self._clock()))
        database.execute(
            "DELETE FROM sessions WHERE rowid IN"
            " (SELECT rowid FROM sessions WHERE account_key IS ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (key, _MAX_SESSIONS_PER_ACCOUNT),
        )
        return token

    def _delete_expired_sessions(self, database: sqlite3.Connection) -> None:
        database.execute(
            "DELETE FROM sessions WHERE abs(created_at - ?) >= ?", (self._clock(), SESSION_LIFETIME_S)
        )

    @contextmanager
    def _open_database(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a transaction. Reading a missing file gives an empty database, and does not create it."""
        path = self._data_directory / FILE_NAME
        if write:
            try:
                create_if_missing(path, _serialize_empty_database())
            except OSError as error:
                raise StorageError(f"{path}: {error.strerror}") from None
        with open_transaction(path, write) if path.exists() else _create_empty_database() as database:
            if (stored_format := get_format_version(database)) != _FORMAT:
                raise StorageError(f"{path} has format {stored_format}, and this release reads {_FORMAT}")
            yield database
        if write:
            erase_journal(path)


@contextmanager
def _create_empty_database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        yield database


def _serialize_empty_database() -> bytes:
    with _create_empty_database() as database:
        return database.serialize()


def _get_account(database: sqlite3.Connection, name: str) -> Account:
    query = "SELECT name, role FROM accounts WHERE key = ?"
    if not (row := database.execute(query, (fold_account_name(name),)).fetchone()):
        raise InputError(f"there is no account named {name}")
    return Account(row[0], Role(row[1]))


def _get_password_hash(database: sqlite3.Connection, name: str) -> str | None:
    query = "SELECT password_hash FROM accounts WHERE key = ?"
    row = database.execute(query, (fold_account_name(name),)).fetchone()
    return str(row[0]) if row else None


def _hash_password(password: str, name: str) -> str:
    password = unicodedata.normalize("NFKC", password)
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(f"a password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters")
    if len(set(fold_account_name(password).replace(fold_account_name(name), ""))) < _MIN_DISTINCT_CHARACTERS:
        raise InputError(
            f"a password needs {_MIN_DISTINCT_CHARACTERS} different characters besides the account's name"
        )
    return _HASHER.hash(password)


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
