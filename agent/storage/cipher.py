"""Authenticated encryption with AES-GCM, and keyed hashes."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from agent.errors import DecryptionError

KEY_BYTES = 32
_NONCE_BYTES, _TAG_BYTES = 12, 16
OVERHEAD_BYTES = _NONCE_BYTES + _TAG_BYTES


class Cipher:
    """`associated_data` names a value's location, so that a ciphertext cannot be moved to another."""

    def __init__(self, key: bytes) -> None:
        self._aes, self._hmac_key = AESGCM(key), hmac.digest(key, b"tags", "sha256")

    def encrypt(self, plaintext: bytes, associated_data: str) -> bytes:
        """Return a random nonce followed by the ciphertext."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plaintext, associated_data.encode())

    def decrypt(self, ciphertext: bytes, associated_data: str) -> bytes:
        """Invert `encrypt`. Raises `DecryptionError` if the key, `associated_data` or any bit differs."""
        try:
            nonce, body = ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:]
            return self._aes.decrypt(nonce, body, associated_data.encode())
        # A corrupt SQLite row can have any type.
        except InvalidTag, ValueError, TypeError:
            raise DecryptionError(f"{associated_data} is corrupt; run `crossvein check`") from None

    def compute_hmac(self, text: str) -> str:
        """Return 32 hexadecimal digits that identify `text`, and reveal nothing without the key."""
        return hmac.digest(self._hmac_key, text.encode(), "sha256").hex()[:32]
