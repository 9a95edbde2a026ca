"""The console's finger images, as base64 JPEG: the camera's preview and the explanation of a decision."""

import base64
import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from crossvein import Finger, Profile, Reason, UnusableImage, drawing
from crossvein.explanation import draw_panels
from crossvein.matchers.loader import load_matcher
from crossvein.preprocessing.finger import find_finger
from device_drivers.interfaces import Frame

_MAX_TILT_DEG = 12
_MAX_OFFSET = 0.2
"""Of the finger's axis from the image's centre, as a fraction of the image's extent."""


@dataclass(frozen=True)
class Preview:
    image: str
    hint: str | None
    """What the person should change, if anything."""


@dataclass(frozen=True)
class Panel:
    title: str
    image: str


def render_preview(frame: Frame, profile: Profile) -> Preview:
    """Draw `frame`, with the outline of the finger if there is a usable one."""
    image = frame.normalize_image()
    try:
        finger = find_finger(image, profile)
        pixels, hint = drawing.draw_outline(finger), _get_position_hint(finger)
    except UnusableImage as error:
        pixels = cv2.convertScaleAbs(profile.correct_image(image), alpha=255)
        hint = None if error.reason in (Reason.NO_FINGER, Reason.TOO_DARK) else str(error)
    return Preview(_encode_jpeg(Image.fromarray(pixels)), hint)


def render_explanation(reference: Finger, probe: Finger, matcher_name: str) -> list[Panel]:
    panels = draw_panels(reference, probe, load_matcher(matcher_name))
    return [Panel(title, _encode_jpeg(image)) for title, image in panels]


def _get_position_hint(finger: Finger) -> str | None:
    centre_line = finger.outline.centre
    extents = np.ptp(centre_line, axis=0)
    lateral_axis = int(extents.argmin())
    offset = centre_line[:, lateral_axis].mean() / finger.picture.shape[1 - lateral_axis] - 0.5
    if abs(offset) > _MAX_OFFSET:
        directions = (("right", "left"), ("down", "up"))
        if finger.picture.shape[0] > finger.picture.shape[1]:
            # `_encode_jpeg` rotates this image anticlockwise.
            directions = (("up", "down"), ("right", "left"))
        direction = directions[lateral_axis][int(offset > 0)]
        return f"move the finger {direction} in this image"
    tilt_deg = np.degrees(np.arctan2(extents.min(), extents.max()))
    return "lay the finger straight" if tilt_deg > _MAX_TILT_DEG else None


def _encode_jpeg(image: Image.Image) -> str:
    """A portrait image is rotated, since the page's frames are landscape."""
    if image.height > image.width:
        image = image.transpose(Image.Transpose.ROTATE_90)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return base64.b64encode(buffer.getvalue()).decode()
