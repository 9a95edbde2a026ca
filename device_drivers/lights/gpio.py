"""LEDs on a Raspberry Pi's GPIO pins, each switched by a transistor."""

from contextlib import ExitStack

from gpiozero import PWMLED

from device_drivers.lights.blocking import BlockingLights, quantize_level
from device_drivers.pin_backend import load_pin_backend

load_pin_backend()


class GpioLights(BlockingLights):
    pwm_hz = 2000

    def _connect(self, cleanup: ExitStack) -> None:
        self._leds = [
            cleanup.enter_context(PWMLED(pin, frequency=self.pwm_hz)) for pin in self.settings.outputs
        ]

    def _write_levels(self, levels: tuple[float, ...]) -> None:
        for led, level in zip(self._leds, levels, strict=True):
            # gpiozero truncates the duty cycle to a whole percent, and 0.29 * 100 is just below 29.
            led.value = min(quantize_level(level, 100) * 1.001 / 100, 1)
