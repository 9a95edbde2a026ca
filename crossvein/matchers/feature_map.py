"""The base class of matchers that correlate two feature maps: tip directions and registration."""

from abc import abstractmethod
from collections.abc import Iterator

import cv2
import numpy as np

from crossvein.arrays import Array, pack_arrays
from crossvein.matchers.base import Matcher
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.region import Region, enhance_contrast, extract_region
from crossvein.preprocessing.registration import (
    compute_joint_profile,
    estimate_joint_shift,
    extract_contour,
    register_contours,
)


class FeatureMapMatcher(Matcher):
    zoom: float = 1
    stride = 1
    """The distance between adjacent map entries, in pixels of the region."""

    @abstractmethod
    def compute_maps(self, region: Region) -> Array:
        """Return (map, row, column, ...), zero outside the finger.

        A reference uses the first map. A probe uses the last two, one for each tip direction.
        """

    @abstractmethod
    def compare_maps(self, shorter: Array, longer: Array) -> float:
        """Return the similarity of two maps of one tip direction."""

    def extract_region(self, finger: Finger) -> Region:
        return extract_region(finger, self.spec.preprocessing, self.zoom)

    def describe(self, finger: Finger) -> Array:
        return self.describe_region(self.extract_region(finger))

    def describe_region(self, region: Region) -> Array:
        """Return the feature maps of `region`, with the contour and joint profile if they are enabled."""
        settings = self.spec.preprocessing
        fields = {"maps": self.compute_maps(enhance_contrast(region, settings.contrast, self.zoom))}
        if settings.icp:
            fields["contour"] = extract_contour(region)
        if settings.joints:
            fields["joints"] = compute_joint_profile(region, self.zoom)
        return pack_arrays(**fields)

    def similarity(self, reference: Array, probe: Array) -> float:
        return max(self.compare_maps(*pair) for pair in self._register_maps(reference, probe))

    def select_best_maps(self, reference: Finger, probe: Finger) -> tuple[Array, Array]:
        """Return the two registered maps, shorter first, in the tip direction with the higher similarity."""
        pairs = self._register_maps(self.describe(reference), self.describe(probe))
        return max(pairs, key=lambda pair: self.compare_maps(*pair))

    def _register_maps(self, reference: Array, probe: Array) -> Iterator[tuple[Array, Array]]:
        """Yield (shorter, longer) for each tip direction of the probe."""
        settings = self.spec.preprocessing
        for direction, moving in zip((1, -1), probe["maps"][-2:], strict=True):
            fixed, rotation, shift = reference["maps"][0], 1 + 0j, 0j
            if settings.icp:
                rotation, shift = register_contours(reference["contour"], direction * probe["contour"])
            if settings.joints:
                joint_shift = estimate_joint_shift(reference["joints"], probe["joints"][::direction])
                shift = complex(joint_shift, shift.imag)
                moving = _transform_map(moving, fixed.shape, rotation, shift / self.stride)
                overlap = np.flatnonzero(moving.reshape(*moving.shape[:2], -1).any(axis=(0, 2)))
                if len(overlap):
                    fixed, moving = (plane[:, overlap[0] : overlap[-1] + 1] for plane in (fixed, moving))
            elif settings.icp:
                moving = _transform_map(moving, moving.shape, rotation, shift / self.stride)
            yield (fixed, moving) if fixed.shape[1] <= moving.shape[1] else (moving, fixed)


def warp_map(feature_map: Array, degrees: float, stretch: float = 1) -> Array:
    """Rotate `feature_map` about its centre and scale its length, with nearest-neighbour interpolation."""
    if (degrees, stretch) == (0, 1):
        return feature_map
    rotation = complex(np.exp(1j * np.radians(degrees)))
    return _transform_map(feature_map, feature_map.shape, rotation, 0j, stretch)


def _transform_map(
    feature_map: Array, output_shape: tuple[int, ...], rotation: complex, shift: complex, stretch: float = 1
) -> Array:
    """Rotate `feature_map` about its centre, and move that centre to the output's centre plus `shift`."""
    row_count, column_count = output_shape[:2]
    origin = (
        complex(column_count - 1, row_count - 1) / 2
        + shift
        - rotation * complex(stretch * (feature_map.shape[1] - 1), feature_map.shape[0] - 1) / 2
    )
    columns = np.array([stretch * rotation, 1j * rotation, origin])
    matrix = np.stack([columns.real, columns.imag])
    return cv2.warpAffine(
        np.ascontiguousarray(feature_map), matrix, (column_count, row_count), flags=cv2.INTER_NEAREST
    )
