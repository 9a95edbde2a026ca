"""A scanner's geometric corrections. `crossvein-harness calibrate` estimates them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from crossvein.settings import Settings, read_settings

if TYPE_CHECKING:
    from crossvein.arrays import Array


class Profile(Settings):
    distortion: float = Field(default=0, ge=-0.3, le=1)
    """k of r' = r (1 + k r^2), with r = 1 at the frame's corner; positive for barrel distortion."""
    mirrored: bool = False
    pixel_aspect: float = Field(default=1, ge=0.5, le=2)
    """Pixel height divided by pixel width."""
    finger_px: float | None = Field(default=None, ge=20, le=1000)
    """The mean finger width in a corrected sample, in pixels."""
    fingers: Literal[1, 3] = 1
    cropped: bool = False
    """The images are regions of interest from inside a finger, so segmentation is skipped."""

    def correct_image(self, image: Array) -> Array:
        """Undo radial distortion, non-square pixels and mirroring."""
        # Imported here because every command reads a profile, but few correct an image.
        import cv2
        import numpy as np

        if self.distortion or self.pixel_aspect != 1:
            row_count, column_count = image.shape
            corner_radius = np.hypot(row_count, column_count) / 2
            y, x = np.indices((round(row_count * self.pixel_aspect), column_count), dtype=np.float32)
            x, y = x - (column_count - 1) / 2, (y - (len(y) - 1) / 2) / self.pixel_aspect
            radii = np.linspace(1e-3, 1.05, 64)
            scale = np.interp(
                np.hypot(x, y) / corner_radius,
                radii * (1 + self.distortion * radii**2),
                1 / (1 + self.distortion * radii**2),
            )
            x, y = (
                np.asarray(axis * scale + (side - 1) / 2, np.float32)
                for axis, side in ((x, column_count), (y, row_count))
            )
            image = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.flip(image, 1) if self.mirrored else image


DEFAULT_PROFILE = Profile()


def read_profile(path: str | os.PathLike[str]) -> Profile:
    """Read a profile from a TOML file. Raises `InputError` if it is unreadable or invalid."""
    return read_settings(Profile, Path(path))
