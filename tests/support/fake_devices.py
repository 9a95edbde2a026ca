"""Fakes of the devices that have no emulator. Each follows its data sheet or source code."""

import contextlib
import json
import os
import shutil
import subprocess
import threading
import time
import tty
from collections import deque
from pathlib import Path

import cv2
import numpy as np

from device_drivers.cameras.picamera_process import find_system_python
from tests.support.environment import require_available

_PWM_PINS = (3, 5, 6, 9, 10, 11)


class I2cChip:
    """An SMBus factory whose bus has one PCA9685 or TLC59108, in its power-on state."""

    def __init__(self, model):
        self.model, self.is_connected = model, True
        self.reset()

    def reset(self):
        self.registers = bytearray(256)
        self.registers[0] = 0x11
        if self.model == "pca9685":
            self.registers[9:0x46:4] = b"\x10" * 16

    def __call__(self, bus):
        if not self.is_connected:
            raise FileNotFoundError(2, "No such file or directory")
        return self

    def close(self):
        pass

    def read_byte_data(self, address, register):
        self._check_address(address)
        return self.registers[register]

    def write_i2c_block_data(self, address, register, values):
        self._check_address(address)
        if self.model == "pca9685":
            auto_increment = self.registers[0] & 0x20
        else:
            auto_increment, register = register & 0x80, register & 0x1F
        for offset, value in enumerate(values):
            index = register + offset * bool(auto_increment)
            if index == 0xFD:
                self.registers[9:0x46:4] = bytes([value]) * 16
            elif index != 0xFE or self.registers[0] & 0x10:
                self.registers[index] = value

    def get_level(self, output):
        if self.registers[0] & 0x10:
            return 0
        if self.model == "tlc59108":
            mode = self.registers[0x0C + output // 4] >> 2 * (output % 4) & 3
            return (0, 1, self.registers[2 + output] / 255, None)[mode]
        off_count = int.from_bytes(self.registers[8 + 4 * output : 10 + 4 * output], "little")
        return 0 if off_count & 0x1000 else off_count / 4096

    def _check_address(self, address):
        if not self.is_connected or address != 0x40:
            raise OSError(121, "Remote I/O error")


class FirmataUno:
    """StandardFirmata 2.5 on a pseudo-terminal."""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self.is_connected, self._duties = os.ttyname(self._slave), True, {}
        self._thread = threading.Thread(target=self._serve_commands, daemon=True)
        self._thread.start()

    def close(self):
        os.close(self._slave)
        self._thread.join(5)
        os.close(self._master)

    def reset(self):
        self._duties = {}
        os.write(self._master, bytes.fromhex("F90205 F0790205 5300 7400 F7"))

    def get_level(self, pin):
        return self._duties.get(pin, 0) / 255

    def _serve_commands(self):
        stream = iter(lambda: os.read(self._master, 1)[0], None)
        # Reading fails once the last slave descriptor is closed.
        with contextlib.suppress(OSError):
            for byte in stream:
                reply = b""
                if byte == 0xF9:
                    reply = bytes.fromhex("F90205")
                elif byte == 0xF4 and (pin := next(stream)) in _PWM_PINS and next(stream) == 3:
                    self._duties[pin] = 0
                elif byte == 0xF0:
                    reply = self._handle_sysex(*iter(stream.__next__, 0xF7))
                if self.is_connected:
                    os.write(self._master, reply)

    def _handle_sysex(self, command, pin=None, low_bits=0, high_bits=0):
        if command == 0x6B:
            modes = (b"\0\1\1\1" + b"\3\x08" * (number in _PWM_PINS) + b"\x7f" for number in range(20))
            return b"\xf0\x6c" + b"".join(modes) + b"\xf7"
        if command == 0x6F and pin in self._duties and self.is_connected:
            self._duties[pin] = low_bits + 128 * high_bits
        if command != 0x6D:
            return b""
        duty, mode = self._duties.get(pin, 0), 3 if pin in self._duties else 1
        return bytes([0xF0, 0x6E, pin, mode, duty % 128, *[duty // 128] * (duty > 127), 0xF7])


class UsbSensor:
    """A camera with a frame queue. Each frame has the light level and exposure of its capture time."""

    def __init__(self):
        self.light_level, self.is_connected, self.is_hung = 1.0, True, False
        self.exposure_ms, self.is_automatic, self.y16_bit_depth = 30.0, True, 12
        self.unblock = threading.Event()
        """Until this is set, a read that has hung stays blocked."""
        self._queue, self._rng = deque(), np.random.default_rng(0)

    def dequeue_frame(self):
        """Return the image, from 0 to 1, and the time at which its exposure ended."""
        while len(self._queue) < 3:
            started_at, light_level = time.monotonic(), self.light_level
            exposure_ms = 30 if self.is_automatic else self.exposure_ms
            time.sleep(0.01)
            column = self._rng.normal(light_level * exposure_ms / 25.5, 0.005, (480, 1))
            self._queue.append((np.clip(column, 0, 1), started_at + exposure_ms / 1000))
        frame = self._queue.popleft()
        if self.is_hung:
            self.unblock.wait()
        return frame


class VideoCapture:
    """`cv2.VideoCapture` for a `UsbSensor`. As in OpenCV, `set` succeeds for values that it ignores."""

    def __init__(self, sensor, device, backend=None):
        self._sensor, self._is_open = sensor, sensor.is_connected and backend == cv2.CAP_V4L2
        self._properties = {
            cv2.CAP_PROP_FRAME_WIDTH: 640,
            cv2.CAP_PROP_FRAME_HEIGHT: 480,
            cv2.CAP_PROP_AUTO_EXPOSURE: 3,
        }

    def isOpened(self):
        return self._is_open

    def release(self):
        self._is_open = False

    def get(self, property_id):
        return self._properties.get(property_id, -1)

    def set(self, property_id, value):
        if property_id == cv2.CAP_PROP_AUTO_EXPOSURE:
            self._properties[property_id], self._sensor.is_automatic = round(value), round(value) != 1
        elif property_id == cv2.CAP_PROP_EXPOSURE and not self._sensor.is_automatic:
            self._properties[property_id] = min(value, 250)
            self._sensor.exposure_ms = self._properties[property_id] / 10
        elif property_id in (cv2.CAP_PROP_FOURCC, cv2.CAP_PROP_CONVERT_RGB):
            self._properties[property_id] = value
        return True

    def read(self):
        if not self._sensor.is_connected:
            return False, None
        column, timestamp = self._sensor.dequeue_frame()
        self._properties[cv2.CAP_PROP_POS_MSEC] = 1000 * min(timestamp, time.monotonic())
        if self.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"Y16 ") and not self.get(
            cv2.CAP_PROP_CONVERT_RGB
        ):
            return True, np.tile((column * (2**self._sensor.y16_bit_depth - 1)).astype(np.uint16), 640)
        return True, cv2.merge([np.tile((column * 255).astype(np.uint8), 640)] * 3)


def create_helper_environment(directory):
    """Create a virtual environment of the system's Python with the fake Picamera2; return its interpreter."""
    system_python = require_available(shutil.which(find_system_python()), "the system's python3")
    subprocess.run([system_python, "-I", "-m", "venv", "--without-pip", directory], check=True)
    (site_packages,) = directory.glob("lib/python*/site-packages")
    shutil.copy(Path(__file__).with_name("fake_picamera2.py"), site_packages / "picamera2.py")
    return directory / "bin/python3"


class PiSensor:
    """Controls `fake_picamera2` in a helper process: assigning an attribute updates `state_file`."""

    def __init__(self, state_file):
        vars(self).update(model="imx219", is_connected=True, is_hung=False, is_pi5=False, light_level=1.0)
        self.state_file = state_file

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        temporary_file = self.state_file.with_suffix(".new")
        temporary_file.write_text(json.dumps(vars(self), default=str))
        temporary_file.replace(self.state_file)

    def read_report(self):
        """Return the last helper's `pid`, `controls` and `sensor` configuration."""
        return json.loads(self.state_file.with_name("report.json").read_text())
