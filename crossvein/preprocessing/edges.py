"""Column-wise finger edge detection, as in Arıcan 2024."""

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.outline import Outline, rasterize_edges
from crossvein.preprocessing.settings import Preprocessing

_CROSS_SECTION_COUNT = 48
_MASK_LOGIT = 4
_BORDER_MARGIN_PX = 6


def detect_outline(finger: Finger, settings: Preprocessing) -> Outline:
    """Return the outline that the detector `settings.edges` finds.

    The network's outline supplies only the orientation, and the band that excludes adjacent fingers.
    """
    is_vertical = bool(np.ptp(finger.outline.centre, axis=0).argmax())
    axis_order = np.s_[..., ::-1] if is_vertical else np.s_[...]
    image = finger.picture.T if is_vertical else finger.picture
    top, left, bottom, right = _find_lit_bounds(image) if settings.remove_border else (0, 0, *image.shape)
    if finger.profile.fingers > 1:
        edge_rows = np.concatenate(finger.outline.edges)[axis_order][:, 1]
        margin = 0.15 * finger.outline.median_radius
        top, bottom = max(int(edge_rows.min() - margin), 0), int(edge_rows.max() + margin)
    band = np.ascontiguousarray(image[top:bottom, left:right])
    columns = np.linspace(0, band.shape[1] - 1, _CROSS_SECTION_COUNT).astype(int)
    detect_edges = detect_lee_edges if settings.edges == "lee" else detect_sobel_edges
    upper, lower = (edge[columns] for edge in detect_edges(band))
    centre = np.stack([left + columns, top + (upper + lower) / 2], axis=1)[axis_order]
    radius = np.maximum((lower - upper) / 2, 0.05 * len(band))
    edge_offset = np.array([0, 1])[axis_order] * radius[:, None]
    mask = rasterize_edges(centre - edge_offset, centre + edge_offset, finger.picture.shape)
    return Outline(centre, radius, np.where(mask, _MASK_LOGIT, -_MASK_LOGIT).astype(np.float32))


def detect_lee_edges(image: Array) -> tuple[Array, Array]:
    """Return the rows of the upper and lower edge in each column, by the 4 x 40 step filter of Lee 2009.

    The finger must be horizontal, brighter than the background, and cross the middle row.
    """
    kernel = np.repeat([-1.0, 1.0], 80).reshape(4, 40)
    response = cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)
    middle = len(image) // 2
    return response[:middle].argmax(axis=0) - 0.5, middle + response[middle:].argmin(axis=0) - 0.5


def detect_sobel_edges(image: Array) -> tuple[Array, Array]:
    """Return the rows of the upper and lower edge in each column of a horizontal finger.

    Each is the first gradient of either sign, from the middle row outwards, that reaches half the maximum.
    """
    magnitude = np.abs(cv2.Sobel(cv2.blur(image, (15, 3)), -1, 0, 1))
    middle = len(image) // 2
    upper_distance, lower_distance = (
        (half >= 0.5 * half.max(axis=0)).argmax(axis=0)
        for half in (magnitude[middle::-1], magnitude[middle:])
    )
    return middle - upper_distance - 1.0, middle + lower_distance + 1.0


def _find_lit_bounds(image: Array) -> tuple[int, int, int, int]:
    """Return the top, left, bottom and right of the area inside a dark border."""
    blurred = cv2.blur(image, (9, 9))
    left, top, width, height = cv2.boundingRect((blurred >= 0.06 * blurred.max()).astype(np.uint8))
    # On a black background only the finger is lit, and the margin keeps its edges inside the bounds.
    return max(top - _BORDER_MARGIN_PX, 0), left, top + height + _BORDER_MARGIN_PX, left + width
