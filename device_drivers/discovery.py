"""Enumerates attached devices without opening them, because opening a serial port resets an Arduino."""

import os
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from device_drivers.cameras.picamera import list_pi_cameras
from device_drivers.settings import UNO_PWM_PINS

# USB vendor IDs of Arduino, and of the serial bridges on its clones.
_ARDUINO_VENDOR_IDS = (0x2341, 0x2A03, 0x1A86, 0x0403)


@dataclass(frozen=True)
class DiscoveredDevice:
    description: str
    settings: dict[str, object]
    """The keys of its `[camera]` or `[lights]` table."""
    is_likely: bool = True
    """False for a port or bus that probably has another device on it."""


def find_cameras(root: Path = Path("/"), python: Path | None = None) -> list[DiscoveredDevice]:
    """List Pi cameras, USB cameras under `root`, and GenICam producers.

    `python` is the interpreter that has Picamera2; by default the system's.
    """
    cameras = [
        DiscoveredDevice(f"Pi camera {model}", {"driver": "picamera2", "device": index})
        for index, model in list_pi_cameras(python).items()
    ]
    # Unlike /dev/video0, these paths do not change when a camera is reconnected.
    for path in sorted(root.glob("dev/v4l/by-id/*-video-index0")):
        cameras.append(DiscoveredDevice("USB camera", {"driver": "v4l2", "device": str(path)}))
    for directory in filter(None, os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep)):
        for path in sorted(Path(directory).glob("*.cti")):
            cameras.append(DiscoveredDevice("GenICam producer", {"driver": "genicam", "producer": str(path)}))
    return cameras


def find_inaccessible_cameras(root: Path = Path("/")) -> list[Path]:
    """List the media devices that this account may not open. libcamera omits their cameras silently."""
    return [path for path in sorted(root.glob("dev/media[0-9]*")) if not os.access(path, os.R_OK | os.W_OK)]


def find_lights(root: Path = Path("/")) -> list[DiscoveredDevice]:
    """List USB serial ports, and I2C buses under `root`, that may have a light controller."""
    stable_paths = {str(path.resolve()): str(path) for path in root.glob("dev/serial/by-id/*")}
    controllers = [
        DiscoveredDevice(
            f"serial port: {port.description}",
            {
                "driver": "crossvein",
                "port": stable_paths.get(port.device, port.device),
                "outputs": UNO_PWM_PINS,
            },
            is_likely=port.vid in _ARDUINO_VENDOR_IDS,
        )
        for port in comports()
        if port.vid
    ]
    for path in sorted(root.glob("dev/i2c-[0-9]*")):
        settings = {"driver": "pca9685", "bus": int(path.name.removeprefix("i2c-")), "outputs": [0, 1, 2, 3]}
        description = "I2C bus: set the driver to pca9685 or tlc59108"
        controllers.append(DiscoveredDevice(description, settings, is_likely=False))
    return controllers
