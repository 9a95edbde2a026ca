"""The interface of a matcher, and the versioning of its templates and calibration."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from crossvein import drawing
from crossvein.arrays import Array
from crossvein.calibration import Calibration
from crossvein.errors import InputError
from crossvein.matchers.spec import METHOD_CLASSES, MatcherSpec
from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY
from crossvein.preprocessing import PREPROCESSING_VERSION
from crossvein.preprocessing.finger import Finger


class Matcher(ABC):
    """A feature extractor with its comparator. A subclass implements `describe` and `similarity`."""

    algorithm_version: ClassVar[int] = 1
    """Increment this when a code change alters the features or similarities of an existing matcher file.

    That invalidates the matcher's cached templates and its calibrations.
    """

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        self.name, self.spec = name, spec

    @abstractmethod
    def describe(self, finger: Finger) -> Array:
        """Extract the features of a finger that has passed the quality check."""

    @abstractmethod
    def similarity(self, reference: Array, probe: Array) -> float:
        """Compare two results of `describe`. A higher value means more similar."""

    def compute_similarities(self, references: Sequence[Array], probe: Array) -> Array:
        """Return the similarity of `probe` to each of `references`."""
        return np.array([self.similarity(reference, probe) for reference in references], float)

    def build_prefilter(self, references: Sequence[Array]) -> Callable[[Array], Array] | None:
        """Return a fast approximation of `compute_similarities` for preselection, or None."""
        return None

    def reduce_to_reference(self, features: Array) -> Array:
        """Return `features` without the parts that only a probe needs, to save memory."""
        return features

    def compute_raw_score(self, similarity: Array) -> Array:
        """Convert similarities to the comparison score that the method's paper reports."""
        return similarity

    def draw_panels(self, reference: Finger, probe: Finger) -> list[tuple[str, Array]]:
        """Return (title, image) pairs that visualise the alignment and the local similarity."""
        return [
            ("Reference, unwrapped", drawing.draw_veins(reference.surface)),
            ("Probe, unwrapped", drawing.draw_veins(probe.surface)),
        ]

    @cached_property
    def config_digest(self) -> str:
        """A digest of what a calibration depends on: settings, model, algorithm version, custom source."""
        spec = self.spec
        digest = hashlib.sha256(
            spec.model_dump_json(exclude={"calibration", "model"}, exclude_defaults=True).encode()
        )
        if spec.model:
            digest.update(spec.model_path.read_bytes())
        if spec.method not in METHOD_CLASSES:
            digest.update(Path(inspect.getfile(type(self))).read_bytes())
        # Stored calibrations of version 1 were fitted for a digest without this field.
        if self.algorithm_version > 1:
            digest.update(f"algorithm_version={self.algorithm_version}".encode())
        return digest.hexdigest()[:16]

    @cached_property
    def version(self) -> str:
        """The template version. Templates of different versions cannot be compared."""
        return f"{self.config_digest}-{get_preprocessing_version()}"

    @property
    def is_calibrated(self) -> bool:
        calibration = self.spec.calibration
        return calibration is not None and calibration.fitted_for == self.config_digest

    def get_calibration(self) -> Calibration:
        """Return the calibration. Raises `InputError` if it is missing or fitted for another digest."""
        if self.spec.calibration is None or not self.is_calibrated:
            state = "has changed since it was calibrated" if self.spec.calibration else "is not calibrated"
            raise InputError(
                f"the matcher {self.name} {state}, so it cannot decide; run `crossvein-harness fit-scores`"
            )
        return self.spec.calibration


@cache
def get_preprocessing_version() -> str:
    """Return `PREPROCESSING_VERSION` joined with the digest of the outline model."""
    model_digest = hashlib.sha256((BUNDLED_MODEL_DIRECTORY / "outline.onnx").read_bytes()).hexdigest()
    return f"{PREPROCESSING_VERSION}.{model_digest[:8]}"
