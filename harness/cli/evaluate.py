"""The commands that evaluate matchers: `evaluate`, `swap` and `reproduce`."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

from typer import Option

from agent.cli.console import print_diagnostic
from agent.cli.options import AsJson
from crossvein import InputError
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import DEFAULT_MATCHER
from harness.calibration.tuning import score_with_tuning
from harness.cli.options import (
    Cropped,
    DatasetPath,
    MatcherNames,
    OutputDirectory,
    PathPattern,
    ProfileDirectory,
    Seed,
    StepCount,
    WorkerCount,
    check_choices,
    check_inputs_are_preserved,
)
from harness.cli.output import print_line, print_table
from harness.datasets.loader import load_dataset
from harness.evaluation.cluster import connect_cluster
from harness.evaluation.experiments import SWAP_TABLE_STEM, reproduce_paper, run_swap_experiment
from harness.evaluation.pair_files import ListedScores, read_pairs, read_scores
from harness.evaluation.poses import estimate_poses
from harness.evaluation.protocols import PROTOCOLS
from harness.evaluation.result import Evaluation
from harness.evaluation.scoring import Scorer, Scores
from harness.evaluation.self_pairs import exclude_self_pairs
from harness.parallel import CPU_COUNT
from harness.report.exports import export_scores, list_table_paths
from harness.report.published import PAPERS
from harness.report.tables import build_overview_table
from harness.report.writer import REPORT_NAME, list_result_paths, write_results

ProtocolName = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(PROTOCOLS)}.")]


def evaluate_dataset(
    source: DatasetPath,
    output_directory: OutputDirectory,
    matcher_names: MatcherNames = None,
    protocol: ProtocolName = None,
    pairs_path: Annotated[
        Path | None, Option("--pairs", metavar="CSV", help="The pairs to compare: reference,probe.")
    ] = None,
    score_paths: Annotated[
        list[Path] | None, Option("--scores", metavar="CSV", help="External scores: reference,probe,score.")
    ] = None,
    tune: Annotated[
        bool, Option("--tune", help="Tune on the reference device, with a quarter of the subjects.")
    ] = False,
    export: Annotated[bool, Option("--export", help="Also write the scores for bob and pyeer.")] = False,
    with_poses: Annotated[
        bool | None,
        Option(
            "--poses/--no-poses", help="Count errors by roll and overlap; off if there are only --scores."
        ),
    ] = None,
    embed_images: Annotated[
        bool, Option("--images/--no-images", help="Show the worst pairs' finger images in the report.")
    ] = True,
    pattern: PathPattern = None,
    cropped: Cropped = False,
    profile_directory: ProfileDirectory = None,
    cache_directory: Annotated[
        Path | None, Option("--cache", metavar="DIR", help="The template cache; by default OUT/cache.")
    ] = None,
    worker_count: WorkerCount = CPU_COUNT,
    scheduler_address: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Extract and score on this Dask cluster.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a data set, and write scores.csv, metrics.json and report.html."""
    if pairs_path and (protocol or tune):
        raise InputError("--pairs cannot be combined with --protocol or --tune")
    check_choices("protocol", [protocol] if protocol else [], PROTOCOLS)
    check_inputs_are_preserved(
        [source, pairs_path, *(score_paths or [])], list_result_paths(output_directory)
    )
    matcher_names = list(dict.fromkeys(matcher_names or ([] if score_paths else [DEFAULT_MATCHER])))
    matchers = [load_matcher(name) for name in matcher_names]
    dataset = load_dataset(source, pattern, cropped, profile_directory)
    tuning_set, dataset = dataset.split_subjects(1, 3) if tune else (None, dataset)
    methods = [listed for path in dict.fromkeys(score_paths or []) for listed in read_scores(dataset, path)]
    if pairs_path:
        requested_pairs = read_pairs(dataset, pairs_path)
    elif methods and not protocol:
        requested_pairs = methods[0].pairs
    else:
        protocol = protocol or "all"
        requested_pairs = PROTOCOLS[protocol](dataset)
    pairs = exclude_self_pairs(dataset, requested_pairs)
    runs = [
        Scores(name, listed.select_scores(dataset, pairs), None, {})
        for name, listed in _name_listed_scores(methods, matcher_names).items()
    ]
    output_directory.mkdir(parents=True, exist_ok=True)
    with connect_cluster(scheduler_address) if scheduler_address else contextlib.nullcontext() as cluster:
        scorer = Scorer(cache_directory or output_directory / "cache", worker_count, cluster)
        for matcher in matchers:
            if tuning_set:
                runs.append(score_with_tuning(scorer, tuning_set, dataset, pairs, matcher))
            else:
                runs.append(scorer.score_pairs(dataset, pairs, matcher))
        with_poses = bool(matchers) if with_poses is None else with_poses
        poses = estimate_poses(dataset, pairs, runs, scorer) if with_poses else None
    self_pair_count = len(requested_pairs) - len(pairs)
    evaluation = Evaluation(dataset, protocol or "listed pairs", pairs, runs, poses, self_pair_count)
    write_results(evaluation, output_directory, embed_images)
    if export:
        export_scores(evaluation, output_directory / "export")
    if as_json:
        print(json.dumps(evaluation.summary))
    else:
        _print_summary(evaluation, output_directory)


