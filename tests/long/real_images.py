from functools import cache

import numpy as np

from crossvein import read_image
from crossvein.recognition import compute_scores
from harness.datasets.loader import load_dataset
from tests.support.environment import get_real_data_directory
from tests.support.patterns import try_extract


@cache
def load_real_set(name):
    dataset = load_dataset(get_real_data_directory() / name)
    images = [read_image(dataset.root / sample.path) for sample in dataset.samples]
    return dataset, images, [try_extract(image) for image in images]


def is_enrolment_sample(sample):
    return int(sample.sample) <= 3 and sample.session == "1" and sample.device != "scanner2"


def compute_score_matrix(references, probes):
    """Return scores with the axes (probe, reference), and NaN where a template is None."""
    usable = [index for index, reference in enumerate(references) if reference]
    scores = np.full((len(probes), len(references)), np.nan)
    for row, probe in zip(scores, probes, strict=True):
        row[usable] = compute_scores([references[index] for index in usable], probe) if probe else np.nan
    return scores
