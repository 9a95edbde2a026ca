"""A real-time simulated capture device. Frames reflect the light levels and exposure after a latency."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import Self

import numpy as np

from crossvein.arrays import Array
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Camera, CaptureDevice, EndOfFrames, Frame, Lights
from sim.anatomy import FingerModel
from sim.pose import Pose, sample_pose
from sim.render import Scene, render_finger
from sim.scanner import Scanner

_Step = tuple[Scene | None, str | None]
_REAL_TIME_FPS = 30
_MIN_CAPTURE_FRAMES, _REACTION_FRAMES = 6, 8
_EMPTY_FRAME_COUNT = 4


class Fault(StrEnum):
    FROZEN_FEED = "frozen_feed"
    LOST_CAMERA = "lost_camera"
    HUNG_CAMERA = "hung_camera"
    DEAD_LIGHT = "dead_light"
    STUCK_LIGHT = "stuck_light"
    LOST_LIGHTS = "lost_lights"


@dataclass(frozen=True)
class SimulatedPresentation:
    """One presentation. Durations are frame counts, so the frame sequence does not depend on CPU speed."""

    finger: FingerModel | None
    label: str | None = None
    visit: int = 2
    away_frames: int = 12
    arrive_frames: int = 8
    rest_frames: int = 45
    leave_frames: int = 4
    scanner: Scanner | None = None
    """If set, replaces the camera's scanner from this presentation on."""
    roll_deg: float | None = None
    """The roll that the user aims for. None gives the random roll of the scanner's guide."""
    leaves_after_capture: bool = False
    """Whether the finger is lifted before `rest_frames` when the lights turn off, as after a capture."""
    is_cancelled: Callable[[], bool] = bool
    """Polled before each frame, on the rendering thread. True removes the finger."""


class SimulatedLights(Lights):
    def __init__(self, channel_count: int, faults: set[Fault], lasers: Sequence[int] = ()) -> None:
        super().__init__(channel_count, lasers)
        self._faults, self._output_levels = faults, self.levels
        self.turn_off_count = 0

    @property
    def emitted_levels(self) -> tuple[float, ...]:
        """The physical output of each channel, which differs from `levels` under a fault."""
        is_dark = self._faults & {Fault.DEAD_LIGHT, Fault.LOST_LIGHTS}
        return (0.0,) * self.channel_count if is_dark else self._output_levels

    async def __aexit__(self, *_: object) -> None:
        self._output_levels = self.levels = (0.0,) * self.channel_count

    async def turn_off(self) -> None:
        self.turn_off_count += 1
        await super().turn_off()

    async def refresh_watchdog(self) -> None:
        if Fault.LOST_LIGHTS in self._faults:
            raise DeviceFault(FaultCode.LIGHTS_LOST, "the simulated lights are unplugged")

    async def _apply_levels(self, levels: tuple[float, ...]) -> None:
        await self.refresh_watchdog()
        self._output_levels = (0.5,) * self.channel_count if Fault.STUCK_LIGHT in self._faults else levels


