"""Decoding of image files, and conversion of arrays to one grey channel."""

import os
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from crossvein.arrays import Array
from crossvein.errors import InputError

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 1 << 30
MAX_SAMPLE_SIDE_PX = 640
SUFFIXES = frozenset(
    ".avif .bmp .gif .j2k .jp2 .jpeg .jpg .pfm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)

_PILLOW_FORMATS = ("PNG", "BMP", "JPEG", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
# Resampling and dark-frame subtraction leave values outside the nominal range, by up to this fraction.
_MAX_OVERSHOOT = 0.1


def read_image(path: str | os.PathLike[str]) -> Array:
    """Decode an image file to a grey array of 8 or 16 bits. The content determines the format.

    Raises `InputError`, naming `path` and the cause, if the file is unreadable or exceeds a limit.
    """
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        with warnings.catch_warnings(action="ignore"):
            return convert_to_grey(_decode_file(Path(path)))
    except UnidentifiedImageError:
        cause = "not a PNG, BMP, JPEG, TIFF, PGM, WebP, GIF, JPEG 2000 or AVIF image"
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except InputError as error:
        cause = str(error)
    except Exception as error:  # The decoders raise many types on corrupt data.
        cause = getattr(error, "strerror", None) or f"damaged image ({' '.join(str(error).split())})"
    raise InputError(f"{path}: {cause}")


def is_image_file(path: Path) -> bool:
    """Return whether the header of `path` is that of a supported image format."""
    try:
        if _is_tiff(path):
            return True
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_PILLOW_FORMATS):
            return True
    except OSError, ValueError, Image.DecompressionBombError:
        return False


def check_pixel_count(pixel_count: int) -> None:
    """Raise `InputError` if `pixel_count` exceeds `MAX_PIXELS`."""
    if pixel_count > MAX_PIXELS:
        raise InputError(_TOO_LARGE)


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


def _decode_file(path: Path) -> Array:
    if _is_tiff(path):
        from crossvein.tiff import decode_high_depth_tiff

        if (pixels := decode_high_depth_tiff(path)) is not None:
            return pixels
    with Image.open(path, formats=_PILLOW_FORMATS) as image:
        check_pixel_count(image.width * image.height)
        if _is_high_depth_colour(image):
            # Pillow keeps only the high byte of 16-bit colour, which loses most of a 10-bit value.
            if image.format == "PNG":
                image.load()  # libpng would report a corrupt file on stderr.
            return decode_with_opencv(path)
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(image if image.mode[0] in "IF" else image.convert("L"))


def _is_high_depth_colour(image: ImageFile.ImageFile) -> bool:
    def is_high_depth(tile: Any) -> bool:
        return ";16" in str(tile.args) or (tile.codec_name.startswith("ppm") and tile.args[-1] > 255)

    return image.mode.startswith("RGB") and (
        image.format == "JPEG2000" or (image.format != "BMP" and any(map(is_high_depth, image.tile)))
    )


def decode_with_opencv(path: Path) -> Array:
    """Decode `path` to a grey or RGB array at its stored depth. Raises `InputError` on failure."""
    silence_opencv()
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise InputError("damaged image, or an unsupported compression")
    return pixels[..., 2::-1] if pixels.ndim == 3 else pixels


def silence_opencv() -> None:
    """Disable OpenCV's log output, because our own errors name the cause."""
    cv2.utils.logging.setLogLevel(0)


def convert_to_grey(image: Array) -> Array:
    """Convert a grey, grey-alpha, RGB or RGBA array of any numeric type to one channel of 8 or 16 bits.

    Raises `InputError` if `image` has another shape, or has negative or non-finite values.
    """
    image = np.asarray(image)
    if image.ndim not in (2, 3) or image.shape[2:] > (4,) or not image.size or image.dtype.kind not in "uif":
        raise InputError(f"not an image: an array of {image.dtype} with shape {image.shape}")
    check_pixel_count(image.shape[0] * image.shape[1])
    if image.ndim == 3:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    if image.dtype not in (np.uint8, np.uint16):
        image = _convert_to_uint16(image)
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def _convert_to_uint16(image: Array) -> Array:
    """Rescale from the first of the ranges 0..1, 0..255 and 0..65535 that holds the values."""
    min_value, max_value = float(image.min()), float(image.max())
    if not -_MAX_OVERSHOOT * max_value <= min_value <= max_value < np.inf:
        raise InputError("pixel values must be finite and not negative")
    tolerance = 1 + _MAX_OVERSHOOT if image.dtype.kind == "f" else 1
    full_scale = next((limit for limit in (1, 255, 65535) if max_value <= limit * tolerance), max_value)
    scaled = image.astype(np.float32)
    scaled *= 65535 / max(full_scale, max_value)
    return np.asarray(np.rint(scaled.clip(0, 65535, out=scaled), out=scaled), np.uint16)


def downscale_sample(image: Array) -> Array:
    """Return the sample that recognition reads and the gallery stores: grey, and of bounded size."""
    grey = np.ascontiguousarray(convert_to_grey(image))
    scale = MAX_SAMPLE_SIDE_PX / max(grey.shape)
    if scale >= 1:
        return grey
    size = [max(round(side * scale), 1) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def normalize_intensity(image: Array, bit_depth: int | None = None) -> Array:
    """Return the downscaled sample as float32 from 0 to 1.

    `bit_depth` is the number of significant bits of an integer `image`, as the camera's driver states it.
    For a file it is unknown: None selects the lowest of 8, 10, 12, 14 and 16 that holds the maximum.
    """
    grey = downscale_sample(image)
    max_value = int(grey.max())
    if bit_depth is None:
        bit_depth = next(bits for bits in (8, 10, 12, 14, 16) if max_value < 2**bits)
    intensity = np.asarray(grey / np.float32(2**bit_depth - 1))
    return intensity if max_value < 2**bit_depth else intensity.clip(max=1)
