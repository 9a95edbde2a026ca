import pytest
from PIL import Image

from crossvein import InputError
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.protocols import build_all_pairs
from harness.evaluation.self_pairs import exclude_self_pairs
from tests.support.samples import render_sample


def count_remaining_pairs(directory, image, subjects):
    """Count the pairs that remain of a data set whose samples are all links to `image`."""
    Image.fromarray(image).save(directory / "image.png")
    samples = [Sample(f"{index}.png", "device", subject, "1", "1") for index, subject in enumerate(subjects)]
    for sample in samples:
        (directory / sample.path).symlink_to("image.png")
    dataset = Dataset(directory, samples)
    return len(exclude_self_pairs(dataset, build_all_pairs(dataset)))


def test_copies_remain_paired_only_under_different_labels(tmp_path):
    assert count_remaining_pairs(tmp_path, render_sample(1), "112") == 2


def test_equal_unusable_images_remain_as_failures(tmp_path):
    assert count_remaining_pairs(tmp_path, 0 * render_sample(1), "11") == 1


def test_only_self_pairs_is_an_error(tmp_path):
    with pytest.raises(InputError, match="every pair compares an image with itself"):
        count_remaining_pairs(tmp_path, render_sample(1), "11")
