"""Base class of the hardware light drivers. One worker thread serialises I/O, so turning off comes last."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Self

from device_drivers.faults import DeviceFault, FaultCode, translate_errors
from device_drivers.interfaces import Lights
from device_drivers.settings import LightSettings


class BlockingLights(Lights, ABC):
    """Subclasses implement the blocking methods, which all run on the worker thread."""

    check_interval_s = 1.0

    def __init__(self, settings: LightSettings) -> None:
        super().__init__(
            len(settings.outputs), [settings.outputs.index(output) for output in settings.lasers]
        )
        self.settings = settings
        self.finger_switch = False if settings.finger_switch else None
        self._executor = ThreadPoolExecutor(1, "lights")
        self._cleanup = ExitStack()
        self._checked_at = 0.0

    @abstractmethod
    def _connect(self, cleanup: ExitStack) -> None:
        """Open the device. Register each resource's release with `cleanup`."""

    @abstractmethod
    def _write_levels(self, levels: tuple[float, ...]) -> None: ...

    def _check_device(self) -> None:
        """Raise if the device is unreachable, or its outputs no longer equal `levels`."""

    async def __aenter__(self) -> Self:
        def open_device() -> None:
            self._connect(self._cleanup)
            self._cleanup.callback(self._write_levels, (0.0,) * self.channel_count)

        try:
            await self._run_in_worker(open_device)
            return await super().__aenter__()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.levels = (0.0,) * self.channel_count
        # An unreachable device is turned off by its own timeout, or when it is next opened.
        with suppress(DeviceFault):
            await self._run_in_worker(self._cleanup.close)

    async def refresh_watchdog(self) -> None:
        if time.monotonic() - self._checked_at >= self.check_interval_s:
            self._checked_at = time.monotonic()
            await self._run_in_worker(self._check_device)

    async def _apply_levels(self, levels: tuple[float, ...]) -> None:
        await self._run_in_worker(lambda: self._write_levels(levels))

    async def _run_in_worker(self, function: Callable[[], None]) -> None:
        def call_function() -> DeviceFault | None:
            # Returned, not raised: asyncio logs a shielded future's exception if its caller was cancelled.
            try:
                with translate_errors(
                    FaultCode.LIGHTS_LOST, f"the {self.settings.driver} light driver failed"
                ):
                    function()
            except DeviceFault as fault:
                return fault
            return None

        # Without the shield, a second cancellation could discard the call that turns the lights off.
        if fault := await asyncio.shield(
            asyncio.get_running_loop().run_in_executor(self._executor, call_function)
        ):
            raise fault


def quantize_level(level: float, max_duty: int) -> int:
    """Convert `level` (0 to 1) to a duty from 0 to `max_duty`. A positive level gives at least 1."""
    return max(round(level * max_duty), int(level > 0))
