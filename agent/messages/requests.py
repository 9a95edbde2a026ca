"""Operations, their results, and the requests and responses that carry them."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from agent.messages.audit import AuditPage
from agent.messages.decision import Decision
from agent.messages.limits import MAX_CREDENTIAL_NUMBER, MAX_GROUPS, MAX_NAME_LENGTH, MAX_RETENTION_DAYS
from agent.messages.people import Conflict, GroupSchedule, ImportReport, MemberStatus, PersonSummary

MAX_BYTES = 16_384
MAX_LIFETIME_S = 300

Verb = Literal[
    "verify",
    "enroll",
    "remove",
    "list",
    "cancel",
    "show",
    "rename",
    "groups",
    "suspend",
    "resume",
    "validity",
    "credential",
    "export",
    "import",
    "conflicts",
    "resolve",
    "schedule",
    "schedules",
    "retention",
    "audit",
    "status",
]
ErrorCode = Literal[
    "too_large",
    "no_site",
    "unauthorised",
    "retained",
    "expired",
    "repeated",
    "rate_limited",
    "unknown_verb",
    "bad_request",
    "unknown_person",
    "ambiguous_person",
    "name_taken",
    "stale_revision",
    "busy",
    "timeout",
    "cancelled",
    "unusable_finger",
    "enrolment_refused",
    "storage",
]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
TimeText = Annotated[str, Field(max_length=64)]
Pose = Literal["flat", "roll_left", "roll_right"]


class VerbClaims(NamedTuple):
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


VERB_CLAIMS: dict[str, VerbClaims] = {
    "verify": VerbClaims(("person",)),
    "enroll": VerbClaims(("person",), ("finger", "groups", "add_finger", "valid_from", "valid_until")),
    "remove": VerbClaims(("person",), ("finger", "keep_audit", "revision")),
    "list": VerbClaims(),
    "cancel": VerbClaims((), ("operation_id",)),
    "show": VerbClaims(("person",)),
    "rename": VerbClaims(("person", "new_name"), ("revision",)),
    "groups": VerbClaims(("person", "groups"), ("revision",)),
    "suspend": VerbClaims(("person",), ("revision",)),
    "resume": VerbClaims(("person",), ("revision",)),
    "validity": VerbClaims(("person",), ("valid_from", "valid_until", "revision")),
    "credential": VerbClaims(("person", "credential_number"), ("revision",)),
    "export": VerbClaims(("person",)),
    "import": VerbClaims(("file",), ("dry_run", "add_finger")),
    "conflicts": VerbClaims(),
    "resolve": VerbClaims(("person", "other"), ("distinct", "revision")),
    "schedule": VerbClaims(("group", "hours"), ("scanner", "timezone")),
    "schedules": VerbClaims(),
    "retention": VerbClaims((), ("days",)),
    "audit": VerbClaims((), ("person", "scanner", "since", "until", "offset")),
    "status": VerbClaims(),
}
# An explicit null deletes the value. An absent claim is an error, so that nothing is deleted by omission.
_NULLABLE_CLAIMS = ("credential_number", "hours")


class RequestError(Exception):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Operation(BaseModel):
    """An operator's command. A claim that its verb does not take is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    verb: Verb
    person: Name | None = Field(default=None, description="A name or a `person_id`.")
    finger: Name | None = None
    groups: list[Name] | None = Field(default=None, max_length=MAX_GROUPS)
    add_finger: bool = False
    keep_audit: bool = False
    revision: Name | None = Field(default=None, description="The person's expected `revision`.")
    new_name: Name | None = None
    valid_from: TimeText | None = Field(default=None, description="An empty string lifts the limit.")
    valid_until: TimeText | None = Field(default=None, description="An empty string lifts the limit.")
    credential_number: int | None = Field(default=None, ge=0, le=MAX_CREDENTIAL_NUMBER)
    other: Name | None = None
    distinct: bool = False
    group: Name | None = None
    scanner: Name | None = None
    hours: str | None = Field(default=None, max_length=1000)
    timezone: Name | None = None
    days: int | None = Field(default=None, ge=1, le=MAX_RETENTION_DAYS)
    since: TimeText | None = None
    until: TimeText | None = None
    offset: int = Field(default=0, ge=0, le=1 << 31)
    file: Name | None = Field(default=None, description="A CSV file in the data directory's `import`.")
    dry_run: bool = False
    operation_id: Name | None = Field(default=None, description="Cancel only the request with this `jti`.")

    @model_validator(mode="after")
    def _check_claims(self) -> Self:
        required, optional = VERB_CLAIMS[self.verb]
        given = {
            name for name, field in Operation.model_fields.items() if getattr(self, name) != field.default
        }
        if unexpected := given - {"verb", *required, *optional}:
            raise ValueError(f"{self.verb} takes no {min(unexpected)}")
        given |= self.model_fields_set.intersection(_NULLABLE_CLAIMS)
        if missing := [name for name in required if name not in given]:
            raise ValueError(f"{self.verb} needs {missing[0]}")
        return self


