"""The capture state machine, which yields one presentation each time a finger is placed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from agent.capture.exposure import ExposureController, ExposureSetting, round_to_pwm_periods
from agent.capture.frame_analysis import ChangeDetector, FrameAnalysis
from agent.capture.frame_reader import FrameReader
from agent.capture.presentation import Presentation
from agent.capture.still_frames import StillFrames
from agent.config import CaptureConfig
from agent.messages.state import Phase
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import CaptureDevice, Frame

_LIFT_FRAME_COUNT = 5
_MIN_AVERAGING_TIME_S = 0.5
_MAX_ADJUSTMENTS = 6
_MIN_DIMMED_SIMILARITY, _MIN_STATIONARY_OVERLAP = 0.8, 0.93
# At a third of the light, a webcam's brightness falls to 0.6. The margin allows for stray light.
_MAX_DIMMED_BRIGHTNESS_RATIO = 0.88
_INITIAL_LASER_FRACTION = 0.5
_LASER_TIMEOUT_S = 3.5


class _State(Enum):
    """Each state has one method, which returns the next state."""

    WAITING_FOR_LIFT = auto()  # -> WAITING_FOR_FINGER
    WAITING_FOR_FINGER = auto()  # -> ILLUMINATING
    ILLUMINATING = auto()  # -> TRACKING
    TRACKING = auto()  # -> TRACKING, ADJUSTING, FINGER_LOST, or COMPLETE on timeout
    ADJUSTING = auto()  # -> TRACKING, VERIFYING
    VERIFYING = auto()  # -> COMPLETE
    FINGER_LOST = auto()  # -> WAITING_FOR_FINGER, COMPLETE
    COMPLETE = auto()


@dataclass
class _Attempt:
    """The data that the states share from the detection of one finger until its presentation."""

    settle_deadline: float = 0
    """On the clock of `Camera.get_time_s`."""
    started_at: float = field(default_factory=time.monotonic)
    analysis: FrameAnalysis | None = None
    """Of the latest fresh frame with a finger."""
    is_stationary: bool = False
    """Whether the finger's mask has stopped moving, so that adjusting the exposure is worthwhile."""
    still_frames: StillFrames = field(default_factory=StillFrames)
    absent_frame_count: int = 0
    adjustment_count: int = 0
    previous_setting: ExposureSetting | None = None
    """The setting of `analysis`, if an adjustment has replaced it and no finger has been detected since."""
    result: Presentation | None = None


