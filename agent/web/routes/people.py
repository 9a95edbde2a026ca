"""People, their conflicts and the groups' schedules."""

from datetime import UTC, datetime
from http import HTTPStatus

from aiohttp import web
from pydantic import Field

from agent.gallery.worker import GalleryWorker
from agent.messages.people import PersonSummary
from agent.messages.requests import Name, Operation
from agent.operations import OperationHandler
from agent.web.accounts import Role
from agent.web.endpoint import (
    ACCOUNT_KEY,
    ApiError,
    Endpoint,
    PageQuery,
    RequestModel,
    check_role,
    get_actor,
    parse_query,
)

_PERSON_VERBS = ("rename", "groups", "validity", "credential", "suspend", "resume", "remove", "resolve")
_ROLES_BY_VERB = dict.fromkeys(_PERSON_VERBS, Role.RECEPTIONIST) | {
    "schedule": Role.ADMIN,
    "retention": Role.ADMIN,
}


class _PeopleQuery(PageQuery):
    search: str = Field(default="", max_length=200)
    group: Name | None = None


class _NameQuery(RequestModel):
    name: Name


class PeopleRoutes:
    def __init__(self, gallery: GalleryWorker, operations: OperationHandler) -> None:
        self._gallery, self._operations = gallery, operations

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "people", Role.VIEWER, self._list_people),
            Endpoint("GET", "people/{id}", Role.VIEWER, self._get_person),
            Endpoint("GET", "people/{id}/export", Role.ADMIN, self._export_person),
            Endpoint("GET", "namesakes", Role.VIEWER, self._list_namesakes),
            Endpoint("GET", "groups", Role.VIEWER, self._list_groups),
            Endpoint("GET", "conflicts", Role.VIEWER, self._list_conflicts),
            Endpoint("GET", "schedules", Role.VIEWER, self._list_schedules),
            Endpoint("POST", "operations", Role.RECEPTIONIST, self._execute_operation),
        ]

    async def _list_people(self, request: web.Request) -> object:
        query = parse_query(request, _PeopleQuery)
        page = await self._gallery.list_people(query.search, query.offset, query.limit, query.group)
        return {"people": [_serialize_person(person, request) for person in page.people], "total": page.total}

    async def _get_person(self, request: web.Request) -> object:
        return _serialize_person(await self._gallery.get_person(request.match_info["id"]), request)

    async def _export_person(self, request: web.Request) -> web.Response:
        operation = Operation(verb="export", person=request.match_info["id"])
        result = await self._operations.execute_operation(operation, get_actor(request))
        return web.Response(body=result.archive, content_type="application/zip")

    async def _list_namesakes(self, request: web.Request) -> object:
        people = await self._gallery.find_namesakes(parse_query(request, _NameQuery).name)
        return {"people": [person.model_dump(include={"person", "person_id"}) for person in people]}

    async def _list_groups(self, _: web.Request) -> object:
        counts = await self._gallery.list_groups()
        return {"groups": [{"name": name, "count": count} for name, count in sorted(counts.items())]}

    async def _list_conflicts(self, _: web.Request) -> object:
        return {"conflicts": await self._gallery.list_conflicts()}

    async def _list_schedules(self, _: web.Request) -> object:
        return {"schedules": await self._gallery.list_schedules()}

    async def _execute_operation(self, request: web.Request) -> object:
        operation = Operation.model_validate_json(await request.read())
        if not (min_role := _ROLES_BY_VERB.get(operation.verb)):
            raise ApiError(HTTPStatus.BAD_REQUEST, f"verb must be one of {', '.join(_ROLES_BY_VERB)}")
        check_role(request[ACCOUNT_KEY], min_role)
        result = await self._operations.execute_operation(operation, get_actor(request))
        return result.model_dump(include={"notes", "retention_days"})


def _serialize_person(person: PersonSummary, request: web.Request) -> dict[str, object]:
    # A string, since JavaScript's numbers have 53 bits. A card could be cloned from it, so viewers get none.
    number = None if person.credential_number is None else str(person.credential_number)
    if number and not request[ACCOUNT_KEY].role.includes(Role.RECEPTIONIST):
        number = "Hidden"
    return person.model_dump() | {"credential_number": number, "access": _get_access_status(person)}


def _get_access_status(person: PersonSummary) -> str:
    """Return the status by the scanner's clock, which is the one that decides."""
    now = datetime.now(UTC)
    if person.suspended:
        return "suspended"
    if person.valid_until and now > datetime.fromisoformat(person.valid_until):
        return "expired"
    if person.valid_from and now < datetime.fromisoformat(person.valid_from):
        return "not_yet_valid"
    return "active"
