"""The `elastic` matcher behind the common interface."""

from collections.abc import Callable, Sequence

from crossvein.arrays import Array
from crossvein.errors import InputError
from crossvein.matchers.base import Matcher
from crossvein.matchers.elastic.comparison import Probe
from crossvein.matchers.elastic.features import PLANE_COUNT, compute_features
from crossvein.matchers.elastic.prefilter import Prefilter
from crossvein.matchers.elastic.surface import ROW_COUNT
from crossvein.matchers.elastic.visualization import draw_alignment, measure_overlap, measure_roll_deg
from crossvein.matchers.spec import MatcherSpec
from crossvein.onnx_model import OnnxModel
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.settings import Preprocessing


class Elastic(Matcher):
    algorithm_version = 3

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        super().__init__(name, spec)
        if spec.parameters or spec.preprocessing != Preprocessing():
            raise InputError(f"{name}: elastic takes no parameters and no preprocessing")
        self._network = OnnxModel(spec.model_path)
        if self._network.input_shape[:2] != [PLANE_COUNT, ROW_COUNT]:
            raise InputError(
                f"{spec.model_path} is not a descriptor for version {self.algorithm_version} of elastic; "
                "train one with `crossvein-harness train elastic`, or use the bundled matcher"
            )

    def describe(self, finger: Finger) -> Array:
        return compute_features(finger, self._network)

    def similarity(self, reference: Array, probe: Array) -> float:
        return float(self.compute_similarities([reference], probe)[0])

    def compute_similarities(self, references: Sequence[Array], probe: Array) -> Array:
        similarities, overlaps = Probe(probe).compare_references(references)
        if self.is_calibrated:
            similarities -= self.get_calibration().compute_overlap_offset(overlaps)
        return similarities

    def build_prefilter(self, references: Sequence[Array]) -> Callable[[Array], Array]:
        return Prefilter(references)

    def estimate_pose(self, reference: Array, probe: Array) -> tuple[float, float]:
        """Return the relative roll in degrees, and the fraction of the smaller surface that both show."""
        alignment = Probe(probe).align_reference(reference)
        return measure_roll_deg(alignment), measure_overlap(reference, probe, alignment)

    def draw_panels(self, reference: Finger, probe: Finger) -> list[tuple[str, Array]]:
        features = self.describe(reference), self.describe(probe)
        return draw_alignment((reference, probe), features, Probe(features[1]).align_reference(features[0]))
