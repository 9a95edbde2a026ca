"""Renders the initial configuration file for the attached devices."""

import tomli_w

from device_drivers.discovery import DiscoveredDevice

_HEADER = """\
# crossvein's configuration. A line that starts with # is a comment, or a key with an example.
# docs/configuration.md explains them all. After a change, run `crossvein doctor`.

# The scanner's name in its topics. By default it is random.
# id = "front-door"

[mqtt]
# With hardware and no broker, nothing is published.
# broker = "mqtt://localhost:1883"
# username = "front-door"
# password_file = "mqtt-password"
"""
_CAMERA_COMMENTS = """\
# pixels = [640, 480]
# exposure_ms = 10
# For a Pi camera with a focus motor, `crossvein doctor` finds the sharpest position.
# focus = 10
"""
_LIGHTS_COMMENTS = """\
# List only the outputs that have a light, in their order along the finger.
# With StandardFirmata on the board, the driver is "firmata".
# Before you wire a laser, read Eye safety in docs/hardware.md.
"""
_EXAMPLE_CAMERA = DiscoveredDevice(
    "none was found, so the scanner is simulated", {"driver": "v4l2", "device": 0}
)
_ALWAYS_ON_LIGHTS = DiscoveredDevice(
    "no controller was found; this is for LEDs that are always on", {"driver": "always-on"}
)


def render_config_template(cameras: list[DiscoveredDevice], lights: list[DiscoveredDevice]) -> str:
    """Return TOML that selects the first camera and likely light controller, with the rest commented out."""
    selected = next((device for device in lights if device.is_likely), _ALWAYS_ON_LIGHTS)
    lights = [selected, *(device for device in lights if device is not selected)]
    return "\n".join(
        [
            _HEADER,
            *_render_tables(
                "camera", cameras or [_EXAMPLE_CAMERA], _CAMERA_COMMENTS, enable_first=bool(cameras)
            ),
            *_render_tables("lights", lights, _LIGHTS_COMMENTS, enable_first=bool(cameras)),
        ]
    )


def _render_tables(
    name: str, devices: list[DiscoveredDevice], comments: str, *, enable_first: bool
) -> list[str]:
    tables = []
    for index, device in enumerate(devices):
        lines = [f"[{name}]", *(_render_key(key, value) for key, value in device.settings.items())]
        prefix = "" if enable_first and index == 0 else "# "
        description = "".join(filter(str.isprintable, device.description))
        heading = f"# {'Also found' if index else name.title()}: {description}\n"
        tables.append(heading + "".join(f"{prefix}{line}\n" for line in lines) + ("" if index else comments))
    return tables


def _render_key(key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        # tomli-w writes one element per line.
        return f"{key} = {list(value)}"
    return tomli_w.dumps({key: value}).strip()
