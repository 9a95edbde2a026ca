"""Connects the console's routes to the agent's components."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from aiohttp import web

from agent.access.history import DecisionHistory
from agent.config import Config
from agent.door.controller import VirtualDoorControl
from agent.gallery.worker import GalleryWorker
from agent.mqtt.peers import PeerRegistry
from agent.mqtt.publisher import MqttPublisher
from agent.operations import OperationHandler
from agent.simulation_control import SimulationControl
from agent.status import StatusReporter
from agent.web.accounts import Role
from agent.web.endpoint import ACCOUNT_KEY, ApiError, Endpoint, RouteGroup
from agent.web.routes.activity import ActivityRoutes
from agent.web.routes.enrolments import EnrolmentRoutes
from agent.web.routes.imports import ImportRoutes
from agent.web.routes.live import LiveRoutes
from agent.web.routes.people import PeopleRoutes
from agent.web.routes.scanners import ScannerRoutes
from agent.web.routes.simulation import SimulationRoutes
from crossvein.profile import Profile
from device_drivers.interfaces import Frame


@dataclass(frozen=True, kw_only=True)
class WebApi:
    config: Config
    scanner_id: str
    profile: Profile
    status: StatusReporter
    peers: PeerRegistry
    publisher: MqttPublisher | None
    operations: OperationHandler
    gallery: GalleryWorker
    history: DecisionHistory
    get_latest_frame: Callable[[], Frame | None]
    simulation: SimulationControl | None
    virtual_door: VirtualDoorControl | None = None

    @contextlib.asynccontextmanager
    async def open_endpoints(self) -> AsyncIterator[list[Endpoint]]:
        """Yield the endpoints. Leaving the block cancels the enrolments and imports that they started."""
        tasks = set[asyncio.Task[None]]()
        enrolments = EnrolmentRoutes(self.operations, self.gallery, tasks)
        simulation = (
            SimulationRoutes(self.simulation, self.virtual_door, self.gallery) if self.simulation else None
        )
        route_groups: list[RouteGroup] = [
            LiveRoutes(self.config, self.profile, self.gallery, self.history, self._get_current_frame),
            PeopleRoutes(self.gallery, self.operations),
            enrolments,
            ImportRoutes(self.gallery, tasks),
            ActivityRoutes(self.gallery),
            ScannerRoutes(self.scanner_id, self.status, self.peers, self.gallery),
            *([simulation] if simulation else []),
        ]
        endpoints = [
            Endpoint("GET", "status", Role.VIEWER, partial(self._get_status, enrolments, simulation)),
            *(endpoint for routes in route_groups for endpoint in routes.list_endpoints()),
        ]
        try:
            yield [
                endpoint._replace(handler=partial(self._call_if_running, endpoint)) for endpoint in endpoints
            ]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _call_if_running(self, endpoint: Endpoint, request: web.Request) -> object:
        if self.status.state.state == "stopped":
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "the scanner has stopped")
        return await endpoint.handler(request)

    async def _get_status(
        self, enrolments: EnrolmentRoutes, simulation: SimulationRoutes | None, request: web.Request
    ) -> object:
        """The console's heartbeat. It never waits for the gallery, whose thread may be busy."""
        active = enrolments.get_active_enrolment()
        return {
            "scanner": self.scanner_id,
            "account": request[ACCOUNT_KEY],
            "broker": self.publisher and self.publisher.is_connected,
            "state": self.status.state,
            "enrolment": active and {"id": active.id, "person": active.person},
            "simulation": simulation and simulation.get_status(),
        }

    def _get_current_frame(self) -> Frame | None:
        return None if self.status.state.state == "fault" else self.get_latest_frame()
