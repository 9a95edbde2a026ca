"""The operator's key, which no scanner holds. It invites and revokes scanners, and signs requests."""

import secrets
from pathlib import Path

import jwt
from pydantic import Field

from agent.gallery.membership import HexKey, Membership, SiteKey
from agent.site.membership import read_key_file
from agent.storage.atomic_file import write_atomic
from agent.storage.cipher import KEY_BYTES, Cipher
from agent.storage.signing_key import derive_public_key, generate_private_key
from crossvein.errors import InputError


class OperatorKey(SiteKey):
    private_key: str = Field(repr=False)
    scanners: dict[str, HexKey] = Field(default_factory=dict, repr=False)
    """Each member's secret."""
    excluded: tuple[str, ...] = ()

    @classmethod
    def create_site(cls, broker: str | None) -> OperatorKey:
        site, key = secrets.token_hex(8), secrets.token_hex(KEY_BYTES)
        return cls(site=site, broker=broker, epoch=1, key=key, private_key=generate_private_key())

    @classmethod
    def read_file(cls, path: Path) -> OperatorKey:
        return read_key_file(cls, path, "an operator's key; `crossvein site create` makes one")

    def write_file(self, path: Path) -> None:
        write_atomic(path, self.model_dump_json(indent=1).encode())

    def sign_claims(self, claims: dict[str, object]) -> str:
        return jwt.encode(claims, jwt.Key.load(self.private_key, "EdDSA"))

    def add_scanner(self, name: str) -> OperatorKey:
        """Return the key with a secret for `name`. A member keeps the one that it has."""
        return self.model_copy(update={"scanners": {name: secrets.token_hex(KEY_BYTES)} | self.scanners})

    def create_invitation(self, name: str) -> Membership:
        site_fields = self.model_dump(include=set(SiteKey.model_fields))
        public_key = derive_public_key(self.private_key)
        return Membership(**site_fields, name=name, secret=self.scanners[name], operator=public_key)

    def revoke_scanner(self, name: str) -> OperatorKey:
        """Return the key of the next epoch, without `name`. If that is revoked already, return this one."""
        if name not in self.scanners:
            if name in self.excluded:
                return self
            raise InputError(
                f"{name!r} is not in this site, which has: {', '.join(self.scanners) or 'no scanner'}"
            )
        scanners = {other: secret for other, secret in self.scanners.items() if other != name}
        epoch, key, excluded = self.epoch + 1, secrets.token_bytes(KEY_BYTES), (*self.excluded, name)
        ciphers = [Cipher(bytes.fromhex(secret)) for secret in scanners.values()]
        encrypted_keys = {
            cipher.compute_hmac(str(epoch)): cipher.encrypt(key, "site key").hex() for cipher in ciphers
        }
        claims = {"aud": self.prefix, "epoch": epoch, "keys": encrypted_keys, "members": sorted(scanners)}
        rotation = {"epoch": epoch, "key": key.hex(), "announcement": self.sign_claims({**claims})}
        return self.model_copy(update=rotation | {"scanners": scanners, "excluded": excluded})
