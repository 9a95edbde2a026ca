"""Camera and light interfaces, implemented by hardware drivers and by the simulator."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from crossvein.arrays import Array
from crossvein.image import normalize_intensity
from device_drivers.faults import DeviceFault
from device_drivers.origin import Origin as Origin


class EndOfFrames(Exception):
    """A finite frame source is exhausted."""


@dataclass(frozen=True)
class Frame:
    image: Array
    captured_at: float
    """Lower bound on the start of the exposure, on the `time.monotonic` clock."""
    exposure_ms: float | None = None
    """The reported exposure: None if it is not adjustable, NaN while a change is pending."""
    source: str | None = None
    """The file name or label of a replayed or simulated frame."""
    fault: DeviceFault | None = None
    """Why this frame has no image, when the device itself still works."""
    bit_depth: int | None = None
    """Significant bits per pixel, as the driver reports them; None for an image file."""

    def normalize_image(self) -> Array:
        """Return the image at the size of a sample, scaled so that 1 is the camera's full scale."""
        return normalize_intensity(self.image, self.bit_depth)


class Camera(ABC):
    """Streams frames inside `async with`, which may be entered again after a fault."""

    focus_range: tuple[float, float] | None = None
    """Limits of `set_focus` while the camera is open; None if its focus cannot be searched."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    @abstractmethod
    async def read(self) -> Frame:
        """Wait for the next frame. Raises `DeviceFault` or `EndOfFrames`."""

    async def set_exposure(self, exposure_ms: float) -> float | None:
        """Request `exposure_ms`. Return the value that frames will report, or None if it is fixed."""
        return None

    def get_time_s(self) -> float:
        """Return the time of the imaged scene. Only a simulation can fall behind `time.monotonic`."""
        return time.monotonic()

    async def set_focus(self, position: float) -> None:
        """Start moving the lens to `position`, which lies within `focus_range`."""
        return


class Lights:
    """Dimmable channels, turned off on entering `async with` and on leaving it for any reason.

    The base class has no channels, and represents lights that are always on.
    """

    pwm_hz: float | None = None
    finger_switch: bool | None = None
    """Whether the finger switch was pressed at the last call; None if there is no switch."""

    def __init__(self, channel_count: int = 0, laser_channels: Sequence[int] = ()) -> None:
        self.channel_count, self.laser_channels = channel_count, tuple(laser_channels)
        self.levels = (0.0,) * channel_count
        self.changed_at = 0.0
        """When the output last changed, on the `time.monotonic` clock. Earlier frames are stale."""

    async def __aenter__(self) -> Self:
        await self.turn_off()
        self.changed_at = time.monotonic()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.turn_off()

    async def turn_off(self) -> None:
        """Set every channel to level 0."""
        await self.set_levels([0.0] * self.channel_count)

    async def set_levels(self, levels: Sequence[float]) -> None:
        """Set one level from 0 to 1 per channel. Raises `ValueError` or `DeviceFault`."""
        if len(levels) != self.channel_count or not all(0 <= level <= 1 for level in levels):
            raise ValueError(f"expected {self.channel_count} levels from 0 to 1, got {levels}")
        await self._apply_levels(tuple(levels))
        if tuple(levels) != self.levels:
            self.levels, self.changed_at = tuple(levels), time.monotonic()

    async def refresh_watchdog(self) -> None:
        """Reset the controller's command timeout and check the connection. Call it once per frame."""

    async def _apply_levels(self, levels: tuple[float, ...]) -> None:
        pass


@dataclass(frozen=True)
class CaptureDevice:
    """A camera and the lights that illuminate its field of view."""

    camera: Camera
    lights: Lights
    origin: Origin
    model: str
