"""Checks that the camera and each light respond to their controls."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

import cv2
import numpy as np

from agent.capture.exposure import ExposureSetting, round_to_pwm_periods
from agent.capture.frame_analysis import FrameAnalysis
from agent.capture.frame_reader import FrameReader
from agent.config import CaptureConfig
from agent.setup.check_result import CheckResult, create_result
from agent.setup.image_metrics import measure_banding, measure_brightness_gain, measure_sharpness
from crossvein.arrays import Array
from device_drivers.faults import DeviceFault
from device_drivers.interfaces import CaptureDevice, Frame

MIN_FPS = 10
_FPS_FRAME_COUNT = 10
_MIN_BRIGHTNESS_GAIN = 0.015
_MAX_BANDING = 0.01
_COARSE_FOCUS_STEPS, _FINE_FOCUS_STEPS = 13, 7
# The control latency plus the travel time of the lens.
_FOCUS_SETTLE_FRAMES = 9
_MIN_RELATIVE_SHARPNESS = 0.8


class _FingerRequiredError(Exception):
    """A check needs a finger on the scanner, and there is none."""


async def check_device(device: CaptureDevice, config: CaptureConfig) -> AsyncIterator[CheckResult]:
    """Open `device` and yield the result of each check. A `DeviceFault` ends the checks as a problem."""
    reader, component = FrameReader(device, config.frame_timeout_s), "camera"
    try:
        async with device.camera:
            exposure_ms = await reader.start()
            yield await _check_frame_rate(reader)
            component = "lights"
            async with device.lights:
                checks = _ImagingChecks(device, reader, config.light_level, exposure_ms)
                async for result in checks.run_checks():
                    yield result
    except DeviceFault as fault:
        component = "camera" if fault.code.startswith("camera") else component
        yield CheckResult(
            component, "problem", f"{fault} ({fault.code}); a running agent must be stopped first"
        )


async def _check_frame_rate(reader: FrameReader) -> CheckResult:
    started_at = time.monotonic()
    frames = [await reader.read_fresh_frame() for _ in range(_FPS_FRAME_COUNT)]
    fps = len(frames) / (time.monotonic() - started_at)
    height, width = frames[-1].image.shape[:2]
    observation = f"{width} x {height} at {fps:.0f} frames a second"
    return create_result(
        "camera", fps >= MIN_FPS, observation, f"{MIN_FPS} are required; reduce camera.pixels"
    )


class _ImagingChecks:
    """The checks that use the lights. They are on only while frames are captured."""

    def __init__(
        self, device: CaptureDevice, reader: FrameReader, level: float, exposure_ms: float | None
    ) -> None:
        self._camera, self._lights, self._reader, self._level = device.camera, device.lights, reader, level
        self._channels = np.arange(self._lights.channel_count)
        self._is_laser = np.isin(self._channels, self._lights.laser_channels)
        self._led_levels = level * ~self._is_laser
        has_only_lasers = self._is_laser.any() and self._is_laser.all()
        self._imaging_levels = level / 2 * self._is_laser if has_only_lasers else self._led_levels
        self._exposure_ms = exposure_ms and round_to_pwm_periods(exposure_ms, self._lights.pwm_hz)

    async def run_checks(self) -> AsyncIterator[CheckResult]:
        (dark_image,) = await self._capture_images(0 * self._led_levels)
        checks = {
            f"light {channel + 1} of {len(self._channels)}": partial(self._check_light, channel, dark_image)
            for channel in self._channels.tolist()
        }
        checks |= {"banding": partial(self._check_banding), "exposure": partial(self._check_exposure)}
        if self._camera.focus_range:
            checks["focus"] = partial(self._check_focus, self._camera.focus_range)
        for name, check in checks.items():
            try:
                yield await check(name)
            except _FingerRequiredError:
                yield CheckResult(name, "warning", "not tested: this check requires a finger on the scanner")

    async def _check_light(self, channel: int, dark_image: Array, name: str) -> CheckResult:
        (image,) = await self._capture_images(self._level * (self._channels == channel))
        gain = measure_brightness_gain(dark_image, image)
        observation = f"brightens the image by {gain:.0%} of full scale"
        remedy = "check its wiring, and run this with a finger on the scanner"
        return create_result(name, gain > _MIN_BRIGHTNESS_GAIN, observation, remedy)

    async def _check_banding(self, name: str) -> CheckResult:
        amplitude = measure_banding(await self._capture_images(self._imaging_levels, frame_count=6))
        remedy = "use faster PWM, raise camera.exposure_ms, or block room light"
        return create_result(name, amplitude < _MAX_BANDING, f"rows flicker by {amplitude:.1%}", remedy)

    async def _check_exposure(self, name: str) -> CheckResult:
        if self._exposure_ms is None:
            return CheckResult(
                name, "warning", "the camera has no exposure control, so only the lights adjust"
            )
        (long_image,) = await self._capture_images(self._imaging_levels)
        (short_image,) = await self._capture_images(self._imaging_levels, exposure_ms=self._exposure_ms / 3)
        gain = measure_brightness_gain(short_image, long_image)
        remedy = "put a finger on the scanner, and check that the camera's automatic exposure is off"
        return create_result(
            name, gain > _MIN_BRIGHTNESS_GAIN, f"tripling it adds {gain:.0%} of full scale", remedy
        )

    async def _check_focus(self, focus_range: tuple[float, float], name: str) -> CheckResult:
        """Search for the sharpest lens position, and compare it with the configured one."""
        configured_frames = await self._capture_frames(self._imaging_levels, frame_count=2)
        coarse_positions, step = np.linspace(*focus_range, _COARSE_FOCUS_STEPS, retstep=True)
        frames_by_position = await self._sweep_focus(coarse_positions)
        # A defocused finger may be undetectable, so the mask comes from the frame that is sharpest overall.
        sharpest_frames = max(frames_by_position.values(), key=_measure_frame_sharpness)
        analysis = await asyncio.to_thread(FrameAnalysis.from_frame, sharpest_frames[0])
        if not analysis.has_finger:
            raise _FingerRequiredError
        mask = cv2.resize(analysis.logits, analysis.image.shape[::-1]) > 0

        def measure_position(position: float) -> float:
            return _measure_frame_sharpness(frames_by_position[position], mask)

        best_position = max(frames_by_position, key=measure_position)
        fine_positions = best_position + np.linspace(-step, step, _FINE_FOCUS_STEPS + 2)[1:-1]
        frames_by_position |= await self._sweep_focus(np.unique(np.clip(fine_positions, *focus_range)))
        best_position = max(frames_by_position, key=measure_position)
        relative_sharpness = _measure_frame_sharpness(configured_frames, mask) / (
            measure_position(best_position) + 1e-12
        )
        observation = (
            f"sharpest at {best_position:.1f}; the current setting reaches {min(relative_sharpness, 1):.0%}"
        )
        remedy = f"set focus = {best_position:.1f} under [camera]"
        if best_position >= focus_range[1]:
            remedy += ", and move the camera away from the finger, as this is the near limit of its lens"
        return create_result(name, relative_sharpness >= _MIN_RELATIVE_SHARPNESS, observation, remedy)

    async def _sweep_focus(self, positions: Array) -> dict[float, list[Frame]]:
        frames_by_position = {}
        for position in positions.tolist():
            await self._reader.set_focus(position)
            for _ in range(_FOCUS_SETTLE_FRAMES):
                await self._reader.read_frame()
            frames_by_position[position] = await self._capture_frames(self._imaging_levels, frame_count=2)
        return frames_by_position

    async def _capture_images(
        self, levels: Array, frame_count: int = 1, exposure_ms: float | None = None
    ) -> list[Array]:
        frames = await self._capture_frames(levels, frame_count, exposure_ms)
        return [frame.normalize_image() for frame in frames]

    async def _capture_frames(
        self, levels: Array, frame_count: int = 1, exposure_ms: float | None = None
    ) -> list[Frame]:
        """Raises `_FingerRequiredError` instead of turning on a laser without a finger."""
        if levels[self._is_laser].any() and not await self._detect_finger():
            raise _FingerRequiredError
        await self._reader.apply_setting(
            ExposureSetting(tuple(levels.tolist()), exposure_ms or self._exposure_ms)
        )
        frames = [await self._reader.read_fresh_frame() for _ in range(frame_count)]
        await self._lights.turn_off()
        return frames

    async def _detect_finger(self) -> bool:
        (frame,) = await self._capture_frames(self._led_levels)
        if self._lights.finger_switch is not None:
            return self._lights.finger_switch
        return (await asyncio.to_thread(FrameAnalysis.from_frame, frame)).has_finger


def _measure_frame_sharpness(frames: list[Frame], mask: Array | None = None) -> float:
    first_image, second_image = (frame.normalize_image() for frame in frames)
    return measure_sharpness(first_image, second_image, mask)
