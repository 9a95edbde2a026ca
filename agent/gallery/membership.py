"""What a scanner stores about itself and its site."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from agent.config import ScannerId
from agent.messages.people import FrozenModel

HexKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class SiteKey(FrozenModel):
    site: ScannerId
    broker: str | None
    epoch: int
    key: HexKey = Field(repr=False)
    announcement: str = ""
    """The operator's JWT that starts this epoch, with `key` encrypted for each member."""

    @property
    def prefix(self) -> str:
        return f"crossvein-site/{self.site}"


class Membership(SiteKey):
    """An invitation is this model in a file."""

    name: ScannerId
    secret: HexKey = Field(repr=False)
    """Known only to this scanner and the operator."""
    operator: str
    """The public key, in PEM, that verifies requests and announcements."""


@dataclass(frozen=True)
class StoredIdentity:
    id: str
    key: str = field(repr=False)
    """The private key, in PEM."""


@dataclass(frozen=True)
class MemberReport:
    """What a member last published about itself."""

    name: str
    version: str
    synchronised_at: str
    gallery_digest: str
    person_count: int
    epoch: int
