"""A fake `picamera2` module for the helper's interpreter, modelled on Picamera2 0.3.38. It needs no numpy.

The file named by FAKE_CAMERA_STATE holds the scene and the injected faults; see `fake_devices.PiSensor`.
The scene is uniform, except that the outer tenth of the sensor on each side has half the brightness.
"""

import json
import os
import random
import time
from array import array
from collections import deque
from pathlib import Path

_FULL_FIELD_2 = (0, 0, 3280, 2464)
# Model: (sensor modes as (size, unpacked format, crop limits), minimum gain, whether it has a focus motor).
_MODELS = {
    "imx219": (
        [
            ((640, 480), "SRGGB10", (1000, 752, 1280, 960)),
            ((1640, 1232), "SRGGB8", _FULL_FIELD_2),
            ((1640, 1232), "SRGGB10", _FULL_FIELD_2),
            ((1920, 1080), "SRGGB10", (680, 692, 1920, 1080)),
            ((3280, 2464), "SRGGB10", _FULL_FIELD_2),
        ],
        1.0,
        False,
    ),
    "imx708_noir": (
        [
            ((1536, 864), "SRGGB10", (768, 432, 3072, 1728)),
            ((2304, 1296), "SRGGB10", (0, 0, 4608, 2592)),
            ((4608, 2592), "SRGGB10", (0, 0, 4608, 2592)),
        ],
        1.1228070259094238,
        True,
    ),
    "ov9281": (
        [
            ((640, 400), "R8", (0, 0, 1280, 800)),
            ((640, 400), "R10", (0, 0, 1280, 800)),
            ((1280, 800), "R10", (0, 0, 1280, 800)),
        ],
        1.0,
        False,
    ),
}
_CONTROL_LATENCY_FRAMES = 3

print("Libraries may write to standard output.")


def _read_state():
    return json.loads(Path(os.environ["FAKE_CAMERA_STATE"]).read_text())


class Picamera2:
    @staticmethod
    def global_camera_info():
        return [
            {"Model": "webcam", "Id": "/base/scb/pcie/usb@0,0-1.1:1.0-046d:0825"},
            {"Model": _read_state()["model"], "Id": "/base/soc/i2c0mux/i2c@1/sensor@10"},
        ]

    def __init__(self, camera_num=0):
        state = _read_state()
        self._report = {"pid": os.getpid(), "controls": {}}
        self._write_report()
        # The real class also leaks a descriptor when it fails.
        os.pipe()
        if not state["is_connected"]:
            raise IndexError("list index out of range")
        modes, min_gain, has_focus_motor = _MODELS[state["model"]]
        self.sensor_modes = [
            {"size": size, "unpacked": name, "bit_depth": int(name.lstrip("SRGB")), "crop_limits": crop}
            for size, name, crop in modes
        ]
        self.camera_controls = {
            "AeEnable": (False, True, None),
            "ExposureTime": (75, 25_000, None),
            "AnalogueGain": (min_gain, 16.0, None),
        }
        if has_focus_motor:
            self.camera_controls |= {"AfMode": (0, 2, 0), "LensPosition": (0.0, 15.0, 1.0)}
        self._controls, self._is_request_held = self._report["controls"], False

    def create_video_configuration(self, main, sensor, raw=None, buffer_count=6):
        assert buffer_count <= 4
        return {
            "main": main,
            "raw": raw or {"size": sensor["output_size"], "format": "SRGGB10_CSI2P"},
            "sensor": sensor,
        }

    def configure(self, configuration):
        sensor = configuration["sensor"]
        (self._mode,) = (
            mode
            for mode in self.sensor_modes
            if (mode["size"], mode["bit_depth"]) == (sensor["output_size"], sensor["bit_depth"])
        )
        for name, bytes_per_pixel in (("main", 1), ("raw", 2)):
            width, height = size = configuration[name]["size"]
            assert type(size) is tuple
            assert width % 2 == height % 2 == 0
            configuration[name]["stride"] = bytes_per_pixel * width + 64
        if _read_state()["is_pi5"]:
            configuration["raw"]["format"] = configuration["raw"]["format"].rstrip("0128") + "16"
        self._configuration, self._report["sensor"] = configuration, sensor

    def camera_configuration(self):
        return self._configuration

    def set_controls(self, controls):
        for name in controls.keys() - self.camera_controls.keys():
            raise RuntimeError(f"Control {name} is not advertised by libcamera")
        self._controls.update(controls)
        self._write_report()

    def start(self):
        self._pending_exposures = deque([self._get_exposure_us()] * _CONTROL_LATENCY_FRAMES)

    def close(self):
        self._report["is_closed"] = True
        self._write_report()

    def capture_request(self, wait):
        started_at, state = time.monotonic(), _read_state()
        while state["is_hung"]:
            time.sleep(1)
        if not state["is_connected"] or self._is_request_held:
            raise TimeoutError
        self._pending_exposures.append(self._get_exposure_us())
        self._is_request_held, self._exposure_us = True, self._pending_exposures.popleft()
        self._brightness = state["light_level"] * self._exposure_us / 25_500
        self._timestamp = started_at + self._exposure_us / 1e6
        time.sleep(self._exposure_us / 1e6)
        return self

    def make_buffer(self, stream):
        layout = self._configuration[stream]
        width, height = layout["size"]
        full_scale, type_code = (255, "B") if stream == "main" else (2 ** int(layout["format"][1:]) - 1, "H")
        levels = [
            self._brightness * gain * full_scale for gain in self._compute_column_gains(width / height, width)
        ]
        rows = [
            array(type_code, [min(int(level + random.random()), full_scale) for level in levels]).tobytes()
            + bytes(64)
            for _ in range(3)
        ]
        chroma_planes = b"\x80" * (layout["stride"] * height // 2) if stream == "main" else b""
        return b"".join(random.choices(rows, k=height)) + chroma_planes

    def get_metadata(self):
        gain = max(self._controls["AnalogueGain"], self.camera_controls["AnalogueGain"][0])
        return {
            "ExposureTime": self._exposure_us - 9,
            "AnalogueGain": gain,
            "SensorTimestamp": int(1e9 * self._timestamp),
        }

    def release(self):
        self._is_request_held = False

    def _get_exposure_us(self):
        is_manual = self._controls.get("AeEnable") is False and self._controls.get("ExposureTime")
        return self._controls["ExposureTime"] if is_manual else 20_000

    def _compute_column_gains(self, aspect_ratio, width):
        """The ISP crops the mode's area to the output's aspect ratio."""
        sensor_width = self.sensor_modes[-1]["crop_limits"][2]
        _, _, crop_width, crop_height = self._mode["crop_limits"]
        visible_fraction = min(crop_width, crop_height * aspect_ratio) / sensor_width
        return [
            1 if abs((column + 0.5) / width - 0.5) * visible_fraction < 0.4 else 0.5
            for column in range(width)
        ]

    def _write_report(self):
        Path(os.environ["FAKE_CAMERA_STATE"]).with_name("report.json").write_text(json.dumps(self._report))
