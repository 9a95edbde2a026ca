"""The result of evaluating one or more matchers on the same pairs."""

from dataclasses import dataclass
from functools import cached_property

from crossvein.arrays import Array
from harness.datasets.dataset import Dataset
from harness.evaluation.metrics import Metrics, compute_metrics
from harness.evaluation.mislabels import find_mislabelled_images
from harness.evaluation.poses import PoseEstimates, count_errors_by_pose
from harness.evaluation.protocols import Pairs, is_mated
from harness.evaluation.scoring import Scores


@dataclass(frozen=True)
class Evaluation:
    """`runs` has one entry per matcher or external method, each with a score for all of `pairs`."""

    dataset: Dataset
    protocol: str
    pairs: Pairs
    runs: list[Scores]
    poses: PoseEstimates | None = None
    excluded_self_pair_count: int = 0

    @cached_property
    def mated(self) -> Array:
        return is_mated(self.dataset, self.pairs)

    @cached_property
    def metrics(self) -> dict[str, Metrics]:
        """The metrics of each run, by its name."""
        return {run.name: self._compute_run_metrics(run) for run in self.runs}

    @cached_property
    def summary(self) -> Metrics:
        """The content of `metrics.json`."""
        return {
            "protocol": self.protocol,
            "simulated": self.dataset.simulated,
            "images": len(self.pairs.get_sample_indices()),
            "pairs": len(self.pairs),
            "excluded_self_pairs": self.excluded_self_pair_count,
            "matchers": self.metrics,
        }

    def _compute_run_metrics(self, run: Scores) -> Metrics:
        return compute_metrics(self.dataset, self.pairs, run, self.protocol == "identification") | {
            "mislabelled_images": find_mislabelled_images(self.dataset, self.pairs, run),
            "errors_by_pose": self.poses and count_errors_by_pose(self.poses, self.pairs, self.mated, run),
        }