class SimulatedCamera(Camera):
    """Renders `presentations` at `fps`. Add a `Fault` to `faults` to inject it; discard it to clear it."""

    def __init__(
        self,
        scanner: Scanner,
        presentations: Iterator[SimulatedPresentation],
        seed: int = 0,
        fps: float = 30,
        lag_frames: int = 3,
        lasers: Sequence[int] = (),
    ) -> None:
        self.faults: set[Fault] = set()
        self.lights = SimulatedLights(len(scanner.light.levels), self.faults, lasers)
        self.rested_at = 0.0
        """The `time.monotonic` time at which the latest finger stopped moving."""
        self._scanner, self._presentations, self._period_s = scanner, presentations, 1 / fps
        self._rng = np.random.default_rng(seed)
        self._steps: Iterator[_Step] = iter(())
        self._exposure_ms = scanner.sensor.exposure_ms
        self._pending_settings = deque([(self.lights.levels, self._exposure_ms, 0.0)] * lag_frames)
        self._next_frame_at = 0.0
        self._last_frame: Frame | None = None
        self._frame_count = 0
        self._last_read_at = time.monotonic()
        self._lag_s = 0.0

    def create_device(self, model: str) -> CaptureDevice:
        """Combine this camera and its lights into a device of origin `simulated`."""
        return CaptureDevice(self, self.lights, "simulated", model)

    def end_presentation(self) -> None:
        """Remove the current finger before the next frame."""
        self._steps = iter(())

    def get_time_s(self) -> float:
        """Return the scene's time, which falls behind `time.monotonic` while frames are read too slowly."""
        return time.monotonic() - self._lag_s - self._get_overrun_s()

    def _get_overrun_s(self) -> float:
        """Return by how much the interval since the last frame exceeds a real camera's."""
        return max(time.monotonic() - self._last_read_at - max(self._period_s, 1 / _REAL_TIME_FPS), 0)

    async def __aenter__(self) -> Self:
        self._check_connected()
        return self

    async def read(self) -> Frame:
        self._next_frame_at = max(self._next_frame_at + self._period_s, time.monotonic())
        await asyncio.sleep(self._next_frame_at - time.monotonic())
        self._lag_s, self._last_read_at = self._lag_s + self._get_overrun_s(), time.monotonic()
        self._check_connected()
        if Fault.HUNG_CAMERA in self.faults:
            await asyncio.Event().wait()
        if Fault.FROZEN_FEED in self.faults and self._last_frame:
            return replace(self._last_frame, captured_at=time.monotonic())
        self._pending_settings.append((self.lights.emitted_levels, self._exposure_ms, time.monotonic()))
        self._last_frame = await asyncio.to_thread(self._render_frame, *self._pending_settings.popleft())
        return self._last_frame

    async def set_exposure(self, exposure_ms: float) -> float:
        self._check_connected()
        self._exposure_ms = exposure_ms
        return exposure_ms

    def _check_connected(self) -> None:
        if Fault.LOST_CAMERA in self.faults:
            raise DeviceFault(FaultCode.CAMERA_LOST, "the simulated camera is unplugged")

    def _render_frame(self, levels: tuple[float, ...], exposure_ms: float, exposed_at: float) -> Frame:
        while (step := next(self._steps, None)) is None:
            if (presentation := next(self._presentations, None)) is None:
                raise EndOfFrames
            self._scanner = presentation.scanner or self._scanner
            self._steps = self._animate(presentation)
        scene, label = step
        self._frame_count += 1
        if scene:
            image = scene.render_frame(self._rng, levels, exposure_ms).image
        else:
            image = _render_empty_frame(
                self._scanner, levels, exposure_ms, self._frame_count % _EMPTY_FRAME_COUNT
            )
        return Frame(image, exposed_at, exposure_ms, source=label, bit_depth=self._scanner.sensor.bits)

    def _animate(self, presentation: SimulatedPresentation) -> Iterator[_Step]:
        for step in self._generate_steps(presentation):
            if presentation.is_cancelled():
                return
            yield step

    def _generate_steps(self, presentation: SimulatedPresentation) -> Iterator[_Step]:
        """Yield one step per frame: no finger, insertion, rest and withdrawal."""
        scanner = self._scanner
        rest_pose = sample_pose(self._rng, scanner.guide, presentation.visit)
        if presentation.roll_deg is not None:
            rest_pose = replace(rest_pose, roll_deg=presentation.roll_deg + rest_pose.roll_deg / 4)
        travel_mm, entry_tilt_deg = (
            scanner.optics.centre_mm + scanner.optics.field_mm / 2,
            self._rng.normal(0, 4),
        )

        def create_step(displacement: float) -> _Step:
            pose = replace(
                rest_pose,
                along_mm=float(rest_pose.along_mm + displacement * travel_mm),
                tilt_deg=float(rest_pose.tilt_deg + displacement * entry_tilt_deg),
            )
            return Scene(scanner, presentation.finger, pose), presentation.label

        yield from [(None, None)] * presentation.away_frames
        if presentation.finger is None:
            return
        yield from map(create_step, np.linspace(1, 0, presentation.arrive_frames, endpoint=False) ** 2)
        self.rested_at = time.monotonic()
        yield from self._hold_finger(presentation, create_step(0))
        yield from map(create_step, np.linspace(1, 0, presentation.leave_frames, endpoint=False)[::-1])

    def _hold_finger(self, presentation: SimulatedPresentation, step: _Step) -> Iterator[_Step]:
        # The lights also turn off when the agent loses a finger during its insertion.
        yield from [step] * min(presentation.rest_frames, _MIN_CAPTURE_FRAMES)
        turn_off_count = self.lights.turn_off_count
        for _ in range(presentation.rest_frames - _MIN_CAPTURE_FRAMES):
            if presentation.leaves_after_capture and self.lights.turn_off_count > turn_off_count:
                yield from [step] * _REACTION_FRAMES
                return
            yield step


@lru_cache(maxsize=2 * _EMPTY_FRAME_COUNT)
def _render_empty_frame(scanner: Scanner, levels: tuple[float, ...], exposure_ms: float, index: int) -> Array:
    """Cached: an idle simulation cycles through a few noise seeds and renders nothing."""
    return render_finger(scanner, None, Pose(), np.random.default_rng(index), levels, exposure_ms).image
