"""A capture device that replays image files."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossvein.errors import InputError
from crossvein.image import read_image
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Camera, CaptureDevice, EndOfFrames, Frame, Lights
from sim.image_directory import list_images

_BLANK_IMAGE = np.zeros((8, 8), np.uint8)


class ReplayCamera(Camera):
    """Returns each image in `directory` as one presentation. An unreadable file gives a faulty frame."""

    def __init__(self, directory: Path, once: bool, interval_s: float) -> None:
        self._directory, self._interval_s = directory, interval_s
        names = list_images(directory)
        self._names: Iterator[str] = iter(names) if once else itertools.cycle(names)
        self._next_frame_at = 0.0

    async def read(self) -> Frame:
        await asyncio.sleep(self._next_frame_at - time.monotonic())
        self._next_frame_at = time.monotonic() + self._interval_s
        if (name := next(self._names, None)) is None:
            raise EndOfFrames
        try:
            image, fault = await asyncio.to_thread(read_image, self._directory / name), None
        except InputError as error:
            cause = str(error).removeprefix(f"{self._directory / name}: ")
            image, fault = _BLANK_IMAGE, DeviceFault(FaultCode.UNREADABLE_IMAGE, cause)
        return Frame(image, time.monotonic(), source=name, fault=fault)


def create_replay_device(directory: Path, once: bool, interval_s: float = 0) -> CaptureDevice:
    """Replay `directory`, `once` or in a loop, at one image per `interval_s`.

    Raise `InputError` if `directory` is missing or contains no image.
    """
    return CaptureDevice(ReplayCamera(directory, once, interval_s), Lights(), "replay", "replay")
