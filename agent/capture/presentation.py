"""The result of capture, and the interface of whatever produces it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from device_drivers.interfaces import Frame


@dataclass(frozen=True)
class Presentation:
    frame: Frame
    started_at: float
    """When the finger was first detected, on the `time.monotonic` clock."""
    moved: bool = False
    """True if the finger did not stay still, in which case `frame` must not be compared."""
    levels: tuple[float, ...] = ()
    """The light levels with which `frame` was exposed."""
    adjustment_count: int = 0
    """How many times the exposure setting was adjusted."""


class PresentationSource(Protocol):
    @property
    def latest_frame(self) -> Frame | None:
        """The most recent frame, for a preview."""

    def open(self) -> AbstractAsyncContextManager[None]:
        """Keep the devices open inside the block. It may be entered again after a `DeviceFault`."""

    async def next_presentation(self) -> Presentation:
        """Wait for the next presentation. Raises `DeviceFault`, or `EndOfFrames` at the end of a replay."""
