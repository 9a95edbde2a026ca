"""Image measurements for `crossvein doctor`. All images are scaled from 0 to 1."""

import cv2
import numpy as np

from crossvein.arrays import Array


def measure_banding(images: list[Array]) -> float:
    """Return the RMS frame-to-frame variation of row brightness in a static scene, relative to the mean.

    Noise affects rows and columns equally, so the variance of the columns is subtracted.
    """
    variances = []
    for axis in (2, 1):
        line_means = np.mean(images, axis=axis)
        line_means /= line_means.mean(axis=1, keepdims=True) + 1e-3
        variances.append(float(line_means.var(axis=0).mean()))
    return float(np.sqrt(max(variances[0] - variances[1], 0)))


def measure_brightness_gain(dark_image: Array, bright_image: Array) -> float:
    """Return the greatest increase in brightness among 16 x 16 blocks."""
    return float(cv2.resize(bright_image - dark_image, (16, 16), interpolation=cv2.INTER_AREA).max())


def measure_sharpness(first_image: Array, second_image: Array, mask: Array | None = None) -> float:
    """Return the RMS contrast of fine detail within `mask`, from two images of a static scene.

    The product of their band-pass images cancels sensor noise, which is independent between frames.
    """
    first_detail, second_detail = (
        cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 2)
        for image in (first_image, second_image)
    )
    region = ... if mask is None else mask
    covariance = (first_detail * second_detail)[region].mean()
    return float(np.sqrt(max(covariance, 0)) / (first_image[region].mean() + 1e-3))
