"""What commands, requests and the web page report about people and the site."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from agent.messages.limits import MAX_CREDENTIAL_NUMBER
from crossvein.errors import InputError


def parse_credential_number(text: str) -> int | None:
    """Return None for `none`. Raises `InputError`."""
    if text.casefold() == "none":
        return None
    if not (text.isdecimal() and len(text) <= 20 and int(text) <= MAX_CREDENTIAL_NUMBER):
        raise InputError(f"the credential number {text!r} is not a whole number below 2^64, nor `none`")
    return int(text)


class FrozenModel(BaseModel):
    # Most commands use few of these models, and building their validators delays start-up.
    model_config = ConfigDict(frozen=True, defer_build=True)


class PersonSummary(FrozenModel):
    """The fields from `person_id` on have defaults because release 0.1 does not report them."""

    person: str
    fingers: dict[str, int]
    """The number of captures of each finger."""
    captures: int
    unusable_captures: int
    enrolled_at: str | None
    groups: tuple[str, ...]
    person_id: str = ""
    suspended: bool = False
    valid_from: str | None = None
    valid_until: str | None = None
    credential_number: int | None = None
    last_visit: str | None = None
    has_conflict: bool = False
    revision: str = ""
    """Changes with every edit of this person's attributes."""


class PeoplePage(FrozenModel):
    people: list[PersonSummary]
    total: int


class ConflictParty(FrozenModel):
    person: str
    person_id: str
    finger: str | None = None


class Conflict(FrozenModel):
    """People who have one finger, name or credential number."""

    kind: Literal["finger", "name", "credential"]
    people: tuple[ConflictParty, ...]


class GroupSchedule(FrozenModel):
    group: str
    scanner: str | None
    """None for every scanner that has no schedule of its own for `group`."""
    hours: str
    timezone: str


class MemberStatus(FrozenModel):
    scanner: str
    version: str | None
    """None if the scanner has never reported."""
    synchronised_at: str | None = None
    lag_s: float | None = None
    """0 if it holds the current gallery; otherwise the time since `synchronised_at`."""
    people: int | None = None


class GalleryCounts(FrozenModel):
    people: int
    captures: int
    unusable_captures: int
    pending_templates: int
    conflicts: int


class ImportReport(FrozenModel):
    people: int
    captures: int
    errors: list[str]
    notes: list[str]
    stored: bool
