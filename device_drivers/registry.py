"""Driver lookup by name. Drivers are imported on demand, because most need an optional library."""

from pkgutil import resolve_name

from crossvein.errors import InputError, format_extra_hint
from device_drivers.cameras.threaded import ThreadedCamera
from device_drivers.door.interfaces import DoorDevices
from device_drivers.door.settings import DoorSettings, OsdpSettings
from device_drivers.interfaces import CaptureDevice, Lights
from device_drivers.settings import CameraSettings, LightSettings

# Driver name: (class, the package extra that installs its library).
_DRIVERS = {
    "v4l2": ("cameras.v4l2:V4l2Stream", None),
    "picamera2": ("cameras.picamera:PicameraStream", None),
    "genicam": ("cameras.genicam:GenicamStream", "genicam"),
    "crossvein": ("lights.arduino:ArduinoLights", None),
    "firmata": ("lights.firmata:FirmataLights", None),
    "pca9685": ("lights.i2c:Pca9685Lights", "i2c"),
    "tlc59108": ("lights.i2c:Tlc59108Lights", "i2c"),
    "gpio": ("lights.gpio:GpioLights", "gpio"),
    "lock": ("door.gpio:GpioLock", "gpio"),
    "contact": ("door.gpio:GpioContact", "gpio"),
    "feedback": ("door.gpio:GpioFeedback", "gpio"),
    "osdp": ("door.osdp:OsdpReader", "osdp"),
}


def create_hardware_device(camera: CameraSettings, lights: LightSettings) -> CaptureDevice:
    """Construct the configured camera and lights without opening them.

    Raises `InputError` if a driver's library is not installed.
    """
    return CaptureDevice(
        ThreadedCamera(_load_driver(camera.driver), camera),
        Lights() if lights.driver == "always-on" else _load_driver(lights.driver)(lights),
        "live",
        f"{camera.driver}+{lights.driver}",
    )


def create_door_devices(door: DoorSettings, osdp: OsdpSettings | None = None) -> DoorDevices:
    """Construct the configured door hardware without opening it. Call it only for a live scanner.

    Raises `InputError` if a driver's library is not installed, or the OSDP key is invalid.
    """
    feedback_pins = (door.green_led_pin, door.red_led_pin, door.buzzer_pin)
    return DoorDevices(
        lock=_load_driver("lock")(door.lock_pin) if door.lock_pin else None,
        exit_button=_load_driver("contact")(door.exit_button_pin) if door.exit_button_pin else None,
        door_sensor=_load_driver("contact")(door.sensor_pin) if door.sensor_pin else None,
        feedback=_load_driver("feedback")(*feedback_pins) if any(feedback_pins) else None,
        reader=_load_driver("osdp")(osdp) if osdp else None,
    )


def _load_driver(name: str) -> type:
    class_path, extra = _DRIVERS[name]
    try:
        driver: type = resolve_name(f"device_drivers.{class_path}")
    except ImportError as error:
        remedy = f": {format_extra_hint(extra)}" if extra else ""
        raise InputError(f"the {name} driver cannot be loaded ({error}){remedy}") from None
    return driver