def swap_training_sets(
    source: DatasetPath,
    output_directory: OutputDirectory,
    matcher_names: MatcherNames = None,
    training_paths: Annotated[
        list[Path] | None,
        Option("--train", metavar="DATASET", help="Train on these, not on DATASET's devices."),
    ] = None,
    protocol: ProtocolName = None,
    step_count: StepCount = None,
    pattern: PathPattern = None,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Train on each training set in turn, and test each model on every device."""
    protocol = protocol or ("arican2024" if training_paths else "prommegger2022")
    check_choices("protocol", [protocol], PROTOCOLS)
    check_inputs_are_preserved(
        [source, *(training_paths or [])], list_table_paths(output_directory / SWAP_TABLE_STEM)
    )
    names = matcher_names or (["cnn", "pcae"] if training_paths else PAPERS["prommegger2022"].matchers)
    dataset, external_sets = load_dataset(source, pattern), list(map(load_dataset, training_paths or []))
    scorer = Scorer(output_directory / "cache", worker_count)
    print_table(
        run_swap_experiment(dataset, external_sets, names, protocol, output_directory, scorer, step_count)
    )


def reproduce_papers(
    output_directory: OutputDirectory,
    paper_names: Annotated[
        list[str] | None, Option("--paper", metavar="NAME", help=f"{' or '.join(PAPERS)}; both by default.")
    ] = None,
    subject_count: Annotated[
        int, Option("--people", min=2, max=1000, metavar="N", help="The number of test subjects.")
    ] = 8,
    seed: Seed = 1,
    tune: Annotated[
        bool, Option("--tune", help="Tune the published methods on each reference device.")
    ] = False,
    worker_count: WorkerCount = CPU_COUNT,
) -> None:
    """Reproduce both papers' tables on simulated scanners."""
    check_choices("paper", paper_names or [], PAPERS)
    scorer = Scorer(output_directory / "cache", worker_count)
    for name in paper_names or PAPERS:
        directory = output_directory / name
        _print_summary(reproduce_paper(name, directory, subject_count, seed, scorer, tune), directory)


def _name_listed_scores(methods: list[ListedScores], matcher_names: list[str]) -> dict[str, ListedScores]:
    """Name each method after its `matcher` cell or its file, adding the file's path where names collide."""
    short_names = [listed.method or listed.path.stem for listed in methods]
    named_methods = {}
    for name, listed in zip(short_names, methods, strict=True):
        is_unique = [*matcher_names, *short_names].count(name) == 1
        named_methods[name if is_unique else f"{name} ({listed.path})"] = listed
    return named_methods


def _print_summary(evaluation: Evaluation, output_directory: Path) -> None:
    print_table(build_overview_table(evaluation))
    suspects = {
        entry["image"] for metrics in evaluation.metrics.values() for entry in metrics["mislabelled_images"]
    }
    if suspects:
        print_diagnostic(f"Possibly mislabelled images: {len(suspects):,}. The report lists them.")
    print_line(f"Report: {output_directory / REPORT_NAME}")
