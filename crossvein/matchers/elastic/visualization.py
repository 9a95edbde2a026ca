"""Explanation panels and the pose estimate, both derived from an `Alignment`."""

import cv2
import numpy as np

from crossvein import drawing
from crossvein.arrays import Array
from crossvein.matchers.elastic import layout
from crossvein.matchers.elastic.comparison import Alignment
from crossvein.matchers.elastic.surface import STEP_RAD, unwrap_in_perspective
from crossvein.preprocessing.finger import Finger

# Local agreement below this fraction is common between non-mated fingers, and is left uncoloured.
_MIN_COLOURED_AGREEMENT = 0.4


def measure_roll_deg(alignment: Alignment) -> float:
    rows = alignment.offsets[..., 0] - layout.BLOCK_ROWS * np.arange(layout.BAND_COUNT)
    return float(np.degrees(np.median(rows) * layout.CELL_SIZE * STEP_RAD))


def measure_overlap(reference: Array, probe: Array, alignment: Alignment) -> float:
    """Return the fraction of the smaller valid surface that both templates show."""
    areas = [
        np.ascontiguousarray(features[layout.BLOCKS :]).view("<u2")[:, layout.BLOCK_AREA :: 4]
        / layout.FRACTION_SCALE
        for features in (reference, probe)
    ]
    bands, strips = (alignment.offsets / (layout.BLOCK_ROWS, layout.STRIP_COLUMNS)).T.astype(np.float32)
    aligned = cv2.remap(_orient_plane(areas[1], alignment), strips.copy(), bands.copy(), cv2.INTER_LINEAR)
    return min(float(np.minimum(areas[0], aligned).sum() / (min(map(np.sum, areas)) + 1e-9)), 1)


def draw_alignment(
    fingers: tuple[Finger, Finger], features: tuple[Array, Array], alignment: Alignment
) -> list[tuple[str, Array]]:
    """Return the panels for (reference, probe) `fingers`, whose templates are `features`."""
    reference_veins, probe_veins = map(_draw_padded_veins, fingers, features, strict=True)
    probe_veins = _warp_to_reference(probe_veins, alignment, layout.CELL_SIZE)
    reference_signs, reference_mask = np.split(features[0][: layout.COARSE], 2)
    cells = features[1][: layout.COARSE]
    probe_signs, probe_mask = (
        _warp_to_reference(plane, alignment, 1)
        for plane in np.split(layout.ROTATED_BYTES[cells] if alignment.is_rotated else cells, 2)
    )
    compared = reference_mask & probe_mask
    compared_count, differing_count = (
        cv2.GaussianBlur(np.bitwise_count(bits).astype(np.float32), (0, 0), 2)
        for bits in (compared, compared & (reference_signs ^ probe_signs))
    )
    agreement = (compared_count - 2 * differing_count) / (compared_count + 0.3)
    significance = np.maximum(np.abs(agreement) - _MIN_COLOURED_AGREEMENT, 0) / (1 - _MIN_COLOURED_AGREEMENT)
    pose = f"rolled {abs(measure_roll_deg(alignment)):.0f} degrees"
    return [
        ("Reference, unwrapped", reference_veins),
        (f"Probe, aligned: {pose}{', tip the other way' * alignment.is_rotated}", probe_veins),
        (
            "Veins: reference orange, probe blue, both dark",
            drawing.draw_overlay(reference_veins, probe_veins),
        ),
        (
            "Agreement: green alike, orange unlike",
            drawing.draw_heat_map(reference_veins, np.sign(agreement) * significance),
        ),
    ]


def _draw_padded_veins(finger: Finger, features: Array) -> Array:
    veins = drawing.draw_veins(unwrap_in_perspective(finger.surface.source, finger.outline))
    margin = (features.shape[1] * layout.CELL_SIZE - veins.shape[1]) // 2
    return np.pad(veins, ((0, 0), (margin, margin)))


def _orient_plane(plane: Array, alignment: Alignment) -> Array:
    return np.ascontiguousarray(plane[::-1, ::-1] if alignment.is_rotated else plane)


def _warp_to_reference(plane: Array, alignment: Alignment, cell_size: int) -> Array:
    """Move each block of a probe's `plane`, which has `cell_size` samples per cell, onto the reference."""
    block_rows, block_columns = layout.BLOCK_ROWS * cell_size, layout.STRIP_COLUMNS * cell_size
    starts = (cell_size * alignment.offsets.T).repeat(block_rows, axis=1).repeat(block_columns, axis=2)
    rows, columns = np.indices(starts.shape[1:])
    x, y = (
        (starts[1] + columns % block_columns).astype(np.float32),
        (starts[0] + rows % block_rows).astype(np.float32),
    )
    return cv2.remap(_orient_plane(plane, alignment), x, y, cv2.INTER_NEAREST)
