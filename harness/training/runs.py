"""One training run, from a matcher's name to an ONNX model."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from crossvein import InputError, Matcher
from crossvein.matchers.embedding import EmbeddingParameters, InputFormat, create_input_format
from crossvein.matchers.loader import build_matcher
from crossvein.matchers.pcae import PcaeParameters
from crossvein.matchers.spec import MatcherSpec, resolve_spec
from crossvein.settings import check_settings
from harness.datasets.dataset import Dataset
from harness.parallel import map_in_processes
from harness.training import autoencoder, descriptor, embedders, outline, regions
from harness.training.backbones import BACKBONES, load_backbone_weights
from harness.training.job import TrainingJob
from harness.training.loop import TrainingSetup, export_onnx, train_model
from harness.training.outline_data import render_scenes
from harness.training.regions import TrainingImage
from harness.training.sampler import CropSampler
from harness.training.warm_start import load_onnx_weights

# The step count and the number of simulated fingers of each bundled model.
DEFAULTS = {
    "outline": (30_000, 2000),
    "elastic": (20_000, 3120),
    "dfvr": (0, 1800),
    "pcae": (1200, 360),
    "cnn": (7500, 1980),
    "triplet": (9000, 1620),
}
# A data set has far fewer fingers than the simulator, so longer training would overfit.
_DATASET_STEP_COUNT = 1500

type FingerLoader = Callable[[InputFormat], list[list[TrainingImage]]]


def train_outline(job: TrainingJob, output_directory: Path, worker_count: int) -> Path:
    """Train the segmentation network on the simulator, and return the path of its export."""
    step_count, finger_count = DEFAULTS["outline"]
    _prepare_run(output_directory, job, None, worker_count)
    people = range(job.finger_count or finger_count)
    scenes = np.concatenate(list(map_in_processes(render_scenes, people, "Simulating", worker_count)))
    setup = _apply_warm_start(outline.create_setup(scenes), job)
    return _train_and_export(setup, job, step_count, output_directory / "outline.onnx")


def train_matcher(
    job: TrainingJob, dataset: Dataset | None, output_directory: Path, worker_count: int
) -> Matcher:
    """Train the model of `job.network` on `dataset`, or on the simulator. The result is not calibrated."""
    spec = resolve_spec(job.network)
    network = _get_network_name(spec)
    if network not in DEFAULTS:
        raise InputError(f"{job.network} has no model to train")
    if network == "elastic" and dataset:
        raise InputError("elastic learns from true surface coordinates, which only the simulator has")
    if not dataset and (spec.preprocessing.geometry, spec.preprocessing.edges) != ("unwrap", "network"):
        raise InputError("a paper's preprocessing needs a DATASET; `crossvein-harness simulate` makes one")
    step_count = _DATASET_STEP_COUNT if dataset else DEFAULTS[network][0]
    finger_count = job.finger_count or DEFAULTS[network][1]
    _prepare_run(output_directory, job, dataset, worker_count)

    def load_fingers(input_format: InputFormat) -> list[list[TrainingImage]]:
        if dataset:
            return regions.load_fingers(input_format, dataset, worker_count)
        return regions.simulate_fingers(input_format, finger_count, worker_count)

    if network == "elastic":
        setup = _apply_warm_start(descriptor.create_setup(finger_count, worker_count), job)
    elif network == "dfvr":
        setup = autoencoder.fit_sift_pca(load_fingers(InputFormat(spec.preprocessing)))
    elif network == "pcae":
        zoom = check_settings(PcaeParameters, spec.parameters, job.network).zoom
        setup = autoencoder.create_pcae_setup(
            CropSampler(load_fingers(InputFormat(spec.preprocessing, zoom)))
        )
    else:
        spec, setup = _create_embedding_setup(job, spec, load_fingers)
    model_path = _train_and_export(setup, job, step_count, output_directory / "model.onnx")
    return build_matcher(
        job.network, spec.model_copy(update={"model": str(model_path.resolve()), "calibration": None})
    )


def _get_network_name(spec: MatcherSpec) -> str:
    if spec.method != "embedding":
        return spec.method
    return "triplet" if spec.parameters.get("raw_score") == "inverse-distance" else "cnn"


def _create_embedding_setup(
    job: TrainingJob, spec: MatcherSpec, load_fingers: FingerLoader
) -> tuple[MatcherSpec, TrainingSetup]:
    """Return `spec` adapted to the backbone, and the setup."""
    is_triplet = _get_network_name(spec) == "triplet"
    backbone_name = job.backbone or ("squeezenet" if is_triplet else "resnet18-3")
    if backbone_name not in BACKBONES:
        raise InputError(f"unknown backbone {backbone_name!r}: choose from {', '.join(BACKBONES)}")
    backbone = BACKBONES[backbone_name]
    trunk, initial_weights = backbone.create_model(), job.initial_weights or backbone.pretrained_weights
    is_export = initial_weights.endswith(".onnx")
    if initial_weights != "none" and not is_export:
        load_backbone_weights(trunk, initial_weights)
    if backbone_name == "densenet161":
        spec = spec.model_copy(update={"parameters": spec.parameters | {"fit": "stretch"}})
    parameters = check_settings(EmbeddingParameters, spec.parameters, job.network)
    input_format = create_input_format(spec.preprocessing, parameters, backbone.input_shape)
    create_setup = embedders.create_triplet_setup if is_triplet else embedders.create_arcface_setup
    setup = create_setup(CropSampler(load_fingers(input_format)), backbone, trunk)
    return spec, _apply_warm_start(setup, job) if is_export else setup


def _apply_warm_start(setup: TrainingSetup, job: TrainingJob) -> TrainingSetup:
    if job.initial_weights is None or job.initial_weights == "none":
        return setup
    load_onnx_weights(setup, Path(job.initial_weights))
    return replace(setup, learning_rate=setup.learning_rate / 3)


def _prepare_run(
    output_directory: Path, job: TrainingJob, dataset: Dataset | None, thread_count: int
) -> None:
    """Create `output_directory` and seed torch. Raises `InputError` if it has another run's checkpoint."""
    content = dataset and [str(dataset.root.resolve()), dict(dataset.profiles), dataset.samples]
    run = asdict(job) | {"data": content and hashlib.sha256(repr(content).encode()).hexdigest()}
    run_path = output_directory / "run.json"
    # Weights that were trained on real fingers are personal data.
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(output_directory.glob("*.pt")) and (
        not run_path.exists() or json.loads(run_path.read_bytes()) != run
    ):
        raise InputError(
            f"{output_directory} holds a run with other settings or data; choose another directory"
        )
    run_path.write_text(json.dumps(run))
    torch.set_num_threads(thread_count)
    torch.manual_seed(0)


def _train_and_export(setup: TrainingSetup, job: TrainingJob, default_step_count: int, path: Path) -> Path:
    step_count = default_step_count if job.step_count is None else job.step_count
    train_model(setup, step_count, path.with_suffix(".pt"))
    export_onnx(setup, path)
    return path
