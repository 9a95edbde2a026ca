"""Raspberry Pi cameras, through Picamera2 in a helper process."""

import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypedDict

import numpy as np

from device_drivers.cameras.picamera_process import HelperProcess
from device_drivers.cameras.stream import GRAB_TIMEOUT_S, CameraStream, fit_size
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Frame

# 10 cm. A module with a focus motor otherwise stays at 1 m, far beyond any finger.
DEFAULT_FOCUS_DIOPTRES = 10.0
# Each buffer delays a control change by one frame.
_BUFFER_COUNT = 3
_GAIN_TOLERANCE = 0.1
_MIN_FULL_FIELD_FRACTION = 0.97
_MONO_BIT_DEPTHS = {"R10": 10, "R12": 12, "R16": 16}
_FIXED_CONTROLS = {
    "AeEnable": False,
    "AwbEnable": False,
    "AfMode": 0,
    "ColourGains": (1.0, 1.0),
    "FrameDurationLimits": (33_333, 120_000),
    # Sharpening and noise reduction alter the texture that is compared.
    "NoiseReductionMode": 0,
    "Sharpness": 0,
}


class SensorMode(TypedDict):
    size: tuple[int, int]
    bit_depth: int
    unpacked: str
    crop_limits: tuple[int, int, int, int]
    """The sensor area that the mode reads: x, y, width, height."""


class PicameraStream(CameraStream):
    # Importing Picamera2 from a cold SD card takes many seconds.
    open_timeout_s = 30
    _helper: HelperProcess | None = None

    def open(self, cleanup: ExitStack) -> None:
        settings = self.settings
        self._helper = helper = cleanup.enter_context(closing(HelperProcess(settings.python)))
        self._configure(
            helper, select_sensor_mode(helper.call("open_camera", index=settings.device), settings.pixels)
        )
        self._gain = self._clamp_control("AnalogueGain", settings.gain or 1.0)
        self._set_controls(**_FIXED_CONTROLS, AnalogueGain=self._gain)
        self.set_exposure(settings.exposure_ms)
        if "LensPosition" in self._control_limits:
            min_position, max_position = self._control_limits["LensPosition"]
            self.focus_range = (min_position, max_position)
            self.set_focus(DEFAULT_FOCUS_DIOPTRES if settings.focus is None else settings.focus)
        elif settings.focus is not None:
            raise DeviceFault(FaultCode.CAMERA_SETTING, "the camera has no focus motor: remove camera.focus")
        helper.call("start")

    def set_exposure(self, exposure_ms: float) -> float:
        # An exposure of 0 would enable automatic exposure.
        exposure_us = max(int(self._clamp_control("ExposureTime", 1000 * exposure_ms)), 1)
        self._set_controls(ExposureTime=exposure_us)
        return exposure_us / 1000

    def set_focus(self, position: float) -> None:
        self._set_controls(LensPosition=self._clamp_control("LensPosition", position))

    def grab_frame(self) -> Frame:
        assert self._helper
        width, height = self._size
        metadata, pixels = self._helper.call_with_payload(
            "capture_frame",
            stream=self._stream_name,
            byte_count=height * self._stride,
            timeout_s=GRAB_TIMEOUT_S,
        )
        gain = metadata["AnalogueGain"]
        if self.settings.gain is not None and not math.isclose(gain, self._gain, rel_tol=_GAIN_TOLERANCE):
            message = f"the camera rejects gain = {self._gain:g}, and reports {gain:g}"
            raise DeviceFault(FaultCode.CAMERA_SETTING, message)
        image = np.frombuffer(pixels, np.uint8 if self._bit_depth == 8 else np.uint16).reshape(height, -1)
        exposure_ms = metadata["ExposureTime"] / 1000
        # SensorTimestamp is the readout time of the first row, which ends that row's exposure.
        started_at = min(metadata["SensorTimestamp"] / 1e9, time.monotonic()) - exposure_ms / 1000
        return Frame(image[:, :width].copy(), started_at, exposure_ms, bit_depth=self._bit_depth)

    def abort(self) -> None:
        if self._helper:
            self._helper.kill()

    def _configure(self, helper: HelperProcess, mode: SensorMode) -> None:
        # The ISP crops to the output's aspect ratio, so the output keeps the sensor's.
        # YUV420 requires even sides.
        output_size = [side - side % 2 for side in fit_size(mode["size"], self.settings.pixels)]
        options = {
            "main": {"size": output_size, "format": "YUV420"},
            "sensor": {"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
            "buffer_count": _BUFFER_COUNT,
        }
        self._stream_name = "main"
        if self.settings.bits == 16:
            self._stream_name, options["raw"] = "raw", {"size": mode["size"], "format": mode["unpacked"]}
        layout = helper.call("configure", stream=self._stream_name, options=options)
        if self.settings.bits == 16 and layout["format"] not in _MONO_BIT_DEPTHS:
            message = (
                f"bits = 16 requires a mono sensor of 10 bits or more, but the format is {layout['format']}"
            )
            raise DeviceFault(FaultCode.CAMERA_SETTING, message)
        self._bit_depth = _MONO_BIT_DEPTHS.get(layout["format"], 8)
        self._size, self._stride = layout["size"], layout["stride"]
        self._control_limits: dict[str, list[float]] = layout["limits"]

    def _clamp_control(self, name: str, value: float) -> float:
        min_value, max_value = self._control_limits[name]
        return float(min(max(value, min_value), max_value))

    def _set_controls(self, **controls: object) -> None:
        assert self._helper
        self._helper.call("set_controls", controls=controls)


def select_sensor_mode(modes: list[SensorMode], max_size: tuple[int, int]) -> SensorMode:
    """Return the smallest mode with the full field of view that fills `max_size`, else the largest such mode.

    Among modes of one size, the greatest bit depth is selected.
    """
    if not modes:
        raise DeviceFault(
            FaultCode.CAMERA_SETTING, 'the camera has no raw sensor mode: for USB, use driver = "v4l2"'
        )
    areas = [math.prod(mode["crop_limits"][2:]) for mode in modes]
    full_field_modes = [
        mode for mode, area in zip(modes, areas, strict=True) if area >= _MIN_FULL_FIELD_FRACTION * max(areas)
    ]
    full_field_modes.sort(key=lambda mode: (mode["size"][0], -mode["bit_depth"]))
    for mode in full_field_modes:
        if mode["size"][0] >= max_size[0] or mode["size"][1] >= max_size[1]:
            return mode
    return max(full_field_modes, key=lambda mode: mode["size"][0])


def list_pi_cameras(python: Path | None = None) -> dict[int, str]:
    """Return the model of each CSI camera by index; empty if `python` has no working Picamera2."""
    try:
        with closing(HelperProcess(python)) as helper:
            cameras = helper.call("list_cameras")
    except DeviceFault:
        return {}
    return {index: camera["model"] for index, camera in enumerate(cameras) if "/usb" not in camera["id"]}
