"""The region of interest of the papers' matchers: horizontal, at a fixed scale, with enhanced contrast."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.edges import detect_outline
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.outline import Outline
from crossvein.preprocessing.settings import Preprocessing
from crossvein.preprocessing.unwrap import MAX_COLUMNS, ROWS, STEP_RAD, unwrap_surface

# The finger width in samples of the unwrapped surface. Matcher parameters give lengths in these samples.
FINGER_WIDTH = 2 / STEP_RAD
# Prommegger 2022: a region of 480 x 192 pixels, 168 from the tip, of a finger that is 224 wide.
_ROI_LENGTH, _ROI_HEIGHT, _TIP_LENGTH = (FINGER_WIDTH * side / 224 for side in (480, 192, 168))


@dataclass(frozen=True)
class Region:
    image: Array
    """Grey, from 0 to 1."""
    mask: Array
    """True on the finger."""

    def rotate_180(self) -> Region:
        """Return the region with the opposite tip direction."""
        return Region(self.image[::-1, ::-1].copy(), self.mask[::-1, ::-1].copy())

    def crop_columns(self, start: int, stop: int) -> Region:
        return Region(self.image[:, start:stop].copy(), self.mask[:, start:stop].copy())


def extract_region(finger: Finger, settings: Preprocessing, zoom: float = 1) -> Region:
    """Apply the edge detector and geometry of `settings`. The finger is `zoom * FINGER_WIDTH` wide."""
    uses_network_outline = settings.edges == "network" or finger.profile.cropped
    outline = finger.outline if uses_network_outline else detect_outline(finger, settings)
    tip = find_tip(finger) if settings.crop_fingertip or settings.geometry == "roi" else None
    if settings.geometry != "unwrap":
        return _align_centre_line(finger, outline, settings.geometry == "roi", tip, zoom)
    surface = finger.surface if uses_network_outline else unwrap_surface(finger.picture, outline)
    mask = surface.valid
    if tip is not None:
        tip_distance = np.hypot(surface.x - tip[0], surface.y - tip[1])[ROWS // 2]
        mask = mask & (tip_distance > 1.5 * outline.median_radius)
    return scale_region(Region(surface.brightness, mask), zoom)


def scale_region(region: Region, zoom: float) -> Region:
    """Resample `region` by the factor `zoom`."""
    if zoom == 1:
        return region
    image = cv2.resize(region.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return Region(np.maximum(image, 0), cv2.resize(region.mask.astype(np.float32), image.shape[::-1]) > 0.5)


def find_tip(finger: Finger) -> Array | None:
    """Return (x, y) of the end at which the finger narrows inside the image, or None if neither does."""
    outline, shape = finger.outline, finger.picture.shape
    for end in (0, -1):
        inward = outline.centre[len(outline.centre) // 2] - outline.centre[end]
        centre = outline.centre[end] + 0.2 * outline.radius[end] * inward / np.hypot(*inward)
        test_points = centre + np.outer([-0.8, 0, 0.8], outline.normal[end] * outline.radius[end])
        x, y = test_points.T[:, None].astype(np.float32)
        is_in_frame = ((test_points > 0) & (test_points < shape[::-1])).all()
        if is_in_frame and outline.contains_points(x, y, shape)[0].tolist() == [False, True, False]:
            return np.asarray(outline.centre[end])
    return None


def _align_centre_line(
    finger: Finger, outline: Outline, crop_to_roi: bool, tip: Array | None, zoom: float
) -> Region:
    """Huang 2010: fit a line to the midpoints of the edges, and map it to the middle row."""
    span, centre = np.polyfit(np.linspace(-0.5, 0.5, len(outline.centre)), outline.centre, 1)
    direction = span / np.hypot(*span)
    width_px = 2 * float(outline.radius.mean())
    pitch_px = (width_px if crop_to_roi else finger.profile.finger_px or width_px) / FINGER_WIDTH
    length = np.hypot(*span) / pitch_px
    start, stop = -length / 2, length / 2
    if tip is not None:
        direction *= np.sign((centre - tip) @ direction)
        start = min((tip - centre) @ direction / pitch_px + _TIP_LENGTH, 0)
    if crop_to_roi:
        start = start if tip is not None else -_ROI_LENGTH / 2
        stop = start + _ROI_LENGTH
    columns = start + np.arange(round(np.clip(stop - start, 8, MAX_COLUMNS) * zoom)) / zoom
    row_count = round((_ROI_HEIGHT if crop_to_roi else ROWS) * zoom)
    rows = (np.arange(row_count) - (row_count - 1) / 2) / zoom
    normal = (-direction[1], direction[0])
    x, y = (
        (origin + pitch_px * np.add.outer(rows * row_step, columns * column_step)).astype(np.float32)
        for origin, row_step, column_step in zip(centre, normal, direction, strict=True)
    )
    blurred = cv2.GaussianBlur(finger.picture, (0, 0), 0.4 * pitch_px / zoom)
    image = cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Region(image, outline.contains_points(x, y, finger.picture.shape))


def enhance_contrast(region: Region, contrast: str, zoom: float = 1) -> Region:
    """Scale the finger's maximum to 1, then apply the method `contrast`: none, clahe or local."""
    image = region.image / (float(region.image[region.mask].max(initial=0)) + 1e-6)
    if contrast == "clahe":
        grey = (np.minimum(image, 1) * 255).astype(np.uint8)
        image = cv2.createCLAHE(2.5, (8, 8)).apply(grey).astype(np.float32) / 255
    elif contrast == "local":
        image = _normalize_local_contrast(image, region.mask.astype(np.float32), zoom)
    return Region(image.astype(np.float32), region.mask)


def _normalize_local_contrast(image: Array, weight: Array, zoom: float) -> Array:
    """Band-pass the log intensity, and divide it by its local root mean square."""

    def compute_local_mean(values: Array, sigma: float) -> Array:
        total, area = (cv2.GaussianBlur(plane, (0, 0), sigma * zoom) for plane in (values * weight, weight))
        return np.asarray(total / (area + 1e-6))

    log_intensity = np.log(image + 0.03)
    detail = log_intensity - compute_local_mean(log_intensity, 3)
    # The row mean comes from the illumination and the cylindrical shape, which all fingers share.
    detail -= (detail * weight).sum(axis=1, keepdims=True) / (weight.sum(axis=1, keepdims=True) + 1)
    detail = compute_local_mean(detail, 0.8)
    rms = np.sqrt(compute_local_mean(detail * detail, 5) + 1e-6)
    return np.asarray(0.5 + 0.5 * np.tanh(0.6 * detail / rms) * weight)
