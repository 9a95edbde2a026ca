"""Rigid search on the coarse features, over tip direction, roll, shift and scale.

A coarse word holds one column of the finger: eight features in each of eight rows.
"""

import math

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.intrinsics import load_word, popcount
from crossvein.matchers.elastic.layout import COARSE, COARSE_ROWS, ROTATED_BYTES, STRIP_COLUMNS

# Distances are in cells. A view is a tip direction with a roll.
ROLL_COUNT, ROLL_STEP = 28, 2
VIEW_COUNT = 2 * ROLL_COUNT
SHIFT_STEP = 4
_MAX_SHIFT = 32
COARSE_OVERLAP_PRIOR = 60.0
# Subtracting this fraction of the overlap keeps the many large overlaps from displacing a true small one.
_CHANCE_AGREEMENT = 0.12
_SCALE_COUNT, _SCALE_COST = 7, 0.2
_SCALES = np.exp(0.12 * (np.arange(_SCALE_COUNT) - _SCALE_COUNT // 2))
_FIRST_WORD_ROW, _WORD_ROW_STEP = 3, 2
_SUPPRESSED = np.float32(-99)
_WORD_SPAN, _TOP_PADDING = 7 * _WORD_ROW_STEP, ROLL_COUNT // 2 - _FIRST_WORD_ROW


@compile_kernel()
def pack_reference_words(reference: Array) -> Array:
    """Return one word of signs for each strip of `reference`, a template viewed as words."""
    words = np.empty(reference.shape[1], np.uint64)
    for strip in range(len(words)):
        word = np.uint64(0)
        for index in range(8):
            cells = reference[COARSE + _FIRST_WORD_ROW + index * _WORD_ROW_STEP, strip]
            word = word << np.uint64(8) | cells >> np.uint64(8 * SHIFT_STEP) & np.uint64(0xFF)
        words[strip] = word
    return words


def pack_probe_words(features: Array) -> Array:
    """Return words of shape (3, position, view). The first axis holds signs, masks and mask bit counts."""
    words = np.empty((3, features.shape[1] // SHIFT_STEP, VIEW_COUNT), np.uint64)
    _fill_probe_words(features, words, np.zeros((2, _WORD_SPAN + ROLL_COUNT), np.uint8))
    return words


@compile_kernel()
def _fill_probe_words(features: Array, words: Array, cells: Array) -> None:
    """`cells` is a zeroed buffer for one padded column in both tip directions."""
    column_count = features.shape[1]
    for position in range(words.shape[1]):
        for plane in range(2):
            column, opposite = position * SHIFT_STEP + plane, column_count - 2 - position * SHIFT_STEP + plane
            for row in range(COARSE_ROWS):
                cells[0, _TOP_PADDING + row] = features[COARSE + row, np.uint64(column)]
                cells[1, _TOP_PADDING + row] = ROTATED_BYTES[
                    features[COARSE + COARSE_ROWS - 1 - row, np.uint64(opposite)]
                ]
            for rotated in range(2):
                # Two interleaved shift registers, since a word holds every second row.
                word = next_word = np.uint64(0)
                for row in range(_WORD_SPAN + ROLL_COUNT):
                    word, next_word = next_word, word << np.uint64(8) | np.uint64(cells[rotated, row])
                    if row >= _WORD_SPAN:
                        words[plane, position, np.uint64(rotated * ROLL_COUNT + row - _WORD_SPAN)] = next_word
        for view in range(VIEW_COUNT):
            words[2, position, view] = popcount(words[1, position, view])


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def get_shift_radius(strip_count: int, position_count: int, max_shift: int) -> int:
    """Return how many shift steps are searched to either side of the centred position."""
    return (max_shift + abs(position_count * SHIFT_STEP - strip_count * STRIP_COLUMNS) // 2) // SHIFT_STEP


@compile_kernel(fastmath=True, error_model="numpy", no_cpython_wrapper=True)
def find_poses(reference_words: Array, probe_words: Array, poses: Array) -> None:
    """Fill `poses` with the best separate maxima, as rows of (view, centre column, scale, z-score).

    The centre column is the probe's column that corresponds to the middle of the reference.
    """
    strip_count, position_count = len(reference_words), probe_words.shape[1]
    radius = get_shift_radius(strip_count, position_count, _MAX_SHIFT)
    # The arrays are flat, with the view as their last axis, because only long loops vectorize well.
    plane_size, pose_count = position_count * VIEW_COUNT, (2 * radius + 1) * VIEW_COUNT
    # The high half of a count is the number of compared bits, and the low half of those that differ.
    counts, totals = np.empty(plane_size, np.int32), np.empty(_SCALE_COUNT * pose_count, np.int32)
    for index in range(len(totals)):
        totals[index] = 0
    first_position = position_count / 2 - radius + 0.25
    for strip in range(strip_count):
        word, offset = reference_words[strip], 2 * strip + 1.25 - strip_count
        spread = _SCALES[0] * offset, _SCALES[-1] * offset
        start = max(math.floor(first_position + min(spread)), 0) * VIEW_COUNT
        end = min(math.floor(first_position + max(spread)) * VIEW_COUNT + pose_count, plane_size)
        for index in range(start, end):
            signs, mask = load_word(probe_words, 8 * index), load_word(probe_words, 8 * (plane_size + index))
            compared = np.int64(load_word(probe_words, 8 * (2 * plane_size + index)))
            counts[np.uint64(index)] = (compared << 16) + popcount((word ^ signs) & mask)
        for scale_index in range(_SCALE_COUNT):
            start = math.floor(first_position + _SCALES[scale_index] * offset) * VIEW_COUNT
            target = scale_index * pose_count - start
            for index in range(max(start, 0), min(start + pose_count, plane_size)):
                totals[np.uint64(target + index)] += counts[np.uint64(index)]

    scores, scale_indices = np.empty(pose_count, np.float32), np.empty(pose_count, np.int32)
    for index in range(pose_count):
        scores[index], scale_indices[index] = _SUPPRESSED, 0
    for scale_index in range(_SCALE_COUNT):
        cost = np.float32(_SCALE_COST * abs(scale_index - _SCALE_COUNT // 2))
        for index in range(pose_count):
            total = totals[np.uint64(scale_index * pose_count + index)]
            overlap, errors = np.float32(np.int32(total >> 16)), np.float32(np.int32(total & 0xFFFF))
            score = (np.float32(1 - _CHANCE_AGREEMENT) * overlap - errors - errors) / math.sqrt(
                overlap + np.float32(COARSE_OVERLAP_PRIOR)
            ) - cost
            improves = score > scores[index]
            scores[index] = score if improves else scores[index]
            scale_indices[index] = np.int32(scale_index) if improves else scale_indices[index]

    for pose in range(len(poses)):
        best_score, best_index = _SUPPRESSED, 0
        for index in range(pose_count):
            if scores[index] > best_score:
                best_score, best_index = scores[index], index
        best_shift, best_view = best_index // VIEW_COUNT, best_index % VIEW_COUNT
        poses[pose, 0] = best_view
        poses[pose, 1] = (position_count / 2 + best_shift - radius) * SHIFT_STEP
        poses[pose, 2] = _SCALES[scale_indices[best_index]]
        poses[pose, 3] = best_score
        for shift in range(max(best_shift - 1, 0), min(best_shift + 2, 2 * radius + 1)):
            for view in range(max(best_view - 1, 0), min(best_view + 2, VIEW_COUNT)):
                scores[shift * VIEW_COUNT + view] = _SUPPRESSED
