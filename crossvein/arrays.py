"""The array type that all packages share, and array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def pack_arrays(**fields: Array) -> Array:
    """Return one structured scalar array with these named fields, as a template stores them."""
    dtype = [(name, field.dtype, field.shape) for name, field in fields.items()]
    return np.array(tuple(fields.values()), dtype)


def center_crop(image: Array, row_count: int, column_count: int) -> Array:
    """Crop or zero-pad the first two axes of `image` about its centre."""
    result = np.zeros((row_count, column_count, *image.shape[2:]), image.dtype)
    overlap = np.minimum(image.shape[:2], (row_count, column_count))
    source, target = (
        tuple(slice(start, start + size) for start, size in zip((shape - overlap) // 2, overlap, strict=True))
        for shape in (np.array(image.shape[:2]), np.array([row_count, column_count]))
    )
    result[target] = image[source]
    return result


def compute_row_medians(values: Array) -> Array:
    """Equivalent to `np.median` over the last axis of finite `values`, and several times faster."""
    ordered, count = np.sort(values), values.shape[-1]
    return np.asarray((ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2)


def compute_median(values: Array) -> float:
    return float(compute_row_medians(values.ravel()))
