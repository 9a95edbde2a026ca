"""The patch auto-encoder of Arıcan 2024: the mean cosine between the latent vectors of patches."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from crossvein import drawing
from crossvein.arrays import Array
from crossvein.matchers.feature_map import FeatureMapMatcher
from crossvein.matchers.spec import MatcherSpec
from crossvein.onnx_model import OnnxModel
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.region import Region
from crossvein.settings import Settings, check_settings

PATCH_SIZE = 65
_BATCH_SIZE = 64
_MIN_PATCH_COVERAGE = 0.8
_MIN_OVERLAP = 0.5
# A probe has patches at every second grid position, and slides over the full grid of the reference.
_PROBE_STEP = 2
_QUANTIZATION_SCALE = 127
# Below any cosine: marks a shift at which a patch lies outside the other finger.
_NO_COUNTERPART = -2


class PcaeParameters(Settings):
    zoom: float = Field(default=2.5, ge=1.5, le=4)
    stride: int = Field(default=10, ge=2, le=32)
    shift_across: int = Field(default=16, ge=0, le=30)
    shift_along: int = Field(default=32, ge=0, le=100)
    longest: int = Field(default=122, ge=40, le=384)
    """The maximum length that is encoded, about the finger's centre. Time grows with the patch count."""
    local_search: bool = False
    """Search at half the stride, and let each patch take the best of four adjacent shifts."""
    square_cosines: bool = False
    """Average the signed squares of the cosines, which gives patches without veins less weight."""
    weight_by_overlap: bool = False
    """Multiply the mean by the square root of the overlapping fraction, in place of a minimum overlap."""


