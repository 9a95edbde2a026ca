"""The configuration file. docs/configuration.md explains each key."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, model_validator

from agent.messages.broker_address import BrokerAddress
from crossvein.calibration import DEFAULT_FALSE_ACCEPT_RATE
from crossvein.errors import InputError
from crossvein.matchers.spec import DEFAULT_MATCHER
from crossvein.profile import Profile, read_profile
from crossvein.settings import NameOrPath, ResolvedPath, Settings, check_settings, read_settings
from device_drivers.door.settings import DoorSettings, OsdpSettings
from device_drivers.settings import CameraSettings, LightSettings

FILE_NAME = "crossvein.toml"


def validate_scanner_id(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("an id is 1 to 64 letters, digits, '-' or '_'")
    return name


ScannerId = Annotated[str, AfterValidator(validate_scanner_id)]


class RecognitionConfig(Settings):
    matcher: NameOrPath = DEFAULT_MATCHER
    profile: ResolvedPath | None = None
    false_accept_rate: float = Field(default=DEFAULT_FALSE_ACCEPT_RATE, ge=1e-12, le=0.01)

    def load_profile(self) -> Profile:
        profile = read_profile(self.profile) if self.profile else Profile()
        if profile.cropped:
            raise InputError(
                f"{self.profile}: cropped images cannot be checked for a finger, so they decide nothing"
            )
        return profile


class MqttConfig(Settings):
    broker: Annotated[str, AfterValidator(lambda url: str(BrokerAddress.parse(url)))] | None = None
    username: str | None = None
    password_file: ResolvedPath | None = None
    ca_file: ResolvedPath | None = None
    cert_file: ResolvedPath | None = None
    key_file: ResolvedPath | None = None
    home_assistant: bool = True
    decision_lifetime_s: float = Field(default=5, ge=0.5, le=300)


class CaptureConfig(Settings):
    light_level: float = Field(default=0.5, gt=0, le=1)
    max_exposure_ms: float = Field(default=33, ge=0.1, le=100)
    settle_timeout_s: float = Field(default=3, ge=0.1, le=60)
    frame_timeout_s: float = Field(default=3, ge=0.1, le=60)
    enrolment_captures: int = Field(default=3, ge=1, le=20)


class AccessConfig(Settings):
    groups: tuple[str, ...] | None = None
    identify: bool = True
    free_failures: int = Field(default=5, ge=1, le=1000)
    trust_clock: bool | None = None


class PageConfig(Settings):
    enabled: bool = True
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int | None = Field(default=None, ge=0, le=65535)
    tls: bool = False
    cert_file: ResolvedPath | None = None
    key_file: ResolvedPath | None = None

    @model_validator(mode="after")
    def _check_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class MonitoringConfig(Settings):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int | None = Field(default=None, ge=1, le=65535)


class SimulationConfig(Settings):
    scanner: NameOrPath = "utfv"
    seed: int = Field(default=0, ge=0)
    replay_pause_s: float = Field(default=1, ge=0, le=3600)


class Config(Settings):
    id: ScannerId | None = None
    data: ResolvedPath = Field(default_factory=lambda: user_data_path("crossvein"))
    recognition: RecognitionConfig = RecognitionConfig()
    mqtt: MqttConfig = MqttConfig()
    capture: CaptureConfig = CaptureConfig()
    access: AccessConfig = AccessConfig()
    page: PageConfig = PageConfig()
    monitoring: MonitoringConfig = MonitoringConfig()
    simulation: SimulationConfig = SimulationConfig()
    camera: CameraSettings | None = None
    lights: LightSettings | None = None
    door: DoorSettings = DoorSettings()
    osdp: OsdpSettings | None = None

    @model_validator(mode="after")
    def _check_hardware(self) -> Self:
        if (self.camera is None) != (self.lights is None):
            raise ValueError('[camera] and [lights] go together; undimmed LEDs are driver = "always-on"')
        light_pins = self.lights.outputs if self.lights and self.lights.driver == "gpio" else ()
        if shared_pins := set(light_pins) & set(self.door.pins):
            raise ValueError(f"GPIO {min(shared_pins)} is assigned to both [lights] and [door]")
        return self

    def apply_overrides(self, **options: Any) -> Config:
        """Return a copy with the `options` that are not None. A dict updates a section."""
        table = self.model_dump()
        for key, value in options.items():
            if isinstance(value, dict):
                table[key] |= {name: option for name, option in value.items() if option is not None}
            elif value is not None:
                table[key] = value
        return check_settings(Config, table, "command line")


def load_config(
    path: Path | None,
    data_directory: Path | None,
    matcher: str | None = None,
    profile: ResolvedPath | None = None,
) -> Config:
    """Load `path`, or else the data directory's file, or else the defaults; other arguments override it."""
    default_path = (data_directory or Config().data) / FILE_NAME
    config = read_settings(Config, path or default_path) if path or default_path.exists() else Config()
    return config.apply_overrides(data=data_directory, recognition={"matcher": matcher, "profile": profile})
