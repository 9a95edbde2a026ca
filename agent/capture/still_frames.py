"""Collects consecutive frames of a still finger, and averages them to reduce noise."""

from dataclasses import replace

import numpy as np

from agent.capture.frame_analysis import FrameAnalysis
from device_drivers.interfaces import Frame

_MIN_FRAME_COUNT, _MAX_FRAME_COUNT = 3, 12
_TARGET_NOISE = 0.016


class StillFrames:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._frames: list[Frame] = []
        self._analyses: list[FrameAnalysis] = []
        self._required_count = _MIN_FRAME_COUNT

    def add_frame(self, frame: Frame, analysis: FrameAnalysis) -> bool:
        """Add `frame`, and restart from it after motion. Return False if it is discarded instead."""
        if len(self._frames) >= _MIN_FRAME_COUNT and not analysis.is_still_since(self._analyses[0]):
            # Motion ends the additional averaging; the frames before it are still usable.
            self._required_count = _MIN_FRAME_COUNT
            return False
        if self._frames and not analysis.is_still_since(self._analyses[-1]):
            self.clear()
        self._frames.append(frame)
        self._analyses.append(analysis)
        if len(self._frames) == _MIN_FRAME_COUNT:
            frame_count = round((analysis.measure_noise(self._analyses[-2]) / _TARGET_NOISE) ** 2)
            self._required_count = min(max(frame_count, _MIN_FRAME_COUNT), _MAX_FRAME_COUNT)
        return True

    def is_complete(self, may_extend: bool) -> bool:
        """Noisy frames need more than the minimum count, if `may_extend` allows that."""
        return len(self._frames) >= (self._required_count if may_extend else _MIN_FRAME_COUNT)

    def compute_average(self) -> Frame:
        last_frame = self._frames[-1]
        image = np.rint(np.mean([frame.image for frame in self._frames], axis=0, dtype=np.float32))
        return replace(last_frame, image=image.astype(last_frame.image.dtype))