class CaptureController:
    """A `PresentationSource` for a camera and its lights.

    A finger yields one presentation until it is lifted, also across faults. `on_phase` is called for every
    frame while waiting, and when a capture starts. `seed` is for tests: the light patterns of a real scanner
    must be unpredictable.
    """

    def __init__(
        self,
        device: CaptureDevice,
        config: CaptureConfig,
        on_phase: Callable[[Phase], None] = lambda _: None,
        seed: int | None = None,
    ) -> None:
        self._camera, self._lights = device.camera, device.lights
        self._config, self._on_phase = config, on_phase
        self._reader = FrameReader(device, config.frame_timeout_s)
        self._exposure = ExposureController(
            device.lights, config.max_exposure_ms, np.random.default_rng(seed)
        )
        self._idle_setting: ExposureSetting | None = None
        self._attempt = _Attempt()
        self._is_lift_required = False
        self._state_handlers = {
            _State.WAITING_FOR_LIFT: self._wait_for_lift,
            _State.WAITING_FOR_FINGER: self._wait_for_finger,
            _State.ILLUMINATING: self._illuminate_finger,
            _State.TRACKING: self._track_finger,
            _State.ADJUSTING: self._adjust_exposure,
            _State.VERIFYING: self._verify_light_response,
            _State.FINGER_LOST: self._handle_lost_finger,
        }

    @property
    def latest_frame(self) -> Frame | None:
        return self._reader.latest_frame

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        # The lights are the inner context, so they turn off before the camera closes.
        async with self._camera, self._lights:
            exposure_ms = await self._reader.start()
            self._idle_setting = self._idle_setting or self._create_idle_setting(exposure_ms)
            yield

    async def next_presentation(self) -> Presentation:
        state = _State.WAITING_FOR_LIFT if self._is_lift_required else _State.WAITING_FOR_FINGER
        while state is not _State.COMPLETE:
            state = await self._state_handlers[state]()
        self._is_lift_required = True
        await self._lights.turn_off()
        assert self._attempt.result
        return self._attempt.result

    async def _wait_for_lift(self) -> _State:
        await self._apply_idle_setting()
        absent_frame_count = 0
        while absent_frame_count < _LIFT_FRAME_COUNT:
            has_finger = await self._detect_finger(await self._reader.read_fresh_frame())
            absent_frame_count = 0 if has_finger else absent_frame_count + 1
            self._on_phase("waiting_for_lift")
        self._is_lift_required = False
        return _State.WAITING_FOR_FINGER

    async def _wait_for_finger(self) -> _State:
        await self._apply_idle_setting()
        change_detector = ChangeDetector()
        while not await self._detect_finger(await self._reader.read_fresh_frame(), change_detector):
            self._on_phase("waiting")
        self._on_phase("capturing")
        self._attempt = _Attempt(self._camera.get_time_s() + self._config.settle_timeout_s)
        return _State.ILLUMINATING

    async def _illuminate_finger(self) -> _State:
        lights, level = self._lights, self._config.light_level
        if lights.laser_channels:
            # Lasers fire once per presentation, even if a fault interrupts it.
            self._is_lift_required = True
            level *= _INITIAL_LASER_FRACTION
        channels = lights.laser_channels or range(lights.channel_count)
        levels = tuple(level * (channel in channels) for channel in range(lights.channel_count))
        await self._reader.apply_setting(replace(self._reader.setting, levels=levels))
        return _State.TRACKING

    async def _track_finger(self) -> _State:
        """Read and analyse one frame."""
        attempt, has_lasers = self._attempt, bool(self._lights.laser_channels)
        is_laser_time_exceeded = has_lasers and time.monotonic() >= attempt.started_at + _LASER_TIMEOUT_S
        if is_laser_time_exceeded or self._camera.get_time_s() >= attempt.settle_deadline:
            return self._complete_as_moved()
        frame, is_fresh = await self._reader.read_frame()
        # While lasers are on, stale frames are analysed too, so that a lifted finger is detected at once.
        if not (is_fresh or (has_lasers and attempt.analysis)):
            return _State.TRACKING
        analysis = await self._analyze_frame(frame)
        if not analysis.has_finger or self._lights.finger_switch is False:
            return await self._handle_absent_frame()
        attempt.absent_frame_count = 0
        if not is_fresh:
            attempt.still_frames.clear()
            return _State.TRACKING
        self._record_finger_frame(frame, analysis)
        return _State.ADJUSTING

    async def _adjust_exposure(self) -> _State:
        attempt, setting = self._attempt, self._reader.setting
        assert attempt.analysis
        if attempt.is_stationary and attempt.adjustment_count < _MAX_ADJUSTMENTS:
            profile = attempt.analysis.brightness
            if next_setting := self._exposure.compute_next_setting(
                setting, profile, attempt.adjustment_count
            ):
                attempt.previous_setting = setting
                attempt.adjustment_count += 1
                attempt.still_frames.clear()
                await self._reader.apply_setting(next_setting)
        return _State.TRACKING if self._needs_more_frames() else _State.VERIFYING

    def _needs_more_frames(self) -> bool:
        """Noise extends the averaging, but never the time for which lasers are on or up to the timeout."""
        has_time = self._camera.get_time_s() + _MIN_AVERAGING_TIME_S < self._attempt.settle_deadline
        return not self._attempt.still_frames.is_complete(has_time and not self._lights.laser_channels)

    async def _verify_light_response(self) -> _State:
        """Dim the lights. An image that does not follow them is not a live image from this scanner."""
        attempt, bright_setting, bright = self._attempt, self._reader.setting, self._attempt.analysis
        assert bright
        await self._reader.apply_setting(self._exposure.sample_dimmed_setting(bright_setting))
        dim = await self._analyze_frame(await self._reader.read_fresh_frame())
        overlap = dim.compute_overlap(bright)
        moved = max(dim.has_finger * overlap, bright.compute_edge_correlation(dim)) < _MIN_DIMMED_SIMILARITY
        if not moved:
            ratio = dim.thumbnail[bright.mask].mean() / bright.thumbnail[bright.mask].mean()
            if not ratio <= _MAX_DIMMED_BRIGHTNESS_RATIO:
                self._is_lift_required = True
                message = f"the image does not follow the lights: dimming left {ratio:.0%} of its brightness"
                raise DeviceFault(FaultCode.LIGHT_IGNORED, message)
            if overlap > _MIN_STATIONARY_OVERLAP:
                self._exposure.add_observation(
                    bright_setting, bright.brightness, self._reader.setting, dim.brightness
                )
        sample = attempt.still_frames.compute_average()
        attempt.result = Presentation(
            sample, attempt.started_at, moved, bright_setting.levels, attempt.adjustment_count
        )
        return _State.COMPLETE

    async def _handle_lost_finger(self) -> _State:
        """With lasers or a pressed switch, whatever triggered the attempt must be removed before the next."""
        await self._lights.turn_off()
        if self._lights.laser_channels or self._lights.finger_switch:
            return self._complete_as_moved()
        return _State.WAITING_FOR_FINGER

    async def _handle_absent_frame(self) -> _State:
        attempt = self._attempt
        attempt.absent_frame_count += 1
        attempt.still_frames.clear()
        if attempt.absent_frame_count >= (1 if self._lights.laser_channels else _LIFT_FRAME_COUNT):
            return _State.FINGER_LOST
        if attempt.absent_frame_count > 1 and attempt.previous_setting:
            # The last adjustment may have made the finger undetectable: revert it, and adjust no further.
            await self._reader.apply_setting(attempt.previous_setting)
            attempt.previous_setting, attempt.adjustment_count = None, _MAX_ADJUSTMENTS
        return _State.TRACKING

    def _record_finger_frame(self, frame: Frame, analysis: FrameAnalysis) -> None:
        attempt, previous = self._attempt, self._attempt.analysis
        if not attempt.still_frames.add_frame(frame, analysis):
            return
        if previous:
            attempt.is_stationary = analysis.compute_overlap(previous) > _MIN_STATIONARY_OVERLAP
            if attempt.is_stationary and attempt.previous_setting:
                self._exposure.add_observation(
                    attempt.previous_setting, previous.brightness, self._reader.setting, analysis.brightness
                )
        attempt.analysis, attempt.previous_setting = analysis, None

    def _complete_as_moved(self) -> _State:
        assert self._reader.latest_frame
        self._attempt.result = Presentation(self._reader.latest_frame, self._attempt.started_at, moved=True)
        return _State.COMPLETE

    def _create_idle_setting(self, exposure_ms: float | None) -> ExposureSetting:
        """The LEDs are on to detect a finger, unless a switch does that. Lasers are off."""
        lights = self._lights
        level = self._config.light_level if lights.finger_switch is None else 0.0
        levels = tuple(
            level * (channel not in lights.laser_channels) for channel in range(lights.channel_count)
        )
        return ExposureSetting(levels, exposure_ms and round_to_pwm_periods(exposure_ms, lights.pwm_hz))

    async def _apply_idle_setting(self) -> None:
        assert self._idle_setting
        await self._reader.apply_setting(self._idle_setting)
        # Keep the exposure as the camera quantised it, so that it is not set again needlessly.
        self._idle_setting = self._reader.setting

    async def _detect_finger(self, frame: Frame, change_detector: ChangeDetector | None = None) -> bool:
        if self._lights.finger_switch is not None:
            return self._lights.finger_switch
        if change_detector and not change_detector.needs_analysis(frame):
            return False
        return (await self._analyze_frame(frame)).has_finger

    async def _analyze_frame(self, frame: Frame) -> FrameAnalysis:
        analysis = await asyncio.to_thread(FrameAnalysis.from_frame, frame)
        if analysis.has_finger:
            self._reader.reject_replayed_frame()
        return analysis
