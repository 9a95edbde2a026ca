"""The papers' experiments: swapping the training set, and their tables on simulated scanners."""

import logging
from dataclasses import replace
from pathlib import Path

from crossvein import InputError, Profile
from crossvein.matchers.loader import load_matcher
from harness.calibration.scanner_profile import estimate_profile, write_profile
from harness.calibration.scores import calibrate_matcher
from harness.calibration.tuning import score_with_tuning
from harness.datasets.dataset import Dataset, normalize_label
from harness.datasets.loader import PROFILE_DIRECTORY_NAME, load_dataset
from harness.datasets.synthetic import SyntheticDatasetSpec, choose_scanners, generate_dataset
from harness.evaluation.poses import estimate_poses
from harness.evaluation.protocols import PROTOCOLS
from harness.evaluation.result import Evaluation
from harness.evaluation.scoring import Scorer
from harness.evaluation.self_pairs import exclude_self_pairs
from harness.report.exports import write_table
from harness.report.published import PAPERS
from harness.report.tables import Table, format_percent
from harness.report.writer import write_results
from harness.training.dispatch import train_on_dataset
from harness.training.job import TrainingJob

log = logging.getLogger(__name__)

SWAP_TABLE_STEM = "swap"
# Fractions of the subjects for training, calibration and test.
_SWAP_SPLIT = (0.4, 0.2, 0.4)
_SWAP_CALIBRATION_PAIR_COUNT = 10_000
_DEVELOPMENT_SUBJECT_COUNT = 4


def run_swap_experiment(
    dataset: Dataset,
    external_sets: list[Dataset],
    matcher_names: list[str],
    protocol: str,
    output_directory: Path,
    scorer: Scorer,
    step_count: int | None,
) -> Table:
    """Train each matcher on each training set, and return its EER on each device of `dataset`.

    The training sets are `external_sets` or, if that is empty, each device of `dataset` and all combined.
    """
    training_set, calibration_set, test_set = dataset.split_subjects(*_SWAP_SPLIT)
    if external_sets:
        training_sets = _exclude_subjects(external_sets, [calibration_set, test_set])
    else:
        training_sets = {device: training_set.select_device(device) for device in dataset.device_names}
        training_sets["combined"] = training_set
    protocol_pairs = PROTOCOLS[protocol](test_set)
    pairs, rows = exclude_self_pairs(test_set, protocol_pairs), []
    for set_number, (set_name, training_set) in enumerate(training_sets.items(), 1):
        set_directory, runs = output_directory / f"training-{set_number}", []
        for matcher_number, name in enumerate(matcher_names, 1):
            log.info("training %s on %s", name, set_name)
            job, model_directory = TrainingJob(name, step_count), set_directory / f"matcher-{matcher_number}"
            matcher = train_on_dataset(job, training_set, model_directory, scorer.worker_count)
            try:
                matcher = calibrate_matcher(matcher, calibration_set, scorer, _SWAP_CALIBRATION_PAIR_COUNT)
            except InputError as error:
                log.info("%s is not calibrated, so it has no default threshold: %s", name, error)
            runs.append(scorer.score_pairs(test_set, pairs, matcher))
        evaluation = Evaluation(test_set, protocol, pairs, runs, None, len(protocol_pairs) - len(pairs))
        write_results(evaluation, set_directory)
        for name, metrics in evaluation.metrics.items():
            eers = {(entry["reference"], entry["probe"]): entry["eer"] for entry in metrics["device_pairs"]}
            same_device_eers = [eers.get((device, device)) for device in test_set.device_names]
            rows.append([name, set_name, *map(format_percent, [*same_device_eers, metrics["eer"]])])
    header = ["Matcher", "Trained on", *test_set.device_names, "combined"]
    table = Table("EER % by training set", header, sorted(rows, key=lambda row: row[0]), dataset.simulated)
    write_table(table, output_directory / SWAP_TABLE_STEM)
    return table


def _exclude_subjects(training_sets: list[Dataset], held_out_sets: list[Dataset]) -> dict[str, Dataset]:
    """Name each training set, and drop its subjects whose label is held out: they may be the same person."""
    held_out = {normalize_label(sample.subject) for subset in held_out_sets for sample in subset.samples}
    return {
        f"{number}: {dataset.root.resolve().name}": dataset.select_samples(
            normalize_label(sample.subject) not in held_out for sample in dataset.samples
        )
        for number, dataset in enumerate(training_sets, 1)
    }


def reproduce_paper(
    paper_name: str, output_directory: Path, subject_count: int, seed: int, scorer: Scorer, tune: bool
) -> Evaluation:
    """Evaluate a paper's methods with its protocol on `subject_count` simulated subjects.

    Scanner profiles, and parameters if `tune` is set, are estimated on additional subjects.
    """
    paper, image_directory = PAPERS[paper_name], output_directory / "simulated-scanners"
    scanners = choose_scanners(list(paper.scanners), seed)
    spec = SyntheticDatasetSpec(image_directory, scanners, paper.samples_per_finger, seed, False)
    generate_dataset(spec, subject_count + _DEVELOPMENT_SUBJECT_COUNT, scorer.worker_count)
    dataset = load_dataset(image_directory)
    dataset = dataset.select_samples(
        paper.fingers_per_subject == 6 or "ring" not in sample.finger for sample in dataset.samples
    )
    profiles: dict[str, Profile] = {}
    # Both subsets share `profiles`, so that the reference scanner's profile applies to the later estimates.
    development_set, test_set = replace(dataset, profiles=profiles).split_subjects(
        _DEVELOPMENT_SUBJECT_COUNT, subject_count
    )
    for device in scanners:
        log.info("%s: calibrating %s", paper_name, device)
        profiles[device] = estimate_profile(development_set, device, paper.scanners[0], [])
        write_profile(profiles[device], image_directory / PROFILE_DIRECTORY_NAME / f"{device}.toml")
    pairs, runs = PROTOCOLS[paper_name](test_set), []
    published_variants = [f"{name}@{paper_name}" for name in paper.matchers]
    for name in [*published_variants, *paper.matchers, "elastic"]:
        log.info("%s: scoring %s", paper_name, name)
        if tune and name in published_variants:
            runs.append(score_with_tuning(scorer, development_set, test_set, pairs, load_matcher(name)))
        else:
            runs.append(scorer.score_pairs(test_set, pairs, load_matcher(name)))
    evaluation = Evaluation(test_set, paper_name, pairs, runs, estimate_poses(test_set, pairs, runs, scorer))
    write_results(evaluation, output_directory)
    return evaluation
