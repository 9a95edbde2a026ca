"""The commands that generate data sets, models, calibrations and scanner profiles."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.cli.console import print_diagnostic, stdout_console
from agent.cli.options import MatcherName
from agent.storage.manifest import MANIFEST_NAME
from crossvein import InputError
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import DEFAULT_MATCHER
from harness.calibration.scanner_profile import estimate_profile, write_profile
from harness.calibration.scores import MIN_SCORE_COUNT, PAIRS_PER_DEVICE, calibrate_matcher, write_spec
from harness.cli.options import (
    Cropped,
    DatasetPath,
    OutputDirectory,
    OutputFile,
    PathPattern,
    ProfileDirectory,
    Seed,
    StepCount,
    WorkerCount,
    check_inputs_are_preserved,
)
from harness.cli.output import print_line
from harness.datasets.loader import load_dataset
from harness.datasets.synthetic import SyntheticDatasetSpec, choose_scanners, generate_dataset
from harness.evaluation.scoring import Scorer
from harness.parallel import CPU_COUNT
from harness.training.dispatch import require_torch, train_on_dataset
from harness.training.job import TrainingJob
from sim.scanner import NAMED_SCANNERS

_SCANNER_HELP = f"{', '.join(NAMED_SCANNERS)}, random, or a file. By default every named scanner."


def simulate_dataset(
    output_directory: Annotated[Path, Argument(metavar="OUT", help="The output directory.")],
    scanner_names: Annotated[
        list[str] | None, Option("--scanner", metavar="NAME", help=_SCANNER_HELP)
    ] = None,
    subject_count: Annotated[
        int, Option("--people", min=1, max=100_000, metavar="N", help="Subjects, with six fingers each.")
    ] = 10,
    sample_count: Annotated[
        int, Option("--samples", min=1, max=1000, metavar="N", help="Samples per finger and scanner.")
    ] = 2,
    seed: Seed = 0,
    write_truth: Annotated[
        bool, Option("--truth", help="Write each image's ground truth beside it, as .npz.")
    ] = False,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Write simulated finger images and their manifest."""
    scanners = choose_scanners(scanner_names or list(NAMED_SCANNERS), seed)
    spec = SyntheticDatasetSpec(output_directory, scanners, sample_count, seed, write_truth)
    image_count = generate_dataset(spec, subject_count, worker_count)
    print_line(f"Wrote {image_count:,} simulated images and {output_directory / MANIFEST_NAME}")


def train_network(
    network: Annotated[str, Argument(help="A matcher, or outline.")],
    output_directory: OutputDirectory,
    source: Annotated[
        Path | None, Argument(metavar="[DATASET]", help="By default the randomised scanner.")
    ] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="Use only this device's images.")] = None,
    step_count: StepCount = None,
    finger_count: Annotated[
        int | None, Option("--fingers", min=12, metavar="N", help="The number of fingers to simulate.")
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="resnet18-3, densenet161 or squeezenet.")
    ] = None,
    initial_weights: Annotated[
        str | None, Option("--start", metavar="FILE", help="The initial weights, or none.")
    ] = None,
    pattern: PathPattern = None,
    cropped: Cropped = False,
    profile_directory: ProfileDirectory = None,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Train a matcher's model, or tune its parameters. Run it again to resume."""
    spec_path = output_directory / "matcher.toml"
    input_paths = [Path(name) for name in (network, initial_weights) if name]
    check_inputs_are_preserved(input_paths, [spec_path, *output_directory.glob("*.onnx")])
    job = TrainingJob(network, step_count, finger_count, backbone, initial_weights)
    if network == "outline":
        if source:
            raise InputError("outline takes no DATASET: it needs the simulator's ground-truth masks")
        require_torch()
        from harness.training.runs import train_outline

        print_line(f"Wrote {train_outline(job, output_directory, worker_count)}")
        return
    training_set = calibration_set = None
    if source:
        dataset = load_dataset(source, pattern, cropped, profile_directory)
        training_set, calibration_set = (dataset.select_device(device) if device else dataset).split_subjects(
            3, 1
        )
    matcher = train_on_dataset(job, training_set, output_directory, worker_count)
    write_spec(matcher.spec, spec_path)
    try:
        if calibration_set is None:
            raise InputError("no DATASET was given")
        scorer = Scorer(output_directory / "cache", worker_count)
        write_spec(calibrate_matcher(matcher, calibration_set, scorer).spec, spec_path)
    except InputError as error:
        print_diagnostic(
            f"Not calibrated ({error}). It can be evaluated, but needs `fit-scores` before it can decide."
        )
    print_line(f"Use it with --matcher {spec_path}")


