"""The `[door]` and `[osdp]` tables. Pins are Raspberry Pi GPIO (BCM) numbers."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from crossvein.settings import ResolvedPath, Settings
from device_drivers.door.card_formats import CardFormat, get_max_facility_code
from device_drivers.settings import PI_OUTPUT_PINS

_UART_PINS = (14, 15)


def _check_output_pin(pin: int) -> int:
    if pin not in PI_OUTPUT_PINS or pin in _UART_PINS:
        raise ValueError(
            f"GPIO {pin} cannot be an output: use 9 to 13 or 16 to 27, which are low during boot"
        )
    return pin


OutputPin = Annotated[StrictInt, AfterValidator(_check_output_pin)]
InputPin = Annotated[StrictInt, Field(ge=2, le=27)]


class DoorSettings(Settings):
    lock_pin: OutputPin | None = None
    pulse_s: float = Field(default=3, ge=0.1, le=60)
    exit_button_pin: InputPin | None = None
    sensor_pin: InputPin | None = None
    held_open_s: float = Field(default=30, ge=0.1, le=3600)
    green_led_pin: OutputPin | None = None
    red_led_pin: OutputPin | None = None
    buzzer_pin: OutputPin | None = None

    @property
    def pins(self) -> list[int]:
        """All configured pins."""
        return [pin for key, pin in self if key.endswith("_pin") and pin is not None]

    @model_validator(mode="after")
    def _check_pins_distinct(self) -> Self:
        for pin in self.pins:
            if self.pins.count(pin) > 1:
                raise ValueError(f"GPIO {pin} is assigned twice")
        return self


class OsdpSettings(Settings):
    port: str
    key_file: ResolvedPath
    address: int = Field(default=0, ge=0, le=126)
    baud_rate: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600
    card_format: CardFormat = "wiegand26"
    facility_code: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_facility_code(self) -> Self:
        if self.facility_code > (max_code := get_max_facility_code(self.card_format)):
            raise ValueError(f"`facility_code` is at most {max_code} in {self.card_format}")
        return self
