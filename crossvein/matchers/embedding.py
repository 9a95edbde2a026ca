"""Comparison of ONNX embeddings: the ArcFace CNN, the triplet network, or a user's model."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from crossvein.arrays import Array, center_crop
from crossvein.errors import InputError
from crossvein.matchers.base import Matcher
from crossvein.matchers.spec import MatcherSpec
from crossvein.onnx_model import OnnxModel
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.region import Region, enhance_contrast, extract_region
from crossvein.preprocessing.settings import Preprocessing
from crossvein.preprocessing.unwrap import ROWS
from crossvein.settings import Settings, check_settings

# Crop positions along one axis, as fractions of the search range. They form a Golomb ruler, so four crops
# of each sample cover 13 evenly spaced shifts.
_CROP_POSITIONS = (0, 1 / 6, 4 / 6, 1)
_AVERAGED_PAIR_COUNT = 3


class EmbeddingParameters(Settings):
    fit: Literal["crop", "stretch"] = "crop"
    levels: Literal["range", "standard"] = "range"
    raw_score: Literal["distance", "inverse-distance"] = "distance"
    crop_height: int | None = Field(default=None, ge=24, le=2 * ROWS)
    """The number of samples across the finger that the model's input covers; by default all `ROWS`."""
    shift_across: int = Field(default=0, ge=0, le=40)
    shift_along: int = Field(default=0, ge=0, le=100)


@dataclass(frozen=True)
class InputFormat:
    """The conversion of a region to the scale and values that a network reads."""

    preprocessing: Preprocessing
    zoom: float = 1
    """The zoom at which the region is extracted and enhanced."""
    scale: float = 1
    """The factor by which it is then resampled. Reducing it only now averages out more sensor noise."""
    levels: str = "range"
    stretched_shape: tuple[int, int] | None = None

    def convert_region(self, region: Region) -> Array:
        """Return the enhanced, normalised and resampled image, which is zero outside the finger."""
        region = enhance_contrast(region, self.preprocessing.contrast, self.zoom)
        values = region.image[region.mask] if region.mask.any() else region.image
        mean, deviation = (values.mean(), values.std() + 1e-6) if self.levels == "standard" else (0.5, 0.5)
        image = np.asarray((region.image - mean) / deviation * region.mask, np.float32)
        if self.stretched_shape:
            return cv2.resize(image, self.stretched_shape[::-1])
        return cv2.resize(image, None, fx=self.scale, fy=self.scale, interpolation=cv2.INTER_AREA)


def create_input_format(
    preprocessing: Preprocessing, parameters: EmbeddingParameters, input_shape: Sequence[int]
) -> InputFormat:
    """Return the format for a model whose input is `input_shape`: (channel, row, column)."""
    _, row_count, column_count = input_shape
    input_format = InputFormat(preprocessing, levels=parameters.levels)
    if parameters.fit == "stretch":
        return replace(input_format, stretched_shape=(row_count, column_count))
    if parameters.crop_height:
        return replace(input_format, scale=row_count / parameters.crop_height)
    return replace(input_format, zoom=row_count / ROWS)


class EmbeddingMatcher(Matcher):
    algorithm_version = 1

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        super().__init__(name, spec)
        self.parameters = check_settings(EmbeddingParameters, spec.parameters, name)
        self._model = OnnxModel(spec.model_path)
        self._input_shape = self._model.check_input_shape(None, None, None)
        self._format = create_input_format(spec.preprocessing, self.parameters, self._input_shape)

    def describe(self, finger: Finger) -> Array:
        """Return unit vectors as (tip direction, crop, feature)."""
        region = extract_region(finger, self.spec.preprocessing, self._format.zoom)
        crops = self._extract_crops(self._crop_search_area(self._format.convert_region(region)))
        outputs = [self._model(batch)[0] for batch in (crops, crops[..., ::-1, ::-1].copy())]
        vectors = np.reshape(outputs, (2, len(crops), -1))
        if not (np.isfinite(vectors).all() and vectors.any(axis=2).all()):
            raise InputError(f"the model of {self.name} returned an embedding that is zero or not finite")
        return np.asarray(vectors / np.linalg.norm(vectors, axis=2, keepdims=True), np.float32)

    def similarity(self, reference: Array, probe: Array) -> float:
        return float(self.compute_similarities([reference], probe)[0])

    def compute_similarities(self, references: Sequence[Array], probe: Array) -> Array:
        """Return -log(distance).

        The false match rate is a power of the distance, so a calibration of this value extrapolates.
        """
        cosines = np.array([_compute_cosine(reference, probe) for reference in references], float)
        return np.asarray(-0.5 * np.log(np.maximum(2 - 2 * cosines, 1e-6)))

    def compute_raw_score(self, similarity: Array) -> Array:
        return np.asarray(np.exp(-similarity if self.parameters.raw_score == "distance" else similarity))

    def _crop_search_area(self, image: Array) -> Array:
        """Crop or pad `image` to the model's input size plus the search range."""
        if self._format.stretched_shape:
            return image
        _, row_count, column_count = self._input_shape
        pixels_per_sample = self._format.zoom * self._format.scale
        return center_crop(
            image,
            row_count + round(self.parameters.shift_across * pixels_per_sample),
            column_count + round(self.parameters.shift_along * pixels_per_sample),
        )

    def _extract_crops(self, image: Array) -> Array:
        """Return (crop, channel, row, column); a single crop if there is no search range."""
        channel_count, row_count, column_count = self._input_shape
        tops, lefts = (
            sorted({round(position * search_range) for position in _CROP_POSITIONS})
            for search_range in (image.shape[0] - row_count, image.shape[1] - column_count)
        )
        crops = [
            image[None, top : top + row_count, left : left + column_count]
            for top, left in itertools.product(tops, lefts)
        ]
        return np.repeat(crops, channel_count, axis=1)


def _compute_cosine(reference: Array, probe: Array) -> float:
    """Return the cosine in the better tip direction; with several crops, the mean of the best pairs."""
    if probe.shape[1] == 1:
        return float((probe[:, 0] @ reference[0, 0]).max())
    # Two crops are compared both upright and rotated by 180 degrees, which averages out network noise.
    cosines = np.array([(reference @ vectors.mT).mean(axis=0) for vectors in (probe, probe[::-1])])
    return float(np.sort(cosines, axis=None)[-_AVERAGED_PAIR_COUNT:].mean())
