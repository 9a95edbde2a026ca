"""Compares one probe with references: pose search, alignment, scoring, and the fixed-pattern discount."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.alignment import (
    align_strips,
    pack_probe_cells,
)
from crossvein.matchers.elastic.frame_agreement import discount_fixed_pattern
from crossvein.matchers.elastic.layout import BAND_COUNT, STRIP_COLUMNS, TEMPLATE_ROWS, check_template_shape
from crossvein.matchers.elastic.pose_search import (
    ROLL_COUNT,
    find_poses,
    pack_probe_words,
    pack_reference_words,
)
from crossvein.matchers.elastic.scoring import (
    compare_aligned,
    compute_displacement_discount,
    compute_similarity,
)

_POSE_COUNT = 3
# A further pose is aligned only if its coarse z-score is this high, and within this distance of the best.
_MIN_POSE_SCORE, _MAX_POSE_DEFICIT = 3.0, 1.5
# The discount for patterns and noise is computed only above this similarity, which few pairs reach.
_DISCOUNT_FLOOR = 12.0


class Alignment(NamedTuple):
    is_rotated: bool
    """Whether the probe's tip points the other way. `offsets` then refer to the rotated probe."""
    offsets: Array
    """For each (strip, band) of the reference, the probe's row and column of the block's first cell."""


class Probe:
    """A template, packed for comparison with many references."""

    def __init__(self, features: Array) -> None:
        check_template_shape(features)
        features = np.ascontiguousarray(features)
        words = features.view(np.uint64)
        self._packed = (words, pack_probe_words(features), *pack_probe_cells(words))

    def compare_references(self, references: Sequence[Array]) -> tuple[Array, Array]:
        """Return the similarity to each of `references`, and the number of features that it rests on."""
        results, _ = self._run_kernel(references)
        return results[:, 0], results[:, 1]

    def align_reference(self, reference: Array) -> Alignment:
        results, offsets = self._run_kernel([reference])
        return Alignment(bool(results[0, 2]), offsets)

    def _run_kernel(self, references: Sequence[Array]) -> tuple[Array, Array]:
        column_counts = [check_template_shape(reference) for reference in references]
        cells = np.concatenate(references, axis=None) if references else np.empty(0, np.uint8)
        results, poses = np.empty((len(references), 3)), np.empty((_POSE_COUNT, 4))
        offsets = np.empty((2, max(column_counts, default=0) // STRIP_COLUMNS, BAND_COUNT, 2), np.int64)
        _compare_all(
            cells.view(np.uint64),
            np.array(column_counts, np.int64),
            *self._packed,
            results,
            poses,
            offsets[0],
            offsets[1],
        )
        return results, offsets[1]


@compile_kernel(error_model="numpy")
def _compare_all(
    reference_words: Array,
    column_counts: Array,
    probe: Array,
    coarse_words: Array,
    probe_cells: Array,
    probe_blocks: Array,
    results: Array,
    poses: Array,
    offsets: Array,
    best_offsets: Array,
) -> None:
    """Fill `results` with (similarity, overlap, rotated), and `best_offsets` for the last reference.

    `poses` and `offsets` are buffers.
    """
    start = 0
    for index in range(len(column_counts)):
        strip_count = column_counts[index] // STRIP_COLUMNS
        reference = reference_words[start : start + TEMPLATE_ROWS * strip_count].reshape(
            (TEMPLATE_ROWS, strip_count)
        )
        start += TEMPLATE_ROWS * strip_count
        find_poses(pack_reference_words(reference), coarse_words, poses)
        results[index, 0] = -math.inf
        for hypothesis in range(2 * _POSE_COUNT):
            pose, is_stretched = hypothesis // 2, hypothesis % 2 == 1
            # The scale of a short finger is uncertain, so a stretch across it is only a second hypothesis.
            if is_stretched and poses[pose, 2] == 1:
                continue
            if hypothesis and poses[pose, 3] < max(_MIN_POSE_SCORE, poses[0, 3] - _MAX_POSE_DEFICIT):
                break
            path_cost = align_strips(reference, probe_blocks, poses, pose, is_stretched, offsets)
            # numba would compile `compare_aligned` a second time for a literal 0.
            rotated, zero = int(poses[pose, 0]) // ROLL_COUNT, int(np.int64(0))
            compared_total, differing_total = compare_aligned(
                reference, probe_cells, rotated, offsets, zero, zero
            )
            similarity = compute_similarity(float(compared_total), differing_total + path_cost / 2)
            if similarity > results[index, 0]:
                results[index, 0], results[index, 1], results[index, 2] = similarity, compared_total, rotated
                for strip in range(strip_count):
                    for band in range(BAND_COUNT):
                        for axis in range(2):
                            best_offsets[strip, band, axis] = offsets[strip, band, axis]
        discount = compute_displacement_discount(
            reference, probe_cells, int(results[index, 2]), best_offsets, results[index, 1]
        )
        if results[index, 0] > _DISCOUNT_FLOOR:
            results[index, 0] = discount_fixed_pattern(
                results[index, 0], results[index, 1], reference, probe, probe_cells
            )
        results[index, 0] -= discount
