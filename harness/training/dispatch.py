"""Fits a matcher to data, by training its model or, if it has none, by tuning its parameters."""

from importlib.util import find_spec
from pathlib import Path

from crossvein import InputError, Matcher
from crossvein.errors import format_extra_hint
from crossvein.matchers.loader import load_matcher
from harness.calibration.tuning import tune_matcher
from harness.datasets.dataset import Dataset
from harness.training.job import TrainingJob


def train_on_dataset(
    job: TrainingJob, dataset: Dataset | None, output_directory: Path, worker_count: int
) -> Matcher:
    """Return the fitted, uncalibrated matcher. Without a `dataset`, a model learns from the simulator."""
    if dataset is not None and dataset.finger_ids.max(initial=0) < 1:
        raise InputError("the training set needs at least two fingers")
    matcher = load_matcher(job.network)
    if matcher.spec.model:
        require_torch()
        from harness.training.runs import train_matcher

        return train_matcher(job, dataset, output_directory, worker_count)
    if dataset is None:
        raise InputError(f"{job.network} has no model; give a DATASET to tune its parameters on")
    return tune_matcher(matcher, dataset, worker_count)


def require_torch() -> None:
    """Raise `InputError` unless the libraries of the `train` extra are installed."""
    if not all(map(find_spec, ("torch", "onnx", "timm"))):
        raise InputError(f"training needs the `train` extra: {format_extra_hint('train')}")
