"""Decoding of TIFF files with more than 8 bits per sample, most of which Pillow rejects or truncates."""

import logging
from pathlib import Path

import numpy as np
import tifffile

from crossvein.arrays import Array
from crossvein.errors import InputError
from crossvein.image import MAX_FILE_BYTES, check_pixel_count, decode_with_opencv

_ORIENTATION_TAG = 274
# By the tag's value modulo 4. Values above 4 transpose the image first.
_FLIPPED_AXES = {1: (), 2: (1,), 3: (0, 1), 0: (0,)}

# `read_image` reports a corrupt file in one line.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def decode_high_depth_tiff(path: Path) -> Array | None:
    """Return the first page as (row, column, channel), or None if it has at most 8 bits per sample."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if np.max(page.bitspersample) <= 8:
            return None
        check_pixel_count(page.imagewidth * page.imagelength)
        if max(page.nbytes, page.tilewidth * page.tilelength * page.samplesperpixel) > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB when decoded")
        is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        if not is_inverted and page.photometric not in (
            tifffile.PHOTOMETRIC.MINISBLACK,
            tifffile.PHOTOMETRIC.RGB,
        ):
            raise InputError("a TIFF of more than 8 bits per sample must be grey or RGB")
        pixels = _decode_page(page, path)
        if is_inverted:
            pixels = (pixels.max() if pixels.dtype.kind == "f" else 2**page.bitspersample - 1) - pixels
        return pixels


def _decode_page(page: tifffile.TiffPage, path: Path) -> Array:
    try:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    except ValueError, ImportError, NotImplementedError:
        # tifffile lacks LZW, the floating-point predictor and packed 12-bit samples. OpenCV has them, but
        # misreads separate planes and grey with alpha.
        if page.shaped[0] > 1 or page.samplesperpixel == 2:
            raise InputError(
                "damaged image, or an unsupported TIFF compression: use Deflate or none"
            ) from None
        return decode_with_opencv(path)
    pixels = planes[0] if len(planes) == 1 else np.dstack(list(planes))
    orientation = int(page.tags.valueof(_ORIENTATION_TAG, 1)) or 1
    return np.flip(pixels.swapaxes(0, 1) if orientation > 4 else pixels, _FLIPPED_AXES[orientation % 4])
