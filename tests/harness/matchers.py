"""Minimal user-defined matchers, which tests load as `tests.harness.matchers:CLASS`."""

import contextlib
import os
import signal
from pathlib import Path

import cv2
import numpy as np

from crossvein import Matcher


class MeanRow(Matcher):
    def describe(self, finger):
        return cv2.resize(finger.surface.brightness, (32, 1), interpolation=cv2.INTER_AREA)[0]

    def similarity(self, reference, probe):
        return -float(np.abs(reference - probe).sum())


class KillsWorker(MeanRow):
    """Kills the process that first compares two templates while the file `$KILL_TOKEN` exists."""

    def similarity(self, reference, probe):
        with contextlib.suppress(KeyError, FileNotFoundError):
            Path(os.environ["KILL_TOKEN"]).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().similarity(reference, probe)
