"""Elastic alignment: dynamic programming gives each strip of the reference its own roll, shift and shear."""

import math

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.intrinsics import load_word, popcount, reverse_bits
from crossvein.matchers.elastic.layout import (
    BAND_COUNT,
    BLOCK_ROWS,
    CELL_ROWS,
    CELL_SIZE,
    MASKS,
    SIGNS,
    STRIP_COLUMNS,
)
from crossvein.matchers.elastic.pose_search import ROLL_COUNT, ROLL_STEP
from crossvein.matchers.elastic.surface import STEP_RAD

# The probe is padded with empty cells, so that no window needs a bounds check.
ROW_PADDING, COLUMN_PADDING = 12, 24
_ROLL_RADIUS = 3
_SHIFT_COUNT = 16
# The shear is in columns per band. It moves no block by more than the margin.
_SHEAR_RADIUS, _SHEAR_STEP, _SHEAR_MARGIN = 2, 0.6, 3
# The pose search overestimates the magnitude of the log scale. The stretch is in rows.
_SCALE_BIAS, _MAX_STRETCH = 0.05, 4
_CELL_RAD = CELL_SIZE * STEP_RAD
# Costs of a change between adjacent strips, in agreeing features.
_SHIFT_COST, _ROLL_COST, _SHEAR_COST = 32, 40, 24
# The path is chosen on a quarter of the cells, one in each column of a block.
_SAMPLED_BYTES = np.array(
    [[0xFF000000FF << 8 * ((column + phase) % 4) for column in (0, 2, 1, 3)] for phase in range(4)], np.uint64
)
_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)

# The states form a flat array of (shear, roll, shift), with an unreachable border on each axis.
_WINDOW_SIZE = (2 * _ROLL_RADIUS + 1) * _SHIFT_COUNT
_SHEAR_STRIDE = _WINDOW_SIZE + _SHIFT_COUNT
_STATE_COUNT = (2 * _SHEAR_RADIUS + 3) * _SHEAR_STRIDE
_UNREACHABLE = -15000
_SHEARS, _ROLLS, _SHIFTS = np.unravel_index(
    np.arange(_STATE_COUNT), (2 * _SHEAR_RADIUS + 3, 2 * _ROLL_RADIUS + 2, _SHIFT_COUNT)
)
_IS_STATE = (
    (abs(_SHEARS - 1 - _SHEAR_RADIUS) <= _SHEAR_RADIUS)
    & (_ROLLS <= 2 * _ROLL_RADIUS)
    & (abs(_SHIFTS - (_SHIFT_COUNT - 1) / 2) < _SHIFT_COUNT / 2 - _SHEAR_MARGIN)
)
_STATE_LIMITS = np.where(_IS_STATE, 30000, _UNREACHABLE).astype(np.int16)
_INITIAL_TOTALS = np.minimum(_STATE_LIMITS, -_SHEAR_COST * abs(_SHEARS - 1 - _SHEAR_RADIUS) // 2).astype(
    np.int16
)


def pack_probe_cells(probe: Array) -> tuple[Array, Array]:
    """Return the padded cells and the sampled blocks of `probe`, a template viewed as words.

    The axes of the cells are (rotated, signs or masks, row, word); of the blocks (rotated, signs or
    masks, phase, row, word). Eight bytes from a column of that phase (modulo 4) sample the block there.
    """
    row_count, word_count = (
        CELL_ROWS + 2 * ROW_PADDING,
        probe.shape[1] + 2 * COLUMN_PADDING // STRIP_COLUMNS + 1,
    )
    cells = np.zeros((2, 2, row_count, word_count), np.uint64)
    blocks = np.empty((2, 2, BLOCK_ROWS, row_count, word_count), np.uint64)
    _fill_probe_cells(probe, cells, blocks)
    return cells, blocks


