"""Reads a device's frames, classifies them as fresh or stale, and detects frozen and replayed streams."""

import asyncio
import math
import time
import zlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent.capture.exposure import ExposureSetting
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import CaptureDevice, Frame

_DIGEST_HISTORY_LENGTH = 20_000
_MAX_REPEATED_FRAMES = 10
_MAX_UNIFORM_VALUE_COUNT = 16
_LASER_FRAME_TIMEOUT_S = 1.0


class FrameReader:
    """A frame is fresh if it was exposed entirely with `setting`. Every method may raise `DeviceFault`."""

    def __init__(self, device: CaptureDevice, frame_timeout_s: float) -> None:
        self._camera, self._lights, self._frame_timeout_s = device.camera, device.lights, frame_timeout_s
        self._setting = ExposureSetting((), None)
        self._latest_frame: Frame | None = None
        self._last_fresh_at = 0.0
        self._latest_digest, self._repeat_count = (0, 0), 0
        self._finger_digests: deque[tuple[int, int]] = deque(maxlen=_DIGEST_HISTORY_LENGTH)

    @property
    def setting(self) -> ExposureSetting:
        """The current light levels, and the exposure that the camera accepted."""
        return self._setting

    @property
    def latest_frame(self) -> Frame | None:
        return self._latest_frame

    async def start(self) -> float | None:
        """Call this after opening the camera. Return its initial exposure in ms, or None if that is fixed."""
        self._store_setting(ExposureSetting(self._lights.levels, None))
        frame, _ = await self.read_frame()
        while math.isnan(frame.exposure_ms or 0):
            frame, _ = await self.read_frame()
        return frame.exposure_ms

    async def apply_setting(self, setting: ExposureSetting) -> None:
        """Set the light levels, and the exposure unless `setting.exposure_ms` is None."""
        exposure_ms = self._setting.exposure_ms
        await self._lights.set_levels(setting.levels)
        if setting.exposure_ms and setting.exposure_ms != exposure_ms:
            async with self._limit_camera_call(
                f"the camera did not accept exposure_ms = {setting.exposure_ms:.3g}"
            ):
                exposure_ms = await self._camera.set_exposure(setting.exposure_ms)
        self._store_setting(ExposureSetting(setting.levels, exposure_ms))

    async def set_focus(self, position: float) -> None:
        """Start moving the lens to `position`."""
        async with self._limit_camera_call(f"the camera did not accept focus = {position:g}"):
            await self._camera.set_focus(position)

    async def read_frame(self) -> tuple[Frame, bool]:
        """Return the next frame, and whether it is fresh."""
        async with self._limit_camera_call("the camera sent no frames"):
            self._latest_frame = frame = await self._camera.read()
        self._update_digest(frame)
        # The light controller's timeout is reset only here, so the lights turn off when frames stop.
        await self._lights.refresh_watchdog()
        return frame, self._check_freshness(frame)

    async def read_fresh_frame(self) -> Frame:
        """Return the next fresh frame, discarding stale ones."""
        while True:
            frame, is_fresh = await self.read_frame()
            if is_fresh:
                return frame

    def reject_replayed_frame(self) -> None:
        """Raise if the latest frame was received before. Call it for each frame that shows a finger."""
        if self._repeat_count:
            raise DeviceFault(FaultCode.FROZEN_FEED, "the camera repeats one frame")
        if self._latest_digest in self._finger_digests:
            raise DeviceFault(FaultCode.REPLAYED_FEED, "the camera repeats earlier frames")
        self._finger_digests.append(self._latest_digest)

    def _store_setting(self, setting: ExposureSetting) -> None:
        self._setting, self._last_fresh_at = setting, time.monotonic()

    def _update_digest(self, frame: Frame) -> None:
        pixels = frame.image[::3, ::3].tobytes()
        digest = zlib.crc32(pixels), zlib.adler32(pixels)
        self._repeat_count = self._repeat_count + 1 if digest == self._latest_digest else 0
        self._latest_digest = digest
        # Sensor noise makes consecutive frames differ, unless they are entirely black or clipped.
        if self._repeat_count >= _MAX_REPEATED_FRAMES and len(set(pixels)) > _MAX_UNIFORM_VALUE_COUNT:
            raise DeviceFault(FaultCode.FROZEN_FEED, "the camera repeats one frame")

    def _check_freshness(self, frame: Frame) -> bool:
        """Return whether `frame` is fresh. Raise if no frame has been fresh within the timeout."""
        expected_ms = self._setting.exposure_ms
        exposure_matches = not expected_ms or math.isclose(
            frame.exposure_ms or 0, expected_ms, rel_tol=0.05, abs_tol=0.03
        )
        if exposure_matches and frame.captured_at >= self._lights.changed_at:
            self._last_fresh_at = time.monotonic()
            return True
        if time.monotonic() <= self._last_fresh_at + self._get_timeout_s():
            return False
        if exposure_matches:
            raise DeviceFault(
                FaultCode.STALE_FRAMES, "the camera's frames are older than the last light change"
            )
        message = f"the camera reports exposure_ms = {frame.exposure_ms or 0:.3g}, expected {expected_ms:.3g}"
        raise DeviceFault(FaultCode.EXPOSURE_IGNORED, message)

    @asynccontextmanager
    async def _limit_camera_call(self, failure: str) -> AsyncIterator[None]:
        timeout_s = self._get_timeout_s()
        try:
            async with asyncio.timeout(timeout_s):
                yield
        except TimeoutError:
            raise DeviceFault(FaultCode.CAMERA_TIMEOUT, f"{failure} within {timeout_s:g} s") from None

    def _get_timeout_s(self) -> float:
        is_laser_on = any(self._lights.levels[channel] for channel in self._lights.laser_channels)
        return min(self._frame_timeout_s, _LASER_FRAME_TIMEOUT_S) if is_laser_on else self._frame_timeout_s
