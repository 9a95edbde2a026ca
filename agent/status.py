"""Derives the scanner's `State` from its components."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version

from agent.door.controller import DoorController
from agent.gallery.worker import GalleryWorker
from agent.messages.decision import format_timestamp
from agent.messages.state import HEARTBEAT_INTERVAL_S, Phase, State
from agent.mqtt.publisher import MqttPublisher
from agent.operations import OperationHandler
from agent.site.replicator import Replicator
from crossvein.errors import InputError

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 1.0
# Above the greatest `capture.frame_timeout_s`.
_STALL_TIMEOUT_S = 90
_SITE_FAULTS = ("cannot_store", "no_permission", "excluded")


class StatusReporter:
    """Holds the current `state`, and publishes it when it changes and as a heartbeat."""

    def __init__(
        self,
        initial_state: State,
        gallery: GalleryWorker,
        operations: OperationHandler,
        replicator: Replicator | None,
        publisher: MqttPublisher | None,
        door: DoorController,
        list_warnings: Callable[[], Sequence[str]] = list,
    ) -> None:
        started = publisher.started if publisher else format_timestamp()
        self.state = initial_state.model_copy(update={"started": started, "version": version("crossvein")})
        self.device_fault: str | None = None
        self._gallery, self._operations, self._list_warnings = gallery, operations, list_warnings
        self._replicator, self._publisher, self._door = replicator, publisher, door
        self._gallery_fault: str | None = None
        self._progress_at, self._published_at = math.inf, -math.inf
        self._progress_listeners: list[Callable[[], None]] = []
        door.subscribe_to_changes(self._update_state)
        if publisher:
            publisher.subscribe_to_connection(lambda _: self._update_state(is_forced=True))

    def subscribe_to_progress(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever the capture loop handles a frame, a presentation or a device fault."""
        self._progress_listeners.append(listener)

    def set_phase(self, phase: Phase, device_fault: str | None = None) -> None:
        """Enter `phase`. `device_fault` is the fault code for the phase `fault`."""
        self._progress_at = time.monotonic()
        is_unchanged = (phase, device_fault) == (self.state.state, self.device_fault)
        # This is called for every frame.
        if not (is_unchanged and self._operations.active_operation == self.state.operation):
            self.device_fault = device_fault
            self._update_state(state=phase)
        for listener in self._progress_listeners:
            listener()

    async def count_gallery(self) -> None:
        """Update the gallery's counts. Raises `InputError` if it is unreadable."""
        counts = await self._gallery.count_gallery()
        self._gallery_fault = None
        self._update_state(enrolled=counts.people, **counts.model_dump(exclude={"people"}))

    async def run(self) -> None:
        """Follow the components that do not report their changes, until cancelled."""
        async with asyncio.TaskGroup() as task_group:
            # A separate task, so that the heartbeat continues while the gallery's thread is busy.
            task_group.create_task(self._poll_gallery(), name="gallery poll")
            while True:
                await asyncio.sleep(_POLL_INTERVAL_S)
                self._update_state()

    async def _poll_gallery(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            try:
                await self.count_gallery()
            except InputError:
                self._gallery_fault = "gallery_unreadable"
                self._update_state()

    def _get_site_status(self) -> str | None:
        return self._replicator.status if self._replicator and self._replicator.membership else None

    def _get_blocking_fault(self) -> str | None:
        """Return the fault that keeps the scanner from admitting anybody, or None."""
        # A replay waits for its broker, and between its images.
        is_stalled = self.state.origin != "replay" and time.monotonic() - self._progress_at > _STALL_TIMEOUT_S
        return (
            ("capture_stalled" if is_stalled else None)
            or self.device_fault
            or self._gallery_fault
            or ("site_excluded" if self._get_site_status() == "excluded" else None)
            or self._door.fault
        )

    def _get_degrading_fault(self) -> str | None:
        """Return a fault with which the scanner still opens its own door, or None."""
        if self._publisher and (broker_fault := self._publisher.fault):
            return broker_fault.code
        if (site_status := self._get_site_status()) in _SITE_FAULTS:
            return f"site_{site_status}"
        return None if self._gallery.is_audit_writable else "audit_unwritable"

    def _update_state(self, is_forced: bool = False, **changes: object) -> None:
        blocking_fault = self._get_blocking_fault()
        fault = blocking_fault or self._get_degrading_fault()
        if changes.get("state", self.state.state) not in ("starting", "stopped"):
            self._door.show_readiness(is_ready=blocking_fault is None)
        state = self.state.model_copy(
            update=changes
            | {
                "operation": self._operations.active_operation,
                "site": self._get_site_status(),
                "door": self._door.get_state(),
                "fault": fault,
                "warnings": list(self._list_warnings()),
                "health": "fault" if fault else "ok",
            }
        )
        if fault != self.state.fault:
            self._log_fault_change(fault)
        if is_forced or state != self.state or time.monotonic() > self._published_at + HEARTBEAT_INTERVAL_S:
            self.state, self._published_at = (
                state.model_copy(update={"time": format_timestamp()}),
                time.monotonic(),
            )
            if self._publisher:
                self._publisher.retain_message(self._publisher.topics.state, self.state.model_dump_json())

    def _log_fault_change(self, fault: str | None) -> None:
        broker_fault = self._publisher and self._publisher.fault
        if fault is None:
            log.info("fault cleared: %s", self.state.fault)
        elif broker_fault and fault == broker_fault.code == "duplicate_id":
            log.error("fault: %s: %s", *broker_fault)
        else:
            log.error("fault: %s", fault)
