"""The file by which a door trusts one scanner. It holds no secret."""

import contextlib
import hashlib
from pathlib import Path
from typing import Literal, Self

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import BaseModel, Field

from agent.site.membership import Membership
from agent.storage.cipher import Cipher
from crossvein.errors import InputError

_MAX_FILE_BYTES = 1 << 20
_MAX_EXCLUSIONS = 1000


class SiteReference(BaseModel):
    """Lets a door find its scanner in the site's key announcements, without the site's key."""

    prefix: str = Field(pattern="^crossvein-site/[A-Za-z0-9_-]{1,64}$")
    operator_key: str
    epoch: int
    member_tags: list[str]
    """For each epoch after `epoch`, the HMAC under which an announcement lists the scanner."""

    @classmethod
    def from_membership(cls, membership: Membership) -> Self:
        cipher, first_epoch = Cipher(bytes.fromhex(membership.secret)), membership.epoch + 1
        return cls(
            prefix=membership.prefix,
            operator_key=membership.operator,
            epoch=membership.epoch,
            member_tags=[cipher.compute_hmac(str(first_epoch + index)) for index in range(_MAX_EXCLUSIONS)],
        )

    @property
    def announcement_topic(self) -> str:
        return f"{self.prefix}/key"

    def is_excluded_by(self, announcement: bytes) -> bool:
        """Return whether the operator signed `announcement`, and it does not list the scanner."""
        try:
            claims = jwt.decode(announcement, jwt.Key.load(self.operator_key, "EdDSA"), audience=self.prefix)
        except jwt.InvalidTokenError:
            return False
        index = claims["epoch"] - self.epoch - 1
        return index >= len(self.member_tags) or (
            index >= 0 and self.member_tags[index] not in claims["keys"]
        )


class ScannerKey(BaseModel):
    format: Literal[1] = 1
    public_key: str
    site: SiteReference | None = None

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read the output of `crossvein key`, with or without `--site`. Raises `InputError`."""
        with path.open("rb") as file, contextlib.suppress(ValueError):
            text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig").strip()
            key = cls.model_validate_json(text) if text.startswith("{") else cls(public_key=text)
            _load_public_key(key.public_key)
            if key.site:
                _load_public_key(key.site.operator_key)
            return key
        raise InputError(f"{path}: not a scanner's public key; `crossvein key` prints it on the scanner")

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(_load_public_key(self.public_key).public_bytes_raw()).hexdigest()[:16]


def _load_public_key(pem: str) -> Ed25519PublicKey:
    if not isinstance(key := serialization.load_pem_public_key(pem.encode()), Ed25519PublicKey):
        raise ValueError("not an Ed25519 key")
    return key
