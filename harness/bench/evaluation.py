"""Benchmarks of `evaluate` on 100,000 pairs times the scale, locally and on a Dask cluster."""

from importlib.util import find_spec

from harness.bench.commands import measure_command
from harness.bench.dask_cluster import run_dask_cluster
from harness.bench.fixture import SEED, BenchmarkFixture
from harness.bench.timing import Timings
from harness.datasets.synthetic import SyntheticDatasetSpec, choose_scanners, generate_dataset
from harness.parallel import CPU_COUNT
from sim.anatomy import FINGERS

_BASE_PAIR_COUNT, _SAMPLES_PER_FINGER, _WORKER_COUNT = 100_000, 4, 2
_COMMAND = "crossvein-harness evaluate {source} --jobs {workers} --out {source}"


def measure_evaluation(fixture: BenchmarkFixture) -> Timings:
    """Time all pairs of a simulated data set with two workers, from an empty template cache."""
    source, image_count = fixture.directory / "evaluation", (2 * _BASE_PAIR_COUNT * fixture.scale) ** 0.5
    spec = SyntheticDatasetSpec(source, choose_scanners(["plus-fr"], SEED), _SAMPLES_PER_FINGER, SEED, False)
    generate_dataset(spec, round(image_count / (len(FINGERS) * _SAMPLES_PER_FINGER)), CPU_COUNT)
    fields = {"source": source, "workers": _WORKER_COUNT}
    timings: Timings = {"all pairs, local threads": measure_command(f"{_COMMAND}/local", fields)}
    if find_spec("distributed"):
        with run_dask_cluster(fixture.directory, _WORKER_COUNT) as (address, _):
            timings["all pairs, Dask"] = measure_command(f"{_COMMAND}/cluster --scheduler {address}", fields)
        if len({(source / name / "scores.csv").read_bytes() for name in ("local", "cluster")}) > 1:
            raise RuntimeError("the cluster's scores differ from the local ones")
    return timings