def describe_validation_error(error: ValidationError) -> str:
    """Return the first error as one line that names its field."""
    detail = error.errors()[0]
    message = detail["msg"].removeprefix("Value error, ")
    return f"{detail['loc'][0]}: {message}" if detail["loc"] else message


class Request(Operation):
    """The claims of a request's JWT, which the operator's key signs with EdDSA."""

    aud: str = Field(description="The scanner's id.")
    jti: str = Field(min_length=1, max_length=64, description="An id that is used once.")
    exp: float = Field(description=f"Unix time, at most {MAX_LIFETIME_S} s ahead.")
    iat: float | None = None
    protocol: Literal[2] | None = Field(default=None, description="Makes release 0.1 refuse the request.")


class SampleReport(BaseModel):
    """One presentation of an enrolment."""

    accepted: bool
    quality: float | None = Field(default=None, description="From 0 to 1.")
    reason: str | None = None


class OperationResult(BaseModel):
    """Each verb sets only its own fields."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    person: PersonSummary | None = None
    """After the change, or just before a removal."""
    is_new_person: bool = False
    finger: str | None = None
    samples: list[SampleReport] | None = None
    capture_count: int | None = None
    """The finger's captures after an enrolment, or those that a removal erased."""
    decision: Decision | None = None
    people: list[PersonSummary] | None = None
    conflicts: list[Conflict] | None = None
    schedules: list[GroupSchedule] | None = None
    members: list[MemberStatus] | None = None
    audit: AuditPage | None = None
    import_report: ImportReport | None = None
    retention_days: int | None = None
    archive: bytes | None = None
    cancelled: bool = False
    notes: list[str] = Field(default_factory=list)
    """Consequences that the operator must be shown."""


class Progress(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)

    captured: int
    required: int = Field(validation_alias="wanted", serialization_alias="wanted")
    advice: str
    is_new_person: bool | None = None
    pose: Pose | None = None
    samples: list[SampleReport] = Field(default_factory=list)


class Response(BaseModel):
    """Progress has `done` false; the last response to a request has it true."""

    model_config = ConfigDict(defer_build=True)

    id: str | None
    ok: bool
    done: bool = True
    error: ErrorCode | None = None
    progress: Progress | None = None
    decision: Decision | None = None
    captures: int | None = Field(default=None, description="Held after an enrolment, or erased by a removal.")
    sealed: str | None = Field(
        default=None, description="Encrypted JSON: the result, or an error's `message`."
    )
    member: str | None = Field(default=None, description="The member whose secret encrypts and signs this.")
    signature: str | None = Field(default=None, description="A JWT (HS256) that holds the other fields.")
    private: dict[str, Any] = Field(default_factory=dict, exclude=True)