# Kernels allocate few kinds of array, because numba compiles an allocator for each type and rank.
@compile_kernel()
def _fill_probe_cells(probe: Array, cells: Array, blocks: Array) -> None:
    strip_count, row_count, first = probe.shape[1], cells.shape[2], COLUMN_PADDING // STRIP_COLUMNS
    for plane in range(2):
        for row in range(CELL_ROWS):
            for strip in range(strip_count):
                word = probe[plane * MASKS + row, strip]
                cells[0, plane, ROW_PADDING + row, np.uint64(first + strip)] = word
                # Reverse the cells, and map each as `ROTATED_BYTES` does: that reverses each half of a byte.
                word = reverse_bits(word)
                rotated_word = (word & _LOW_NIBBLES) << np.uint64(4) | word >> np.uint64(4) & _LOW_NIBBLES
                cells[
                    1, plane, row_count - ROW_PADDING - 1 - row, np.uint64(first + strip_count - 1 - strip)
                ] = rotated_word
    # Each plane is processed as one flat array, which vectorizes.
    word_count, plane_size = cells.shape[3], row_count * cells.shape[3]
    end = plane_size - (BLOCK_ROWS - 1) * word_count
    for plane in range(4):
        for phase in range(BLOCK_ROWS):
            target = (plane * BLOCK_ROWS + phase) * plane_size
            for index in range(end):
                word = np.uint64(0)
                for offset in range(BLOCK_ROWS):
                    address = STRIP_COLUMNS * (plane * plane_size + index + offset * word_count)
                    word |= load_word(cells, address) & _SAMPLED_BYTES[phase, offset]
                blocks.flat[np.uint64(target + index)] = word
            for index in range(end, plane_size):
                blocks.flat[np.uint64(target + index)] = 0


