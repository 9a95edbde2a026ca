"""Device faults and their published codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum


class FaultCode(StrEnum):
    """The `reason` of a fault decision, and the `fault` of the published state."""

    CAMERA_LOST = "camera_lost"
    CAMERA_TIMEOUT = "camera_timeout"
    CAMERA_SETTING = "camera_setting"
    EXPOSURE_IGNORED = "exposure_ignored"
    FROZEN_FEED = "frozen_feed"
    REPLAYED_FEED = "replayed_feed"
    STALE_FRAMES = "stale_frames"
    LIGHT_IGNORED = "light_ignored"
    LIGHTS_LOST = "lights_lost"
    LIGHTS_SETTING = "lights_setting"
    INTERLOCK_OPEN = "interlock_open"
    LASER_TIME_LIMIT = "laser_time_limit"
    LASER_DISARMED = "laser_disarmed"
    UNREADABLE_IMAGE = "unreadable_image"
    DOOR_GPIO = "door_gpio"
    PANEL_OFFLINE = "panel_offline"


class DeviceFault(Exception):
    """A device failed; `code` classifies the failure and the message names its cause."""

    def __init__(self, code: FaultCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def translate_errors(code: FaultCode, context: str) -> Iterator[None]:
    """Re-raise any other exception as a `DeviceFault` with `code`, its message prefixed by `context`.

    Device libraries share no exception base class.
    """
    try:
        yield
    except DeviceFault:
        raise
    except Exception as error:
        raise DeviceFault(code, f"{context}: {str(error) or type(error).__name__}") from error
