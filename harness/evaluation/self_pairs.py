"""Excludes comparisons of an image with itself, which always match and would lower every error rate."""

import logging
from collections import defaultdict

import numpy as np

from crossvein import InputError, UnusableImage
from crossvein.arrays import Array
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.protocols import Pairs

log = logging.getLogger(__name__)


def exclude_self_pairs(dataset: Dataset, pairs: Pairs) -> Pairs:
    """Return `pairs` without those of one sample, or of two copies of a file that are labelled as mated.

    Raises `InputError` if no pair remains.
    """
    originals = _find_originals(dataset)
    is_self_pair = originals[pairs.reference] == originals[pairs.probe]
    if not is_self_pair.any():
        return pairs
    row = is_self_pair.argmax()
    example = " and ".join(dataset.samples[side[row]].name for side in (pairs.reference, pairs.probe))
    if is_self_pair.all():
        raise InputError(f"every pair compares an image with itself, such as {example}")
    log.info(
        "excluded %d self-pairs (an image with itself or its copy), such as %s", is_self_pair.sum(), example
    )
    return pairs.select_rows(~is_self_pair)


def _find_originals(dataset: Dataset) -> Array:
    """Return for each sample the index of its finger's first sample with the same file content."""
    groups = defaultdict(list)
    for index, (sample, finger_id) in enumerate(zip(dataset.samples, dataset.finger_ids, strict=True)):
        groups[finger_id, (dataset.root / sample.path).stat().st_size].append(index)
    originals = np.arange(len(dataset.samples), dtype=np.int32)
    for group in groups.values():
        copies = defaultdict(list)
        for index in group if len(group) > 1 else ():
            copies[dataset.compute_digest(dataset.samples[index])].append(index)
        for indices in copies.values():
            # Two equal blank frames are two failed captures, and must count as such.
            if len(indices) > 1 and _is_usable(dataset, dataset.samples[indices[0]]):
                originals[indices] = indices[0]
    return originals


def _is_usable(dataset: Dataset, sample: Sample) -> bool:
    try:
        dataset.load_finger(sample)
    except InputError, UnusableImage:
        return False
    return True
