"""The `[camera]` and `[lights]` tables. Validation rejects unsafe values before any device is powered."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from crossvein.settings import ResolvedPath, Settings

PixelCount = Annotated[int, Field(ge=64, le=8192)]
UNO_PWM_PINS = (3, 5, 6, 9, 10, 11)
# GPIO 0 to 8 are pulled up whenever no program drives them, which would switch a load on.
PI_OUTPUT_PINS = tuple(range(9, 28))
_ALLOWED_OUTPUTS = {
    "crossvein": UNO_PWM_PINS,
    # Pin 13 pulses while the board boots.
    "firmata": tuple(pin for pin in range(2, 128) if pin != 13),
    "pca9685": tuple(range(16)),
    "tlc59108": tuple(range(8)),
    "gpio": PI_OUTPUT_PINS,
    "always-on": (),
}


class CameraSettings(Settings):
    driver: Literal["v4l2", "picamera2", "genicam"]
    device: int | str = 0
    pixels: tuple[PixelCount, PixelCount] = (640, 480)
    bits: Literal[8, 16] = 8
    exposure_ms: float = Field(default=10, ge=0.05, le=100)
    gain: float | None = Field(default=None, ge=0, le=1000)
    focus: float | None = Field(default=None, ge=0, le=65535)
    producer: ResolvedPath | None = None
    python: ResolvedPath | None = None

    @model_validator(mode="after")
    def _check_driver_keys(self) -> Self:
        if (self.driver == "genicam") != (self.producer is not None):
            raise ValueError(
                "`producer`, the vendor's .cti file, is required by genicam and by no other driver"
            )
        if self.driver == "genicam" and self.focus is not None:
            raise ValueError("genicam does not support `focus`")
        if self.driver != "picamera2":
            if self.python is not None:
                raise ValueError("`python` is used only by picamera2")
        elif not isinstance(self.device, int) or self.device < 0:
            raise ValueError("picamera2's `device` is the camera's index, from 0")
        elif self.gain is not None and self.gain < 1:
            raise ValueError("picamera2's `gain` is at least 1; 0 would enable automatic gain")
        return self


class LightSettings(Settings):
    driver: Literal["crossvein", "firmata", "pca9685", "tlc59108", "gpio", "always-on"]
    outputs: tuple[int, ...] = ()
    port: str | None = None
    bus: int = Field(default=1, ge=0)
    address: int = Field(default=0x40, ge=0x03, le=0x77)
    lasers: tuple[int, ...] = ()
    arm_lasers: StrictBool = False
    finger_switch: bool = False

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if not self.outputs and self.driver != "always-on":
            raise ValueError("list the `outputs` that have a light, in their order along the finger")
        if invalid_outputs := set(self.outputs) - set(_ALLOWED_OUTPUTS[self.driver]):
            raise ValueError(f"{self.driver} cannot drive a light on output {min(invalid_outputs)}")
        if len(set(self.outputs)) < len(self.outputs):
            raise ValueError("`outputs` lists an output twice")
        if (self.driver in ("crossvein", "firmata")) != (self.port is not None):
            raise ValueError("`port` is required by the drivers crossvein and firmata, and by no other")
        if self.finger_switch and self.driver != "crossvein":
            raise ValueError("`finger_switch` is supported only by the crossvein driver")
        return self

    @model_validator(mode="after")
    def _check_lasers(self) -> Self:
        if not self.lasers:
            if self.arm_lasers:
                raise ValueError("`arm_lasers` is set, but `lasers` lists no output")
            return self
        if self.driver != "crossvein":
            raise ValueError(f"{self.driver} has no command timeout, so it may not drive a laser")
        if not set(self.lasers) <= set(self.outputs):
            raise ValueError("every laser must be one of the `outputs`")
        if set(self.lasers) == set(self.outputs) and not self.finger_switch:
            raise ValueError("a laser stays off until a finger is detected: add an LED or a `finger_switch`")
        if not self.arm_lasers:
            raise ValueError("lasers require `arm_lasers = true`; first read Eye safety in docs/hardware.md")
        return self
