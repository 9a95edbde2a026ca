"""The agent's main loop, and the supervision of its background tasks."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field

from agent.access.decision_service import DecisionService
from agent.capture.presentation import PresentationSource
from agent.operations import OperationHandler
from agent.status import StatusReporter
from agent.tasks import Backoff
from device_drivers.faults import DeviceFault
from device_drivers.interfaces import EndOfFrames

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Agent:
    source: PresentationSource
    decisions: DecisionService
    operations: OperationHandler
    status: StatusReporter
    background_tasks: Mapping[str, Callable[[], Coroutine[None, None, None]]]
    """By task name."""
    before_start: Callable[[], Awaitable[None]] | None = None
    """Awaited before the device is first opened, while the background tasks run."""
    before_presentation: Callable[[], Awaitable[None]] | None = None
    reopen_backoff: Backoff = field(default_factory=Backoff)

    async def run(self) -> None:
        """Decide each presentation, until cancelled or the source ends."""
        async with asyncio.TaskGroup() as task_group:
            tasks = [task_group.create_task(job(), name=name) for name, job in self.background_tasks.items()]
            try:
                if self.before_start:
                    await self.before_start()
                with contextlib.suppress(EndOfFrames):
                    await self._supervise_device()
            finally:
                self.status.set_phase("stopped")
                for task in tasks:
                    task.cancel()

    async def _supervise_device(self) -> None:
        while True:
            try:
                async with self.source.open():
                    await self._process_presentations()
            except DeviceFault as fault:
                if self.status.device_fault is None:
                    self.reopen_backoff.reset()
                if fault.code != self.status.device_fault:
                    log.error("%s", fault)
                    self.decisions.report_fault(fault)
                self.status.set_phase("fault", fault.code)
                await self.reopen_backoff.wait_after_failure()

    async def _process_presentations(self) -> None:
        while True:
            if self.before_presentation:
                await self.before_presentation()
            presentation = await self.source.next_presentation()
            self.status.set_phase("deciding")
            if not self.operations.claim_presentation(presentation):
                await self.decisions.decide_presentation(presentation)