def fit_scores(
    source: DatasetPath,
    output_path: OutputFile,
    matcher_name: MatcherName = None,
    pairs_per_device: Annotated[
        int, Option("--pairs", min=MIN_SCORE_COUNT, metavar="N", help="The maximum number per device.")
    ] = PAIRS_PER_DEVICE,
    pattern: PathPattern = None,
    cropped: Cropped = False,
    profile_directory: ProfileDirectory = None,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Calibrate a matcher's scores on a data set, and write a matcher file."""
    _check_matcher_path(output_path)
    matcher = load_matcher(matcher_name or DEFAULT_MATCHER)
    dataset = load_dataset(source, pattern, cropped, profile_directory)
    with tempfile.TemporaryDirectory() as cache_directory:
        scorer = Scorer(Path(cache_directory), worker_count)
        write_spec(calibrate_matcher(matcher, dataset, scorer, pairs_per_device).spec, output_path)
    print_line(f"Use it with --matcher {output_path}")


def calibrate_elastic_matcher(
    output_path: OutputFile,
    matcher_name: MatcherName = None,
    subject_count: Annotated[
        int, Option("--people", min=30, metavar="N", help="Simulated subjects; 510 give 100 million pairs.")
    ] = 510,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Calibrate elastic on simulated non-mated pairs, and write a matcher file."""
    from harness.calibration.elastic import calibrate_elastic

    _check_matcher_path(output_path)
    matcher = load_matcher(matcher_name or DEFAULT_MATCHER)
    write_spec(calibrate_elastic(matcher, subject_count, worker_count).spec, output_path)
    print_line(f"Use it with --matcher {output_path}")


def calibrate_scanner(
    source: DatasetPath,
    output_path: OutputFile,
    device: Annotated[str | None, Option(metavar="NAME", help="The scanner to calibrate.")] = None,
    reference_device: Annotated[
        str | None, Option("--reference", metavar="NAME", help="A scanner that captured the same fingers.")
    ] = None,
    line_images: Annotated[
        list[Path] | None, Option("--lines", metavar="IMAGE", help="An image of a ruler or a grid.")
    ] = None,
    pattern: PathPattern = None,
    profile_directory: ProfileDirectory = None,
) -> None:
    """Estimate a scanner's distortion, scale and mirroring, and write its profile."""
    dataset = load_dataset(source, pattern, profile_directory=profile_directory)
    image_paths = [dataset.root / sample.path for sample in dataset.samples]
    check_inputs_are_preserved([source, *image_paths, *(line_images or [])], [output_path])
    if device is None and len(dataset.device_names) > 1:
        raise InputError(f"--device is required: one of {', '.join(dataset.device_names)}")
    profile = estimate_profile(
        dataset, device or dataset.device_names[0], reference_device, line_images or []
    )
    write_profile(profile, output_path)
    stdout_console.print(output_path.read_text(encoding="utf-8"), end="")
    if reference_device is None:
        print_diagnostic("Mirroring and pixel aspect were not estimated: they need --reference.")
    print_line(f"Use it with --profile {output_path}")


def _check_matcher_path(output_path: Path) -> None:
    if output_path.suffix != ".toml":
        raise InputError(f"--out {output_path}: a matcher file's name must end in .toml")
