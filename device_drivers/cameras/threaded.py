"""Runs a blocking camera driver on a thread that reads continuously, so that no stale frame is queued."""

import asyncio
import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import cv2

from device_drivers.cameras.stream import CameraStream, fit_size
from device_drivers.faults import DeviceFault, FaultCode, translate_errors
from device_drivers.interfaces import Camera, Frame
from device_drivers.settings import CameraSettings

MAX_BLOCKED_THREADS = 8
CLOSE_TIMEOUT_S = 1


class ThreadedCamera(Camera):
    """Each `async with` has its own stream and thread, so a blocked thread does not prevent reopening."""

    def __init__(
        self, stream_type: Callable[[CameraSettings], CameraStream], settings: CameraSettings
    ) -> None:
        self._stream_type, self._settings = stream_type, settings
        self._threads: list[_CaptureThread] = []

    async def __aenter__(self) -> Self:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) >= MAX_BLOCKED_THREADS:
            raise DeviceFault(
                FaultCode.CAMERA_TIMEOUT,
                f"{len(self._threads)} capture threads are blocked in the camera driver: restart the agent",
            )
        stream = self._stream_type(self._settings)
        self._threads.append(thread := _CaptureThread(stream))
        thread.start()
        try:
            async with asyncio.timeout(stream.open_timeout_s):
                await thread.read_frame()
        except BaseException as error:
            await thread.stop()
            if isinstance(error, TimeoutError):
                message = f"the camera sent no frames within {stream.open_timeout_s:g} s of opening"
                raise DeviceFault(FaultCode.CAMERA_TIMEOUT, message) from None
            raise
        self.focus_range = stream.focus_range
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._threads[-1].stop()

    async def read(self) -> Frame:
        return await self._threads[-1].read_frame()

    async def set_exposure(self, exposure_ms: float) -> float | None:
        thread = self._threads[-1]
        return await thread.call(lambda: thread.set_exposure(exposure_ms))

    async def set_focus(self, position: float) -> None:
        thread = self._threads[-1]
        await thread.call(lambda: thread.stream.set_focus(position))


class _CaptureThread(threading.Thread):
    """Owns one stream, and passes its latest frame or fault to the event loop."""

    def __init__(self, stream: CameraStream) -> None:
        # A daemon thread, because a blocked driver must not prevent the process from exiting.
        super().__init__(name="camera", daemon=True)
        self.stream = stream
        self._loop = asyncio.get_running_loop()
        self._stop_requested = threading.Event()
        self._pending_calls: deque[Callable[[], None]] = deque()
        self._latest_result: Frame | DeviceFault | None = None
        self._result_available = asyncio.Event()
        self._unsettled_frame_count = stream.exposure_latency_frames

    async def read_frame(self) -> Frame:
        await self._result_available.wait()
        if isinstance(self._latest_result, DeviceFault):
            raise DeviceFault(self._latest_result.code, str(self._latest_result))
        self._result_available.clear()
        assert self._latest_result
        return self._latest_result

    async def call[Result](self, function: Callable[[], Result]) -> Result:
        """Run `function` on this thread between two frames, and return its result."""
        results: list[Result] = []
        self._pending_calls.append(lambda: results.append(function()))
        while not results:
            await self.read_frame()
        return results[0]

    async def stop(self) -> None:
        self._stop_requested.set()
        try:
            await asyncio.to_thread(self.join, CLOSE_TIMEOUT_S)
        finally:
            self.stream.abort()
        await asyncio.to_thread(self.join, CLOSE_TIMEOUT_S)

    def set_exposure(self, exposure_ms: float) -> float | None:
        self._unsettled_frame_count = self.stream.exposure_latency_frames
        return self.stream.set_exposure(exposure_ms)

    def run(self) -> None:
        try:
            with (
                translate_errors(FaultCode.CAMERA_LOST, "the camera failed"),
                contextlib.ExitStack() as cleanup,
            ):
                self.stream.open(cleanup)
                while not self._stop_requested.is_set():
                    while self._pending_calls:
                        self._pending_calls.popleft()()
                    self._post_result(self._grab_frame())
        except DeviceFault as fault:
            self._post_result(fault)

    def _grab_frame(self) -> Frame:
        frame = self.stream.grab_frame()
        if self._unsettled_frame_count and frame.exposure_ms is not None:
            self._unsettled_frame_count -= 1
            frame = replace(frame, exposure_ms=math.nan)
        height, width = frame.image.shape
        if (size := fit_size((width, height), self.stream.settings.pixels)) != (width, height):
            frame = replace(frame, image=cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA))
        return frame

    def _post_result(self, result: Frame | DeviceFault) -> None:
        def store_result() -> None:
            self._latest_result = result
            self._result_available.set()

        # A thread that was blocked can outlive its event loop.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(store_result)
