"""The blocking interface that each camera driver implements, and helpers for it."""

import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import ExitStack

from device_drivers.interfaces import Frame
from device_drivers.settings import CameraSettings

GRAB_TIMEOUT_S = 2


class CameraStream(ABC):
    """One connection to a camera. Every method except `abort` runs on the capture thread."""

    open_timeout_s: float = 10
    exposure_latency_frames = 0
    """How many frames follow an exposure change before it applies; 0 if each frame reports its own."""
    focus_range: tuple[float, float] | None = None

    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings

    @abstractmethod
    def open(self, cleanup: ExitStack) -> None:
        """Configure the camera and start streaming. Register each resource's release with `cleanup`."""

    @abstractmethod
    def grab_frame(self) -> Frame:
        """Block until the next frame, and return it as one grey plane."""

    @abstractmethod
    def set_exposure(self, exposure_ms: float) -> float | None:
        """Request `exposure_ms`. Return the value that the camera accepted, or None if it is fixed."""

    def set_focus(self, position: float) -> None:
        """Start moving the lens to `position`."""
        return

    def abort(self) -> None:
        """Unblock the capture thread from another thread, if the driver can."""
        return


class ExposureStartEstimator:
    """Bounds the start of exposure for frames without a timestamp, assuming a full buffer queue."""

    def __init__(self, buffer_count: int) -> None:
        self._arrival_times = deque([-1e9], maxlen=buffer_count + 3)

    def record_frame(self) -> float:
        """Record a frame's arrival, and return the earliest time at which its exposure can have begun."""
        self._arrival_times.append(time.monotonic())
        return self._arrival_times[0]


def fit_size(size: tuple[int, int], max_size: tuple[int, int]) -> tuple[int, int]:
    """Reduce `size` (width, height) to fit within `max_size`, preserving its aspect ratio."""
    scale = min(1, max_size[0] / size[0], max_size[1] / size[1])
    return round(size[0] * scale), round(size[1] * scale)
