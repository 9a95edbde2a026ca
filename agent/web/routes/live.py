"""The camera's preview, the latest decisions and their explanations."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web
from cachetools import TTLCache

from agent.access.history import DecisionHistory, DecisionHistoryEntry
from agent.config import Config
from agent.gallery.people import UnknownPersonError
from agent.gallery.worker import GalleryWorker
from agent.messages.audit import ANONYMISED_NAME
from agent.web.accounts import Role
from agent.web.endpoint import ApiError, Endpoint
from agent.web.images import Preview, render_explanation, render_preview
from crossvein.errors import UnusableImage
from crossvein.preprocessing.finger import find_finger
from crossvein.profile import Profile
from device_drivers.interfaces import Frame

_DECISION_FIELDS = {"id", "time", "outcome", "reason", "message", "score", "threshold", "source"}
_NAME_CACHE_SIZE, _NAME_CACHE_TTL_S = 100, 2


class LiveRoutes:
    def __init__(
        self,
        config: Config,
        profile: Profile,
        gallery: GalleryWorker,
        history: DecisionHistory,
        get_frame: Callable[[], Frame | None],
    ) -> None:
        self._matcher_name, self._profile = config.recognition.matcher, profile
        self._gallery, self._history, self._get_frame = gallery, history, get_frame
        self._names = TTLCache[str, str](_NAME_CACHE_SIZE, _NAME_CACHE_TTL_S)
        self._previewed_frame: Frame | None = None
        self._preview: Preview | None = None
        # One image at a time, however many browsers are open, so that the door keeps its share of the CPU.
        self._render_lock = asyncio.Lock()

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "preview", Role.RECEPTIONIST, self._get_preview),
            Endpoint("GET", "decisions", Role.VIEWER, self._list_decisions),
            Endpoint("GET", "decisions/{id}/explanation", Role.RECEPTIONIST, self._get_explanation),
        ]

    async def _get_preview(self, _: web.Request) -> object:
        frame, previous_preview = self._get_frame(), self._preview
        if frame is None or frame.fault:
            return {}
        async with self._render_lock:
            if frame is not self._previewed_frame and self._preview is previous_preview:
                self._preview = await asyncio.to_thread(render_preview, frame, self._profile)
                self._previewed_frame = frame
        return self._preview

    async def _list_decisions(self, _: web.Request) -> object:
        return {"decisions": [await self._serialize_entry(entry) for entry in list(self._history)]}

    async def _serialize_entry(self, entry: DecisionHistoryEntry) -> dict[str, object]:
        decision = entry.decision
        fields = decision.model_dump(include=_DECISION_FIELDS)
        if not entry.person_id:
            return fields
        if name := await self._find_name(entry.person_id):
            finger = decision.finger or decision.refused_finger
            return fields | {"person": name, "person_id": entry.person_id, "finger": finger}
        return fields | {"person": ANONYMISED_NAME, "source": None}

    async def _find_name(self, person_id: str) -> str | None:
        """Return the current name, or None if the person has been removed."""
        if name := self._names.get(person_id):
            return name
        try:
            self._names[person_id] = name = (await self._gallery.get_person(person_id)).person
        except UnknownPersonError:
            self._history.erase_probes(person_id)
        return name

    async def _get_explanation(self, request: web.Request) -> object:
        error = ApiError(HTTPStatus.NOT_FOUND, "the decision's images are no longer stored")
        entry = self._history.find_entry(request.match_info["id"])
        if not (entry and entry.decision.best_candidate):
            raise error
        capture_id, probe_position = entry.decision.best_candidate
        capture, probe_image = await self._gallery.load_capture(capture_id), entry.image
        if capture is None or probe_image is None:
            raise error
        reference_image, metadata = capture

        def render_panels() -> object:
            reference = find_finger(reference_image, metadata.profile)
            probe = find_finger(probe_image, self._profile, probe_position)
            return {"panels": render_explanation(reference, probe, self._matcher_name)}

        try:
            async with self._render_lock:
                return await asyncio.to_thread(render_panels)
        except UnusableImage as unusable:
            raise ApiError(HTTPStatus.CONFLICT, f"the images cannot be drawn: {unusable.reason}") from None
