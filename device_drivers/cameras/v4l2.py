"""USB and other V4L2 cameras, through OpenCV."""

import time
from contextlib import ExitStack

import cv2
import numpy as np

from device_drivers.cameras.stream import CameraStream, ExposureStartEstimator
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Frame

_BUFFER_COUNT = 2
_MANUAL_EXPOSURE = 1
_EXPOSURE_STEPS_PER_MS = 10
_MAX_READOUT_S = 0.04
_MAX_TIMESTAMP_AGE_S = 5
_Y16_BIT_DEPTHS = (10, 12, 14, 16)


class V4l2Stream(CameraStream):
    exposure_latency_frames = _BUFFER_COUNT + 2

    def open(self, cleanup: ExitStack) -> None:
        settings = self.settings
        # The fault's message names the cause, so OpenCV's own log is redundant.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        # The default backend may be GStreamer, which ignores exposure.
        self._capture = capture = cv2.VideoCapture(settings.device, cv2.CAP_V4L2)
        cleanup.callback(capture.release)
        if not capture.isOpened():
            raise DeviceFault(FaultCode.CAMERA_LOST, f"cannot open the camera {settings.device}")
        self._start_estimator = ExposureStartEstimator(_BUFFER_COUNT)
        self._bit_depth = 8 if settings.bits == 8 else _Y16_BIT_DEPTHS[0]
        if settings.bits == 16:
            self._set_properties("bits = 16", {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"Y16 ")})
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        width, height = settings.pixels
        self._set_properties(
            f"pixels = [{width}, {height}]",
            {cv2.CAP_PROP_FRAME_WIDTH: width, cv2.CAP_PROP_FRAME_HEIGHT: height},
        )
        capture.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFER_COUNT)
        self._set_properties("manual exposure", {cv2.CAP_PROP_AUTO_EXPOSURE: _MANUAL_EXPOSURE})
        if settings.gain is not None:
            self._set_properties(f"gain = {settings.gain:g}", {cv2.CAP_PROP_GAIN: settings.gain})
        if settings.focus is not None:
            capture.set(cv2.CAP_PROP_AUTOFOCUS, 0)
            self._set_properties(f"focus = {settings.focus:g}", {cv2.CAP_PROP_FOCUS: settings.focus})
        self.set_exposure(settings.exposure_ms)

    def set_exposure(self, exposure_ms: float) -> float:
        self._capture.set(cv2.CAP_PROP_EXPOSURE, max(round(exposure_ms * _EXPOSURE_STEPS_PER_MS), 1))
        self._exposure_ms = self._capture.get(cv2.CAP_PROP_EXPOSURE) / _EXPOSURE_STEPS_PER_MS
        if self._exposure_ms <= 0:
            raise DeviceFault(FaultCode.CAMERA_SETTING, "the camera has no exposure control")
        return self._exposure_ms

    def grab_frame(self) -> Frame:
        succeeded, image = self._capture.read()
        if not succeeded:
            raise DeviceFault(FaultCode.CAMERA_LOST, "the camera stopped sending frames")
        if (image.dtype == np.uint16) != (self.settings.bits == 16):
            message = f"the camera sends {image.dtype} frames, but bits = {self.settings.bits}"
            raise DeviceFault(FaultCode.CAMERA_SETTING, message)
        started_at = self._start_estimator.record_frame()
        timestamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if 0 <= time.monotonic() - timestamp < _MAX_TIMESTAMP_AGE_S:
            # Depending on the kernel driver, the timestamp is that of the first row or of the last.
            started_at = timestamp - self._exposure_ms / 1000 - _MAX_READOUT_S
        if image.ndim == 3:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if self.settings.bits == 16:
            # Y16 does not state its precision. The depth never decreases, so frames stay comparable.
            used_bits = max(self._bit_depth, int(image.max()).bit_length())
            self._bit_depth = next(depth for depth in _Y16_BIT_DEPTHS if depth >= used_bits)
        return Frame(image, started_at, self._exposure_ms, bit_depth=self._bit_depth)

    def _set_properties(self, description: str, values: dict[int, float]) -> None:
        """Set and read back `values`, because `set` also succeeds for a value that the driver changed."""
        for property_id, value in values.items():
            self._capture.set(property_id, value)
        actual_values = [self._capture.get(property_id) for property_id in values]
        if not np.allclose(actual_values, list(values.values()), rtol=0, atol=0.5):
            reported = " x ".join(f"{value:g}" for value in actual_values)
            raise DeviceFault(
                FaultCode.CAMERA_SETTING, f"the camera rejects {description}, and reports {reported}"
            )
