import numpy as np
import pytest

from crossvein.preprocessing.edges import detect_lee_edges, detect_sobel_edges
from tests.support.samples import render_with_truth


@pytest.mark.parametrize("detect_edges", [detect_lee_edges, detect_sobel_edges])
def test_detected_edges_follow_the_true_mask_on_a_dark_background(detect_edges):
    sample = render_with_truth(1, 0, "utfv")
    image = np.where(sample.mask, sample.image, 10).astype(np.float32)
    upper, lower = (edge[100:500] for edge in detect_edges(image))
    assert np.median(np.abs(upper - sample.mask.argmax(axis=0)[100:500])) < 3
    assert np.median(np.abs(lower - upper - sample.mask.sum(axis=0)[100:500])) < 6
