"""Presentations from recorded images, which need no finger detection or exposure control."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent.capture.presentation import Presentation
from device_drivers.interfaces import Camera, Frame


class ReplaySource:
    """A `PresentationSource` that treats each frame of `camera` as one presentation."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._latest_frame: Frame | None = None

    @property
    def latest_frame(self) -> Frame | None:
        return self._latest_frame

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self._camera:
            yield

    async def next_presentation(self) -> Presentation:
        self._latest_frame = frame = await self._camera.read()
        return Presentation(frame, frame.captured_at)
