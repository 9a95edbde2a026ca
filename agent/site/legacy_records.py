"""The records of release 0.1's protocol. Their JSON is fixed, because its HMAC is their topic."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from agent.gallery.legacy import LegacyNameState
from agent.gallery.legacy_link import LegacyLink
from agent.site.topics import format_legacy_name
from agent.storage.cipher import Cipher


@dataclass(frozen=True, slots=True)
class LegacyRecord:
    """A name's state or, with `capture`, the notice of a capture of that generation."""

    who: str
    standing: LegacyNameState
    capture: str | None = None

    @classmethod
    def create_notice(cls, link: LegacyLink, capture_id: str) -> LegacyRecord:
        return cls(link.pseudonym, LegacyNameState(link.generation), capture_id)

    def to_bytes(self) -> bytes:
        return _ADAPTER.dump_json(self)

    def format_name(self, epoch: int, cipher: Cipher) -> str:
        return format_legacy_name(epoch, cipher.compute_hmac(self.to_bytes().decode()))


_ADAPTER = TypeAdapter(LegacyRecord)


def decode_legacy_record(plaintext: bytes, is_notice: bool) -> LegacyRecord | None:
    record = _ADAPTER.validate_json(plaintext) if plaintext.startswith(b"{") else None
    return record if record and bool(record.capture) == is_notice else None
