"""The declaration of an API route, and the helpers that its handlers share."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from http import HTTPStatus
from typing import NamedTuple, Protocol

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from agent.web.accounts import Account, Role

ACCOUNT_KEY = web.RequestKey("account", Account)


class Endpoint(NamedTuple):
    method: str
    path: str
    """Relative to `/api/`."""
    role: Role | None
    """The minimum role; None if no session is needed."""
    handler: Callable[[web.Request], Awaitable[object]]
    """Returns a response, or a value to send as JSON."""


class RouteGroup(Protocol):
    def list_endpoints(self) -> list[Endpoint]: ...


class ApiError(Exception):
    def __init__(self, status: HTTPStatus, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class RequestModel(BaseModel):
    """A request's JSON body or query string. An unknown field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class PageQuery(RequestModel):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=50, ge=1, le=500)


def check_role(account: Account, min_role: Role) -> None:
    if not account.role.includes(min_role):
        raise ApiError(HTTPStatus.FORBIDDEN, f"this needs the role {min_role}")


async def parse_body[Model: RequestModel](request: web.Request, model: type[Model]) -> Model:
    return model.model_validate_json(await request.read())


def parse_query[Model: RequestModel](request: web.Request, model: type[Model]) -> Model:
    """Validate the query string. An empty parameter is treated as absent."""
    return model.model_validate({name: value for name, value in request.query.items() if value})


def get_actor(request: web.Request) -> str:
    return request[ACCOUNT_KEY].actor


def create_json_response(value: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(
        body=to_json(value, inf_nan_mode="null"), status=status, content_type="application/json"
    )


def start_task(tasks: set[asyncio.Task[None]], job: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """Run `job` independently of the request that started it. `tasks` holds it until it ends."""
    task = asyncio.create_task(job, name="console job")
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task
