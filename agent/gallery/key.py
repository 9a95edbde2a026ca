"""Loads or creates the key of the gallery and the audit log."""

import os
from pathlib import Path

from agent.errors import StorageError
from agent.storage.atomic_file import create_if_missing
from agent.storage.cipher import KEY_BYTES, Cipher

KEY_NAME = "gallery.key"


def get_key_path(data_directory: Path) -> Path:
    """Return the systemd credential if this process has one, and otherwise the file in `data_directory`."""
    credentials_directory = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials_directory and Path(credentials_directory, KEY_NAME).exists():
        return Path(credentials_directory, KEY_NAME)
    return data_directory / KEY_NAME


def create_key(data_directory: Path) -> None:
    create_if_missing(get_key_path(data_directory), os.urandom(KEY_BYTES))


def load_cipher(data_directory: Path) -> Cipher:
    """Raises `StorageError` if the key is missing or malformed."""
    path = get_key_path(data_directory)
    if not path.exists():
        raise StorageError(
            f"{path}: the gallery's key is missing. If the service gets it as a systemd credential, a shell"
            " has no access to it: run the command as `sudo systemd-run --pipe --wait --uid=crossvein"
            f" -p LoadCredentialEncrypted={KEY_NAME}:FILE crossvein ...`, with the unit's own User= and"
            " credential line. Otherwise put the key file back"
        )
    if path.parent == data_directory and path.stat().st_mode & 0o077:
        path.chmod(0o600)
    if len(key := path.read_bytes()) != KEY_BYTES:
        raise StorageError(f"{path}: a key has {KEY_BYTES} bytes, not {len(key)}")
    return Cipher(key)
