import base64
import io

import numpy as np
import pytest
from PIL import Image

from agent.web.images import render_preview
from crossvein import Profile
from device_drivers.interfaces import Frame
from tests.support.samples import render_sample


@pytest.mark.parametrize("quarter_turns", range(4))
def test_hint_points_to_the_centre_of_the_preview(quarter_turns):
    sample = render_sample(0)
    image = np.rot90(np.pad(sample, ((0, int(0.72 * len(sample))), (0, 0))), quarter_turns)
    preview = render_preview(Frame(np.ascontiguousarray(image), 0), Profile())
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(preview.image))).convert("L"))
    upper_half, lower_half = np.array_split(pixels, 2)
    assert pixels.shape[1] > pixels.shape[0]
    expected_direction = "down" if upper_half.mean() > lower_half.mean() else "up"
    assert preview.hint == f"move the finger {expected_direction} in this image"


def test_empty_frame_has_no_hint():
    assert render_preview(Frame(np.zeros((240, 320), np.uint8), 0), Profile()).hint is None
