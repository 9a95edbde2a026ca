"""The container of a backup: numbered records, encrypted under a passphrase."""

import hashlib
import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent.errors import DecryptionError
from agent.storage.atomic_file import open_atomic
from agent.storage.cipher import KEY_BYTES, Cipher
from crossvein.errors import InputError

FORMAT_VERSION = 2
MIN_PASSPHRASE_LENGTH = 10
SCRYPT_COST = 1 << 17
_SIGNATURES = {version: f"crossvein backup {version}\n".encode() for version in (1, 2)}
_SALT_BYTES, _MAX_RECORD_BYTES = 16, 1 << 26


def write_records(path: Path, passphrase: str, records: Iterable[bytes]) -> None:
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise InputError(f"the passphrase needs at least {MIN_PASSPHRASE_LENGTH} characters")
    cipher = _derive_cipher(passphrase, salt := os.urandom(_SALT_BYTES))
    with open_atomic(path, replace=True) as file:
        file.write(_SIGNATURES[FORMAT_VERSION] + salt)
        # The empty last record shows that the file is not truncated.
        for number, record in enumerate(itertools.chain(records, [b""])):
            ciphertext = cipher.encrypt(record, _format_associated_data(FORMAT_VERSION, number))
            file.write(len(ciphertext).to_bytes(4) + ciphertext)


class BackupReader:
    def __init__(self, path: Path, passphrase: str) -> None:
        with path.open("rb") as file:
            signature, salt = file.read(len(_SIGNATURES[1])), file.read(_SALT_BYTES)
            self._records_offset = file.tell()
        self.version = next((version for version, known in _SIGNATURES.items() if known == signature), 0)
        if not self.version:
            raise InputError(f"{path}: not a crossvein backup, or one from a newer release")
        self._path, self._cipher = path, _derive_cipher(passphrase, salt)

    def iterate_records(self) -> Iterator[bytes]:
        """Raises `DecryptionError` on reaching a corrupt or missing record."""
        with self._path.open("rb") as file:
            file.seek(self._records_offset)
            for number in itertools.count():
                ciphertext = file.read(min(int.from_bytes(file.read(4)), _MAX_RECORD_BYTES))
                try:
                    record = self._cipher.decrypt(ciphertext, _format_associated_data(self.version, number))
                except DecryptionError:
                    raise DecryptionError(
                        f"{self._path}: wrong passphrase, or the file is corrupt or truncated"
                    ) from None
                if not record:
                    return
                yield record


def _format_associated_data(version: int, number: int) -> str:
    return str(number) if version == 1 else f"{version}/{number}"


def _derive_cipher(passphrase: str, salt: bytes) -> Cipher:
    secret = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return Cipher(hashlib.scrypt(secret, salt=salt, n=SCRYPT_COST, r=8, p=1, maxmem=1 << 28, dklen=KEY_BYTES))
