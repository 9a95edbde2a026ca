"""Preselection for 1:N search: the pose search at one scale and every second roll, over many references."""

import math
from collections.abc import Sequence

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.intrinsics import popcount
from crossvein.matchers.elastic.layout import check_template_shape
from crossvein.matchers.elastic.pose_search import (
    COARSE_OVERLAP_PRIOR,
    ROLL_COUNT,
    get_shift_radius,
    pack_probe_words,
    pack_reference_words,
)

# The words of this many references fit the level 1 cache.
_BATCH_SIZE = 128
# In cells. The time is proportional to it, so it is less than that of the pose search.
_MAX_SHIFT = 20
# Every second roll, up to 78 degrees. A larger one leaves too little overlap for a large gallery's threshold.
_VIEWS = np.add.outer([0, ROLL_COUNT], np.arange(3, ROLL_COUNT - 1, 2)).ravel()


class Prefilter:
    """Calling it with a probe's features returns a coarse z-score for each reference."""

    def __init__(self, references: Sequence[Array]) -> None:
        column_counts = np.array([check_template_shape(reference) for reference in references])
        self._reference_count, self._groups = len(references), []
        # References of equal length share their poses, so one vector instruction serves several of them.
        for column_count in np.unique(column_counts):
            indices = np.flatnonzero(column_counts == column_count)
            words = [
                pack_reference_words(np.ascontiguousarray(references[i]).view(np.uint64))
                for i in indices.tolist()
            ]
            padded = np.pad(words, ((0, -len(words) % _BATCH_SIZE), (0, 0)))
            self._groups.append(
                (indices, padded.reshape(-1, _BATCH_SIZE, padded.shape[1]).swapaxes(1, 2).copy())
            )

    def __call__(self, probe: Array) -> Array:
        check_template_shape(probe)
        probe_words = pack_probe_words(np.ascontiguousarray(probe))
        scores = np.empty(self._reference_count, np.float32)
        for indices, batches in self._groups:
            group_scores = np.full((len(batches), _BATCH_SIZE), -np.inf, np.float32)
            _score_batches(batches, probe_words, group_scores)
            scores[indices] = group_scores.ravel()[: len(indices)]
        return scores


@compile_kernel(fastmath={"nnan", "nsz", "contract"}, error_model="numpy")
def _score_batches(batches: Array, probe_words: Array, scores: Array) -> None:
    """`batches` has the axes (batch, strip, reference), and `scores` the axes (batch, reference)."""
    strip_count, position_count = batches.shape[1], probe_words.shape[1]
    radius = get_shift_radius(strip_count, position_count, _MAX_SHIFT)
    errors = np.empty(_BATCH_SIZE, np.int64)
    for batch in range(len(batches)):
        for shift in range(-radius, radius + 1):
            start = position_count // 2 + shift + 1 - strip_count
            first_strip = max((1 - start) // 2, 0)
            end_strip = min((position_count + 1 - start) // 2, strip_count)
            for view in _VIEWS:
                overlap = 0
                for lane in range(_BATCH_SIZE):
                    errors[lane] = 0
                for strip in range(first_strip, end_strip):
                    signs, mask = (
                        probe_words[0, start + 2 * strip, view],
                        probe_words[1, start + 2 * strip, view],
                    )
                    overlap += popcount(mask)
                    for lane in range(_BATCH_SIZE):
                        errors[lane] += popcount((batches[batch, np.uint64(strip), lane] ^ signs) & mask)
                scale = np.float32(1 / math.sqrt(overlap + COARSE_OVERLAP_PRIOR))
                for lane in range(_BATCH_SIZE):
                    score = np.float32(np.int32(overlap - 2 * errors[lane])) * scale
                    scores[batch, lane] = score if score > scores[batch, lane] else scores[batch, lane]
