"""Benchmarks of the Python interface."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from crossvein import Index, Template, compare, extract, read_image
from harness.bench.fixture import CAPTURES_PER_PERSON, BenchmarkFixture
from harness.bench.timing import Timings, measure_median_ms, measure_ms
from harness.datasets.loader import load_dataset
from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import Scanner

_BASE_FINGER_COUNT = 1000
_MAX_DATASET_IMAGES = 50


def measure_matcher(name: str, fixture: BenchmarkFixture) -> Timings:
    """Time one extraction and one comparison with the matcher `name`."""
    image = read_image(fixture.mated_image)
    templates = extract(image, name), extract(read_image(fixture.impostor_image), name)
    return {
        f"extract, {name}": measure_median_ms(lambda: extract(image, name)),
        f"compare, {name}": measure_median_ms(lambda: compare(*templates)),
    }


def measure_search(fixture: BenchmarkFixture) -> Timings:
    """Time building and searching an index of 1,000 fingers times the scale."""
    probe = extract(read_image(fixture.mated_image))
    return _measure_index(fixture.load_templates(), probe, _BASE_FINGER_COUNT * fixture.scale)


def measure_large_search(fixture: BenchmarkFixture) -> Timings:
    """Time building and searching an index of 10,000 fingers times the scale."""
    probe = extract(read_image(fixture.mated_image))
    timings = _measure_index(fixture.load_templates(), probe, 10 * _BASE_FINGER_COUNT * fixture.scale)
    return {f"{name}, large gallery": timing for name, timing in timings.items()}


def measure_simulator(_: BenchmarkFixture) -> Timings:
    """Time creating a finger model, and rendering one image of it."""
    people, rng, finger = itertools.count(), np.random.default_rng(0), create_finger(1, 0, "left-index")
    return {
        "simulate a finger": measure_median_ms(lambda: create_finger(2, next(people), "left-index")),
        "simulate an image, 320 x 240": measure_median_ms(
            lambda: render_finger(Scanner(), finger, Pose(), rng)
        ),
    }


def measure_dataset(source: Path, _: BenchmarkFixture) -> Timings:
    """Time extraction, comparison and search on a subset of the data set at `source`."""
    dataset = load_dataset(source)
    samples = dataset.samples[:: 1 + len(dataset.samples) // _MAX_DATASET_IMAGES]
    images = [read_image(dataset.root / sample.path) for sample in samples]
    templates = [extract(image) for image in images]
    timings: Timings = {
        "extract, elastic": _measure_calls(extract, [(image,) for image in images]),
        "extract, miura": _measure_calls(extract, [(image, "miura") for image in images]),
        "compare, elastic": _measure_calls(compare, list(itertools.combinations(templates, 2))),
    }
    timings |= _measure_index(templates, templates[0], 10 * _BASE_FINGER_COUNT)
    return {f"your images: {name}": timing for name, timing in timings.items()}


def _measure_calls(function: Callable[..., object], argument_lists: Sequence[Sequence[object]]) -> float:
    function(*argument_lists[0])
    return statistics.median(measure_ms(partial(function, *arguments)) for arguments in argument_lists)


def _measure_index(templates: list[Template], probe: Template, finger_count: int) -> Timings:
    repeated = itertools.islice(itertools.cycle(templates), finger_count * CAPTURES_PER_PERSON)
    # Copies occupy as much memory and cache as distinct templates would.
    references = [replace(template, features=template.features.copy()) for template in repeated]
    Index(references[:1000]).search(probe)
    index_ms = measure_ms(lambda: Index(references))
    index = Index(references)
    return {
        "index": index_ms,
        "search": measure_median_ms(lambda: index.search(probe)),
    }
