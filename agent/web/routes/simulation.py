"""The controls of a simulated scanner and its virtual door."""

import asyncio
from typing import Literal

from aiohttp import web

from agent.door.controller import VirtualDoorControl
from agent.gallery.worker import GalleryWorker
from agent.messages.requests import Name
from agent.simulation_control import SimulationControl
from agent.web.accounts import Role
from agent.web.endpoint import Endpoint, RequestModel, parse_body
from crossvein.errors import InputError


class _PresentationRequest(RequestModel):
    person_id: Name | None
    """None for an impostor."""
    finger: Name = "right-index"
    scanner: str


class _AutomaticRequest(RequestModel):
    enabled: bool


class _DoorRequest(RequestModel):
    action: Literal["exit_button", "open", "close"]


class SimulationRoutes:
    def __init__(
        self, simulation: SimulationControl, door: VirtualDoorControl | None, gallery: GalleryWorker
    ) -> None:
        self._simulation, self._door, self._gallery = simulation, door, gallery

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "simulation/presentations", Role.RECEPTIONIST, self._present_finger),
            Endpoint("POST", "simulation/automatic", Role.RECEPTIONIST, self._set_automatic),
            Endpoint("POST", "simulation/door", Role.RECEPTIONIST, self._operate_door),
        ]

    def get_status(self) -> dict[str, object]:
        return {
            "scanner": self._simulation.scanner_name,
            "scanners": self._simulation.list_scanners(),
            "is_automatic": not self._simulation.is_paused,
            "pending_count": self._simulation.pending_count,
            "has_door": self._door is not None,
        }

    async def _present_finger(self, request: web.Request) -> object:
        body = await parse_body(request, _PresentationRequest)
        if body.scanner not in self._simulation.list_scanners():
            raise InputError(f"there is no simulated scanner named {body.scanner}")
        person = body.person_id and await self._gallery.get_simulation_key(body.person_id)
        source = await asyncio.to_thread(self._simulation.present_finger, person, body.finger, body.scanner)
        return {"source": source}

    async def _set_automatic(self, request: web.Request) -> None:
        self._simulation.is_paused = not (await parse_body(request, _AutomaticRequest)).enabled

    async def _operate_door(self, request: web.Request) -> None:
        action = (await parse_body(request, _DoorRequest)).action
        if not self._door:
            raise InputError("this simulation has no virtual door")
        if action == "exit_button":
            self._door.press_exit_button()
        else:
            self._door.set_door_open(action == "open")