class PcaeMatcher(FeatureMapMatcher):
    algorithm_version = 2

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        super().__init__(name, spec)
        self.parameters = check_settings(PcaeParameters, spec.parameters, name)
        self.zoom, self.stride = self.parameters.zoom, self.parameters.stride
        self._encoder = OnnxModel(spec.model_path)
        self._encoder.check_input_shape(1, PATCH_SIZE, PATCH_SIZE)
        self._latent_size = self._encoder(np.zeros((1, 1, PATCH_SIZE, PATCH_SIZE), np.float32))[0].shape[1]

    def extract_region(self, finger: Finger) -> Region:
        region, max_length = super().extract_region(finger), round(self.parameters.longest * self.zoom)
        start = max(region.mask.shape[1] - max_length, 0) // 2
        return region.crop_columns(start, start + max_length)

    def compute_maps(self, region: Region) -> Array:
        """Return the full grid, and the probe's sparse grid in each tip direction."""
        grid = self._encode_patches(region, 1)
        sparse_grid = grid * _select_grid_positions(grid.any(axis=2), _PROBE_STEP)[..., None]
        return np.stack([grid, sparse_grid, self._encode_patches(region.rotate_180(), _PROBE_STEP)])

    def compare_maps(self, shorter: Array, longer: Array) -> float:
        return self._align_maps(shorter, longer)[0]

    def draw_panels(self, reference: Finger, probe: Finger) -> list[tuple[str, Array]]:
        cosines = self._align_maps(*self.select_best_maps(reference, probe))[1].repeat(16, 0).repeat(16, 1)
        heat_map = drawing.draw_heat_map(np.full(cosines.shape, 90, np.uint8), cosines)
        return [
            *super().draw_panels(reference, probe),
            ("Cosine of each patch: green alike, orange unlike", heat_map),
        ]

    def _encode_patches(self, region: Region, step: int) -> Array:
        """Return int8 unit vectors at every `step`th position of a centred grid; zero elsewhere."""
        overhang = int((1 - _MIN_PATCH_COVERAGE) * PATCH_SIZE) - 1
        padding = [
            (max((PATCH_SIZE - side + 1) // 2, min_padding),) * 2
            for side, min_padding in zip(region.mask.shape, (overhang, 0), strict=True)
        ]
        fill_value = region.image[region.mask].mean() if region.mask.any() else 0
        image, mask = np.pad(region.image, padding, constant_values=fill_value), np.pad(region.mask, padding)
        top, left = ((side - PATCH_SIZE) % self.stride // 2 for side in mask.shape)
        patches, patch_masks = (
            sliding_window_view(plane, (PATCH_SIZE, PATCH_SIZE))[top :: self.stride, left :: self.stride]
            for plane in (image, mask)
        )
        coverage = patch_masks[..., 2::5, 2::5].mean(axis=(2, 3))
        is_valid = _select_grid_positions(coverage >= min(_MIN_PATCH_COVERAGE, coverage.max()), step)
        grid = np.zeros((*is_valid.shape, self._latent_size), np.int8)
        positions = np.argwhere(is_valid)
        for start in range(0, len(positions), _BATCH_SIZE):
            rows, columns = positions[start : start + _BATCH_SIZE].T
            vectors = self._encoder(_standardize_patches(patches[rows, columns]))[0]
            grid[rows, columns] = np.rint(_QUANTIZATION_SCALE * _normalize_vectors(vectors))
        return grid

    def _align_maps(self, shorter: Array, longer: Array) -> tuple[float, Array]:
        """Return the best score over all shifts, and a map of each probe patch's term at that shift."""
        parameters = self.parameters
        sparse, dense = sorted((shorter, longer), key=np.count_nonzero)
        positions = np.argwhere(sparse.any(axis=2))
        terms = self._compute_cosines(sparse, positions, dense)
        if parameters.local_search and min(terms.shape[1:]) > 1:
            terms = np.maximum(terms[:, 1:], terms[:, :-1])
            terms = np.maximum(terms[:, :, 1:], terms[:, :, :-1])
        is_valid = terms > _NO_COUNTERPART
        terms *= np.abs(terms) * is_valid if parameters.square_cosines else is_valid
        counts = is_valid.sum(axis=0)
        means = terms.sum(axis=0) / np.maximum(counts, 1)
        max_count = max(min(len(positions), dense.any(axis=2).sum() / _PROBE_STEP**2), 1)
        if parameters.weight_by_overlap:
            scores = means * np.sqrt(np.minimum(counts / max_count, 1))
        else:
            scores = np.where(counts >= _MIN_OVERLAP * max_count, means, -1)
        dy, dx = np.unravel_index(scores.argmax(), scores.shape)
        term_map = np.zeros(sparse[::_PROBE_STEP, ::_PROBE_STEP].shape[:2], np.float32)
        term_map[tuple(positions.T // _PROBE_STEP)] = terms[:, dy, dx]
        return float(scores[dy, dx]), term_map

    def _compute_cosines(self, sparse: Array, positions: Array, dense: Array) -> Array:
        """Return (patch, shift across, shift along) for the patches of `sparse` at `positions`."""
        upsampling = 2 if self.parameters.local_search else 1
        max_dy, max_dx = (
            upsampling * round(shift * self.zoom / self.stride)
            for shift in (self.parameters.shift_across, self.parameters.shift_along)
        )
        excess = upsampling * (dense.shape[1] - sparse.shape[1])
        margin = max_dx + max(-excess, 0)
        grid = dense.astype(np.float32)
        if self.parameters.local_search:
            # Adjacent patches overlap by 85 %, so the mean of their vectors approximates the patch between.
            for axis in (0, 1):
                doubled = grid.repeat(2, axis).swapaxes(0, axis)
                grid = (doubled[1:] + doubled[:-1]).swapaxes(0, axis)
        grid = _normalize_vectors(grid)
        rows, columns = positions.T
        cosines = np.tensordot(_normalize_vectors(sparse[rows, columns].astype(np.float32)), grid, (1, 2))
        cosines[:, ~grid.any(axis=2)] = _NO_COUNTERPART
        padded = np.pad(
            cosines, ((0, 0), (max_dy, max_dy), (margin, margin)), constant_values=_NO_COUNTERPART
        )
        windows = sliding_window_view(padded, (2 * max_dy + 1, 2 * max_dx + 1 + abs(excess)), (1, 2))
        return np.asarray(windows[np.arange(len(rows)), upsampling * rows, upsampling * columns])


def _normalize_vectors(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _select_grid_positions(is_valid: Array, step: int) -> Array:
    """Return the valid positions whose row and column are multiples of `step`."""
    selection = np.zeros_like(is_valid)
    selection[::step, ::step] = is_valid[::step, ::step]
    return selection


def _standardize_patches(patches: Array) -> Array:
    """Give each patch zero mean and unit variance in place, and return (patch, 1, row, column)."""
    patches -= patches.mean(axis=(1, 2), keepdims=True)
    deviations = np.sqrt(np.einsum("pij,pij->p", patches, patches) / PATCH_SIZE**2)
    patches /= deviations[:, None, None] + 1e-6
    return patches[:, None]
