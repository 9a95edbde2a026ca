"""Runs each benchmark in a new process, which isolates its peak memory."""

import logging
import multiprocessing
import resource
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2

from crossvein.matchers.spec import BUILT_IN_MATCHERS
from harness.bench import capture, commands, door, evaluation, library, page, services, site
from harness.bench.fixture import BenchmarkFixture
from harness.bench.timing import Measurement, Timings, use_cpu_clock
from harness.parallel import track_progress

log = logging.getLogger(__name__)

type Benchmark = Callable[[BenchmarkFixture], Timings]

BENCHMARKS: dict[str, list[Benchmark]] = {
    "python": [
        *(partial(library.measure_matcher, name) for name in BUILT_IN_MATCHERS),
        library.measure_search,
        library.measure_large_search,
        library.measure_simulator,
    ],
    "cli": [commands.measure_commands],
    "scanner": [capture.measure_decision_latency, capture.measure_idle_cpu, door.measure_lock_output],
    "mqtt": [
        services.measure_decision_delivery,
        services.measure_door_command,
        site.measure_site_agents,
        site.measure_site_commands,
    ],
    "page": [page.measure_page],
    "evaluation": [evaluation.measure_evaluation],
}


class Result(NamedTuple):
    """One line of `bench --json`. `missed` counts the attempts that gave no result, and so no time."""

    interface: str
    feature: str
    scale: int
    ms: float
    megabytes: float
    missed: int


def iter_results(
    interfaces: list[str], scales: list[int], dataset_path: Path | None, cpu_time: bool
) -> Iterator[Result]:
    """Run the benchmarks of `interfaces` at each scale, and once on the images at `dataset_path`.

    `cpu_time` selects the CPU clock. Failures are raised as an `ExceptionGroup` after the others have run.
    """
    errors = []
    for scale in scales:
        selected = [
            (name, benchmark) for name in BENCHMARKS if name in interfaces for benchmark in BENCHMARKS[name]
        ]
        if dataset_path and scale == scales[0]:
            selected.insert(0, ("python", partial(library.measure_dataset, dataset_path)))
        with (
            tempfile.TemporaryDirectory(prefix="crossvein-bench-") as directory,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor,
        ):
            fixture = BenchmarkFixture(Path(directory), scale)
            executor.submit(fixture.create_files).result()
            for interface, benchmark in track_progress(selected, f"Measuring at {scale}x", len(selected)):
                try:
                    timings, own_megabytes = executor.submit(
                        _run_benchmark, benchmark, fixture, cpu_time
                    ).result()
                except Exception as error:
                    log.error("a benchmark of %s failed at %dx: %r", interface, scale, error)
                    errors.append(error)
                    continue
                for feature, timing in timings.items():
                    ms, missed, megabytes = timing if isinstance(timing, Measurement) else Measurement(timing)
                    yield Result(interface, feature, scale, ms, megabytes or own_megabytes, missed)
    if errors:
        raise ExceptionGroup(f"{len(errors)} benchmarks failed", errors)


def _run_benchmark(benchmark: Benchmark, fixture: BenchmarkFixture, cpu_time: bool) -> tuple[Timings, float]:
    """Return the timings, and this process's peak resident memory in MB."""
    cv2.setNumThreads(1)
    # As in the commands, the libraries' log messages are not printed.
    logging.getLogger().addHandler(logging.NullHandler())
    if cpu_time:
        use_cpu_clock()
    return benchmark(fixture), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
