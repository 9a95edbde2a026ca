"""The preprocessing pipeline: profile correction, segmentation, unwrapping and quality check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossvein.arrays import Array
from crossvein.errors import Reason, UnusableImage
from crossvein.image import normalize_intensity
from crossvein.preprocessing.fixed_pattern import FixedPattern
from crossvein.preprocessing.outline import Outline, find_outline
from crossvein.preprocessing.quality import assess_quality, assess_surface_quality, classify_exposure_failure
from crossvein.preprocessing.segmentation import MASK_SIDE, Segmentation, segment_finger
from crossvein.preprocessing.unwrap import ROWS, STEP_RAD, UnwrappedSurface, unwrap_surface
from crossvein.profile import DEFAULT_PROFILE, Profile


@dataclass(frozen=True)
class Finger:
    """A preprocessed sample, from which a matcher extracts features."""

    picture: Array
    """Greyscale from 0 to 1, corrected by `profile`, and cropped if the finger is small in its frame."""
    outline: Outline
    surface: UnwrappedSurface
    profile: Profile = DEFAULT_PROFILE
    origin: tuple[int, int] = (0, 0)
    """The row and column of the frame at which `picture` starts."""
    frame_shape: tuple[int, ...] | None = None
    """The shape of the corrected frame, or None if `picture` is the whole frame."""


def find_finger(
    image: Array, profile: Profile = DEFAULT_PROFILE, position: int = 2, pattern: FixedPattern | None = None
) -> Finger:
    """Preprocess the finger in `image`. Raises `UnusableImage` if there is no usable one.

    In a three-finger frame, `position` is 1 for the left or top finger, 2 for the middle, and 3 otherwise.
    `pattern` is removed first, if the image contains it.
    """
    frame = prepare_frame(image, profile)
    return find_fingers(pattern.remove_from(frame) if pattern else frame, profile, [position])[position]


def prepare_frame(image: Array, profile: Profile = DEFAULT_PROFILE) -> Array:
    """Return `image` as greyscale from 0 to 1, corrected by `profile`, and horizontal if it is cropped."""
    frame = profile.correct_image(normalize_intensity(image))
    return np.rot90(frame).copy() if profile.cropped and frame.shape[1] < frame.shape[0] else frame


def find_fingers(frame: Array, profile: Profile, positions: Sequence[int]) -> dict[int, Finger]:
    """Return the usable fingers at `positions` of a result of `prepare_frame`.

    Raises `UnusableImage`, with the first finger's reason, if none is usable.
    """
    try:
        if profile.cropped:
            return dict.fromkeys(positions, _preprocess_cropped(frame, profile))
        middle = segment_finger(frame)
        middle_outline, fingers, errors = find_outline(middle), {}, []
        for position in positions:
            try:
                fingers[position] = _preprocess_position(frame, profile, middle, middle_outline, position)
            except UnusableImage as error:
                errors.append(error)
        if not fingers:
            raise errors[0]
    except UnusableImage as error:
        raise UnusableImage(classify_exposure_failure(frame, error.reason)) from None
    return fingers


def _preprocess_position(
    frame: Array, profile: Profile, segmentation: Segmentation, outline: Outline, position: int
) -> Finger:
    """Preprocess the finger at `position`, given the `segmentation` and `outline` of the middle finger."""
    start = [0, 0]
    if position != 2:
        centre, radius = (outline.centre + segmentation.corner[::-1])[:, ::-1], outline.median_radius
        axis = int(np.ptp(centre, axis=0).argmin())
        boundary = max(int(centre[:, axis].mean() + (position - 2) * radius / 2), 1)
        start[axis] = 0 if position == 1 else min(boundary, frame.shape[axis] - 1)
        part = np.s_[:boundary] if position == 1 else np.s_[start[axis] :]
        segmentation = segment_finger(frame[:, part] if axis else frame[part])
        outline = find_outline(segmentation)
        if outline.median_radius < 0.6 * radius:
            # The segmented region is the remainder of the middle finger.
            raise UnusableImage(Reason.NO_FINGER)
    surface = unwrap_surface(segmentation.image, outline)
    if reason := assess_quality(segmentation, outline, surface):
        raise UnusableImage(reason)
    origin = (start[0] + segmentation.corner[0], start[1] + segmentation.corner[1])
    return Finger(segmentation.image, outline, surface, profile, origin, frame.shape)


def _preprocess_cropped(image: Array, profile: Profile) -> Finger:
    finger = _create_full_frame_finger(image, profile)
    if reason := assess_surface_quality(finger.picture, finger.surface):
        raise UnusableImage(reason)
    return finger


def _create_full_frame_finger(image: Array, profile: Profile) -> Finger:
    """Return a horizontal finger that fills `image`, with its edges just outside."""
    row_count, column_count = image.shape
    centre = np.linspace((-0.5, (row_count - 1) / 2), (column_count - 0.5, (row_count - 1) / 2), 16)
    radius = np.full(len(centre), max(row_count - 1, 1) / 2 / np.sin(ROWS / 2 * STEP_RAD))
    outline = Outline(centre, radius, np.ones((MASK_SIDE, MASK_SIDE), np.float32))
    return Finger(image, outline, unwrap_surface(image, outline), profile)


def create_warmup_finger() -> Finger:
    """Return a finger of random noise, for running every stage once before the first real sample."""
    image = np.random.default_rng(0).random((80, 200), np.float32)
    segment_finger(image)
    return _create_full_frame_finger(image, Profile(cropped=True))
