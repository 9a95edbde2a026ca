"""Guided enrolments, as resources whose progress and result outlive the request that started them."""

import asyncio
import logging
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Literal

from aiohttp import web
from cachetools import FIFOCache

from agent.gallery.worker import GalleryWorker
from agent.messages.requests import Name, Operation, Progress, RequestError, SampleReport
from agent.operations import OperationHandler
from agent.web.accounts import Role
from agent.web.endpoint import ApiError, Endpoint, RequestModel, get_actor, parse_body, start_task

log = logging.getLogger(__name__)

_MAX_ENROLMENTS = 100
_PATH = r"enrolments/{id:[\w-]{1,64}}"


class _EnrolmentRequest(RequestModel):
    person: Name
    """A new person's name or, with `add_finger`, an enrolled person's id."""
    finger: Name
    add_finger: bool = False
    groups: list[Name] | None = None
    valid_from: Name | None = None
    valid_until: Name | None = None


@dataclass
class Enrolment:
    id: str
    request: _EnrolmentRequest
    person: str
    is_new_person: bool
    state: Literal["running", "enrolled", "failed", "cancelled"] = "running"
    progress: Progress | None = None
    samples: list[SampleReport] = field(default_factory=list)
    message: str | None = None
    """Why it failed."""
    person_id: str | None = None
    capture_count: int | None = None
    notes: list[str] = field(default_factory=list)


class EnrolmentRoutes:
    def __init__(
        self, operations: OperationHandler, gallery: GalleryWorker, tasks: set[asyncio.Task[None]]
    ) -> None:
        self._operations, self._gallery, self._tasks = operations, gallery, tasks
        self._enrolments = FIFOCache[str, Enrolment](_MAX_ENROLMENTS)
        self._start_lock = asyncio.Lock()

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("PUT", _PATH, Role.RECEPTIONIST, self._start_enrolment),
            Endpoint("GET", _PATH, Role.RECEPTIONIST, self._get_enrolment),
            Endpoint("DELETE", _PATH, Role.RECEPTIONIST, self._cancel_enrolment),
        ]

    def get_active_enrolment(self) -> Enrolment | None:
        return next((item for item in self._enrolments.values() if item.state == "running"), None)

    async def _start_enrolment(self, request: web.Request) -> Enrolment:
        """Start once for each id. An error that precedes the first presentation leaves no resource."""
        body, enrolment_id = await parse_body(request, _EnrolmentRequest), request.match_info["id"]
        operation = Operation(verb="enroll", **body.model_dump(exclude_defaults=True))
        async with self._start_lock:
            if enrolment := self._enrolments.get(enrolment_id):
                return enrolment
            name = (await self._gallery.get_person(body.person)).person if body.add_finger else body.person
            enrolment = Enrolment(enrolment_id, body, name.strip(), is_new_person=not body.add_finger)
            has_started = asyncio.Event()
            start_task(
                self._tasks, self._run_enrolment(enrolment, operation, get_actor(request), has_started)
            )
            await has_started.wait()
            if enrolment.progress is None:
                raise ApiError(HTTPStatus.CONFLICT, enrolment.message or "the enrolment did not start")
            self._enrolments[enrolment_id] = enrolment
            return enrolment

    async def _get_enrolment(self, request: web.Request) -> Enrolment:
        # A client whose PUT timed out must not be told that it never arrived.
        async with self._start_lock:
            if not (enrolment := self._enrolments.get(request.match_info["id"])):
                raise ApiError(HTTPStatus.NOT_FOUND, "the scanner has no record of this enrolment")
            return enrolment

    async def _cancel_enrolment(self, request: web.Request) -> Enrolment:
        """Once the samples are being stored this has no effect, and the state becomes `enrolled`."""
        enrolment = await self._get_enrolment(request)
        operation = Operation(verb="cancel", operation_id=enrolment.id)
        await self._operations.execute_operation(operation, get_actor(request))
        return enrolment

    async def _run_enrolment(
        self, enrolment: Enrolment, operation: Operation, actor: str, has_started: asyncio.Event
    ) -> None:
        def record_progress(progress: Progress) -> None:
            enrolment.progress, enrolment.samples = progress, progress.samples
            has_started.set()

        try:
            result = await self._operations.execute_operation(
                operation, actor, record_progress, operation_id=enrolment.id
            )
        except RequestError as error:
            enrolment.state = "cancelled" if error.code == "cancelled" else "failed"
            enrolment.message = str(error)
        except Exception:
            log.exception("the enrolment failed")
            enrolment.state, enrolment.message = "failed", "the scanner failed: see its log"
        else:
            enrolment.state, enrolment.capture_count = "enrolled", result.capture_count
            enrolment.person_id = result.person.person_id if result.person else None
            enrolment.samples, enrolment.notes = result.samples or [], result.notes
        finally:
            has_started.set()