@compile_kernel(no_cpython_wrapper=True)
def align_strips(
    reference: Array, probe_blocks: Array, poses: Array, pose: int, is_stretched: bool, offsets: Array
) -> int:
    """Find the best path near `poses[pose]`, and return the cost of its steps.

    `reference` is a template viewed as words. `offsets[strip, band]` receives the probe's row and column for
    the first cell of each block. If `is_stretched`, the pose's scale applies across the finger too.
    """
    row_bytes = STRIP_COLUMNS * probe_blocks.shape[4]
    plane_bytes = row_bytes * probe_blocks.shape[3]
    strip_count, view = reference.shape[1], int(poses[pose, 0])
    rotated, roll = view // ROLL_COUNT, (view % ROLL_COUNT - ROLL_COUNT // 2) * ROLL_STEP
    first_band, end_band = max(-roll, 0) // BLOCK_ROWS, (CELL_ROWS - max(roll, 0) + 3) // BLOCK_ROWS
    band_rows = np.empty((1, BAND_COUNT), np.int16)
    _locate_bands(roll, poses[pose, 2] if is_stretched else 1.0, band_rows)
    shear_offsets = np.empty((2 * _SHEAR_RADIUS + 3, BAND_COUNT), np.int16)
    for shear in range(1, 2 * _SHEAR_RADIUS + 2):
        for band in range(BAND_COUNT):
            exact = (shear - 1 - _SHEAR_RADIUS) * _SHEAR_STEP * (band - (first_band + end_band - 1) / 2)
            shear_offsets[shear, band] = min(max(math.floor(exact + 0.5), -_SHEAR_MARGIN), _SHEAR_MARGIN)
    # The margins of `gains` stay uninitialized: they reach only unreachable states, which are reset.
    gains = np.empty((BAND_COUNT, _WINDOW_SIZE + 2 * _SHEAR_MARGIN), np.int16)
    totals = np.empty((strip_count + 3, _STATE_COUNT), np.int16)
    shifted, rolled = totals[strip_count + 1], totals[strip_count + 2]
    for state in range(_STATE_COUNT):
        totals[0, state] = shifted[state] = rolled[state] = _INITIAL_TOTALS[state]

    for strip in range(strip_count):
        centre = poses[pose, 1] + poses[pose, 2] * STRIP_COLUMNS * (strip + 0.5 - strip_count / 2)
        start = math.floor(centre + 1) - (STRIP_COLUMNS + _SHIFT_COUNT) // 2
        offsets[strip, 0, 1] = start
        start = min(max(start + COLUMN_PADDING, 0), row_bytes - STRIP_COLUMNS - _SHIFT_COUNT)
        for band in range(first_band, end_band):
            signs = mask = np.uint64(0)
            for offset in range(BLOCK_ROWS):
                sampled = _SAMPLED_BYTES[0, offset]
                signs |= reference[SIGNS + band * BLOCK_ROWS + offset, strip] & sampled
                mask |= reference[MASKS + band * BLOCK_ROWS + offset, strip] & sampled
            for step in range(2 * _ROLL_RADIUS + 1):
                row = ROW_PADDING + band_rows[0, band] + step - _ROLL_RADIUS
                for first_shift in range(BLOCK_ROWS):
                    phase = 2 * BLOCK_ROWS * rotated + ((start + first_shift) & 3)
                    address = phase * plane_bytes + row * row_bytes + start + first_shift
                    target = _SHEAR_MARGIN + step * _SHIFT_COUNT + first_shift
                    for shift in range(0, _SHIFT_COUNT, BLOCK_ROWS):
                        compared = mask & load_word(probe_blocks, address + BLOCK_ROWS * plane_bytes + shift)
                        differing = compared & (signs ^ load_word(probe_blocks, address + shift))
                        # Half of the numerator of `scoring.compute_similarity`, scaled up to all four rows.
                        gain = (3 * popcount(compared) >> 1) - 4 * popcount(differing)
                        # An unsigned index needs no test for wraparound.
                        gains[band, np.uint64(target + shift)] = gain
        previous, current = totals[strip], totals[strip + 1]
        _relax_states(previous, shifted, 1, _SHIFT_COST // 2)
        _relax_states(shifted, rolled, _SHIFT_COUNT, _ROLL_COST // 2)
        _relax_states(rolled, current, _SHEAR_STRIDE, _SHEAR_COST // 2)
        for shear in range(1, 2 * _SHEAR_RADIUS + 2):
            for band in range(first_band, end_band):
                source, target = _SHEAR_MARGIN + shear_offsets[shear, band], shear * _SHEAR_STRIDE
                for state in range(_WINDOW_SIZE):
                    current[np.uint64(target + state)] += gains[band, np.uint64(source + state)]
        for state in range(_STATE_COUNT):
            current[state] = min(max(current[state], np.int16(_UNREACHABLE)), _STATE_LIMITS[state])

    state = _SHEAR_STRIDE + _SHEAR_MARGIN
    for candidate in range(_SHEAR_STRIDE, _STATE_COUNT - _SHEAR_STRIDE):
        if totals[strip_count, candidate] > totals[strip_count, state]:
            state = candidate
    path_cost = 0
    for strip in range(strip_count - 1, -1, -1):
        shear, start = state // _SHEAR_STRIDE, offsets[strip, 0, 1]
        for band in range(BAND_COUNT):
            offsets[strip, band, 0] = (
                band_rows[0, band] + state % _SHEAR_STRIDE // _SHIFT_COUNT - _ROLL_RADIUS
            )
            offsets[strip, band, 1] = start + state % _SHIFT_COUNT + shear_offsets[shear, band]
        best_total, best_state, best_cost = 2 * _UNREACHABLE, state, 0
        for neighbour in range(27):
            shear_step, roll_step, shift_step = neighbour // 9 - 1, neighbour // 3 % 3 - 1, neighbour % 3 - 1
            candidate = state + shear_step * _SHEAR_STRIDE + roll_step * _SHIFT_COUNT + shift_step
            cost = abs(shear_step) * _SHEAR_COST + abs(roll_step) * _ROLL_COST + abs(shift_step) * _SHIFT_COST
            total = totals[strip, candidate] - cost // 2
            if _IS_STATE[candidate] and total > best_total:
                best_total, best_state, best_cost = total, candidate, cost
        state, path_cost = best_state, path_cost + best_cost
    return path_cost


@compile_kernel(no_cpython_wrapper=True, forceinline=True, error_model="numpy")
def _locate_bands(roll: int, scale: float, band_rows: Array) -> None:
    """Fill `band_rows[0]` with the probe's row for each band of the reference.

    A nearer camera magnifies the middle of the finger across as much as along, but leaves its edges in place.
    At a large roll the scale is caused by the finger's elliptic section instead, so the stretch fades out.
    """
    log_scale = math.log(scale)
    log_scale -= min(max(log_scale, -_SCALE_BIAS), _SCALE_BIAS)
    for band in range(BAND_COUNT):
        angle = ((band + 0.5) * BLOCK_ROWS + (roll - CELL_ROWS) / 2) * _CELL_RAD
        stretch = log_scale * math.sin(angle) * max(math.cos(roll * _CELL_RAD), 0.0) / _CELL_RAD
        band_rows[0, band] = (
            band * BLOCK_ROWS + roll + min(max(math.floor(stretch + 0.5), -_MAX_STRETCH), _MAX_STRETCH)
        )


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _relax_states(source: Array, target: Array, stride: int, cost: int) -> None:
    """Give each state the best of its own total and those `stride` away, less `cost`."""
    for state in range(_SHEAR_STRIDE, _STATE_COUNT - _SHEAR_STRIDE):
        neighbour = max(source[np.uint64(state - stride)], source[np.uint64(state + stride)])
        target[np.uint64(state)] = max(source[np.uint64(state)], np.int16(neighbour - cost))
