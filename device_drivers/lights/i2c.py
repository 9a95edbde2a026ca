"""The PCA9685 and TLC59108 LED drivers. Neither has a command timeout, so they must not drive lasers."""

import time
from abc import abstractmethod
from contextlib import ExitStack, closing

from smbus2 import SMBus

from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.lights.blocking import BlockingLights, quantize_level

_MODE1, _MODE2, _SLEEP_BIT = 0x00, 0x01, 0x10
_OSCILLATOR_STARTUP_S = 0.001


class _I2cLights(BlockingLights):
    @abstractmethod
    def _initialize_chip(self) -> None: ...

    def _connect(self, cleanup: ExitStack) -> None:
        self._bus = cleanup.enter_context(closing(SMBus(self.settings.bus)))
        self._initialize_chip()
        time.sleep(_OSCILLATOR_STARTUP_S)

    def _write_registers(self, first_register: int, *values: int) -> None:
        self._bus.write_i2c_block_data(self.settings.address, first_register, list(values))

    def _check_device(self) -> None:
        # Both chips are in sleep mode after a power-on reset.
        if self._bus.read_byte_data(self.settings.address, _MODE1) & _SLEEP_BIT:
            raise DeviceFault(FaultCode.LIGHTS_LOST, f"the {self.settings.driver} has restarted")


class Pca9685Lights(_I2cLights):
    pwm_hz = 25e6 / 4096 / 4
    _AUTO_INCREMENT, _TOTEM_POLE, _FULL_OFF = 0x20, 0x04, 0x10
    _LED0_ON_L, _ALL_LED_OFF_H, _PRESCALE = 0x06, 0xFD, 0xFE

    def _initialize_chip(self) -> None:
        self._write_registers(self._ALL_LED_OFF_H, self._FULL_OFF)
        self._write_registers(_MODE1, _SLEEP_BIT)
        self._write_registers(self._PRESCALE, 3)
        self._write_registers(_MODE2, self._TOTEM_POLE)
        self._write_registers(_MODE1, self._AUTO_INCREMENT)

    def _write_levels(self, levels: tuple[float, ...]) -> None:
        for output, level in zip(self.settings.outputs, levels, strict=True):
            off_count = quantize_level(level, 4095) or self._FULL_OFF << 8
            self._write_registers(self._LED0_ON_L + 4 * output, 0, 0, *off_count.to_bytes(2, "little"))


class Tlc59108Lights(_I2cLights):
    pwm_hz = 97_000
    _PWM0, _LEDOUT0, _AUTO_INCREMENT, _INDIVIDUAL_PWM = 0x02, 0x0C, 0x80, 0xAA

    def _initialize_chip(self) -> None:
        self._write_levels((0.0,) * self.channel_count)
        self._write_registers(_MODE1, 0)
        self._write_registers(
            self._AUTO_INCREMENT | self._LEDOUT0, self._INDIVIDUAL_PWM, self._INDIVIDUAL_PWM
        )

    def _write_levels(self, levels: tuple[float, ...]) -> None:
        level_by_output = dict(zip(self.settings.outputs, levels, strict=True))
        duties = [quantize_level(level_by_output.get(output, 0), 255) for output in range(8)]
        self._write_registers(self._AUTO_INCREMENT | self._PWM0, *duties)
