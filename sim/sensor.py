"""The sensor model: exposure, noise, tone curve, quantisation and compression."""

import cv2
import numpy as np

from crossvein.arrays import Array
from sim.noise import Rng
from sim.scanner import Sensor

# The exposure at which a radiance of 1 saturates the sensor at unit gain.
_FULL_SCALE_MS = 28.0
# Channel gains of a colour sensor without an infrared filter.
_NOIR_CHANNEL_GAINS = (1.0, 0.93, 1.0)


def expose_sensor(radiance: Array, sensor: Sensor, exposure_ms: float, rng: Rng) -> Array:
    """Convert `radiance` to an image: uint8, or uint16 if `sensor.bits` > 8."""
    signal = radiance * (exposure_ms / _FULL_SCALE_MS)
    noise: Array = rng.standard_normal(signal.shape, dtype=np.float32)
    if sensor.grain_px:
        noise = cv2.GaussianBlur(noise, (0, 0), sensor.grain_px)
        noise = noise / float(noise.std())
    signal += noise * np.sqrt(signal * sensor.shot_noise**2 + sensor.read_noise**2)
    signal = np.clip(signal * sensor.gain, 0, 1) ** (1 / sensor.gamma)
    if sensor.sharpen:
        signal += sensor.sharpen * (signal - cv2.GaussianBlur(signal, (0, 0), 1.5))
    signal = np.clip(sensor.black + signal * (1 - sensor.black), 0, 1) * sensor.clip
    if sensor.bits > 8:
        return np.asarray(np.rint(signal * (2**sensor.bits - 1)), np.uint16)
    image: Array = np.rint(signal * 255).astype(np.uint8)
    if sensor.jpeg_quality:
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, sensor.jpeg_quality])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    if sensor.colour:
        image = cv2.merge([cv2.convertScaleAbs(image, alpha=gain) for gain in _NOIR_CHANNEL_GAINS])
    return image


def compute_auto_exposure_ms(finger_radiance: Array, sensor: Sensor) -> float:
    """Return the exposure that maps the mean of `finger_radiance` to `sensor.auto_exposure`.

    Return `sensor.exposure_ms` if auto exposure is off or `finger_radiance` is empty.
    """
    if sensor.auto_exposure is None or not finger_radiance.any():
        return sensor.exposure_ms
    target_signal = sensor.auto_exposure**sensor.gamma / sensor.gain
    return float(target_signal * _FULL_SCALE_MS / finger_radiance.mean())
