"""Extracts features and scores pairs, with the recognition code that the agent runs."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from crossvein import InputError, Matcher, Template, read_image, threshold_for
from crossvein.arrays import Array
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.cluster import Cluster
from harness.evaluation.protocols import Pairs
from harness.evaluation.tasks import MatcherHandle, compare_batch, extract_features
from harness.parallel import map_in_threads

# Bounds on a comparison batch. They do not depend on the worker count, so neither do the scores.
_MAX_BATCH_PAIRS, _MAX_BATCH_REFERENCES, _MAX_BATCH_BYTES = 8192, 512, 4 << 20
_MIN_BATCH_COUNT = 64


@dataclass(frozen=True)
class Scores:
    """One method's score for each pair; NaN where an image was unusable."""

    name: str
    score: Array
    threshold: float | None
    """None if the scores are not calibrated."""
    unusable_images: dict[str, str]
    """The reason for each, by sample name."""
    matcher: Matcher | None = None
    """None for external scores, and for scores from several tuned variants."""


@dataclass(frozen=True)
class Scorer:
    """Scores pairs in `worker_count` threads or on `cluster`, and caches templates in `cache_directory`."""

    cache_directory: Path
    worker_count: int
    cluster: Cluster | None = None

    def score_pairs(self, dataset: Dataset, pairs: Pairs, matcher: Matcher) -> Scores:
        """Return calibrated scores, or raw similarities if `matcher` has no calibration."""
        similarities, unusable_images = self.compute_similarities(dataset, pairs, matcher)
        if not matcher.is_calibrated:
            return Scores(matcher.name, similarities, None, unusable_images, matcher)
        score = matcher.get_calibration()(similarities)
        return Scores(matcher.name, score, threshold_for(1), unusable_images, matcher)

    def compute_similarities(
        self, dataset: Dataset, pairs: Pairs, matcher: Matcher
    ) -> tuple[Array, dict[str, str]]:
        """Return each pair's similarity, and the reason for each unusable image by sample name."""
        features, unusable_images = self.load_features(dataset, pairs, matcher)
        return compare_pairs(features, pairs, matcher, self.worker_count, self.cluster), unusable_images

    def load_features(
        self, dataset: Dataset, pairs: Pairs, matcher: Matcher
    ) -> tuple[dict[int, Array], dict[str, str]]:
        """Return the features of the samples in `pairs` by index, and the failure reasons by sample name."""
        indices = pairs.get_sample_indices().tolist()
        results = _map_tasks(
            lambda index: self._load_sample_features(dataset, dataset.samples[index], matcher),
            indices,
            f"Extracting ({matcher.name})",
            self.worker_count,
            self.cluster,
        )
        features, unusable_images = {}, {}
        for index, result in zip(indices, results, strict=True):
            if isinstance(result, str):
                unusable_images[dataset.samples[index].name] = result
            else:
                features[index] = result
        return features, unusable_images

    def _load_sample_features(self, dataset: Dataset, sample: Sample, matcher: Matcher) -> Array | str:
        """Return the cached or newly extracted features, or the reason why the image is unusable."""
        image_path, profile = dataset.root / sample.path, dataset.get_profile(sample)
        cache_path = self.cache_directory / dataset.compute_digest(sample, f"{matcher.version} {profile!r}")
        with contextlib.suppress(FileNotFoundError, InputError):
            return Template.from_bytes(cache_path.read_bytes()).features
        try:
            image = read_image(image_path)
        except InputError as error:
            return str(error).removeprefix(f"{image_path}: ")
        task = partial(extract_features, MatcherHandle(matcher), image, profile, sample.position)
        result = _run_task(task, self.cluster)
        if not isinstance(result, str):
            self.cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, temporary_path = tempfile.mkstemp(dir=self.cache_directory)
            with os.fdopen(descriptor, "wb") as file:
                file.write(Template(matcher.name, matcher.version, result).to_bytes())
            Path(temporary_path).replace(cache_path)
        return result


def compare_pairs(
    features: Mapping[int, Array],
    pairs: Pairs,
    matcher: Matcher,
    worker_count: int,
    cluster: Cluster | None = None,
) -> Array:
    """Return each pair's similarity, or NaN if one of its sample indices is not in `features`."""

    def compare_rows(rows: Array) -> Array:
        batch = pairs.select_rows(rows)
        batch_features = {index: features[index] for index in batch.get_sample_indices().tolist()}
        task = partial(compare_batch, MatcherHandle(matcher), batch_features, batch.reference, batch.probe)
        return _run_task(task, cluster)

    batches, similarities = _split_into_batches(features, pairs), np.full(len(pairs), np.nan)
    results = _map_tasks(compare_rows, batches, f"Comparing ({matcher.name})", worker_count, cluster)
    for rows, result in zip(batches, results, strict=True):
        similarities[rows] = result
    return similarities


def _split_into_batches(features: Mapping[int, Array], pairs: Pairs) -> list[Array]:
    """Tile the usable pairs into batches of row indices that each involve few templates.

    A batch's references stay in the CPU cache, and its rows are sorted by probe so that a matcher prepares
    each probe once.
    """
    rows = np.flatnonzero(np.isin(pairs.reference, list(features)) & np.isin(pairs.probe, list(features)))
    if not len(rows):
        return []
    template_bytes = sum(array.nbytes for array in features.values()) // len(features) + 1
    tile_size = min(max(_MAX_BATCH_BYTES // template_bytes, 16), _MAX_BATCH_REFERENCES)
    keys = (pairs.reference[rows] // tile_size).astype(np.int64) << 32 | pairs.probe[rows]
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    group_starts = np.flatnonzero(np.diff(keys, prepend=-1))
    batch_size = min(len(rows) // _MIN_BATCH_COUNT + 1, _MAX_BATCH_PAIRS)
    # A batch ends with its reference tile, after `tile_size` probes, or after about `batch_size` pairs.
    counters = [
        keys[group_starts] >> 32,
        np.arange(len(group_starts)) // tile_size,
        group_starts // batch_size,
    ]
    starts = group_starts[np.diff(counters, prepend=-1).any(axis=0)]
    return [rows[start:stop] for start, stop in itertools.pairwise([*starts, len(rows)])]


def _map_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    title: str,
    worker_count: int,
    cluster: Cluster | None,
) -> Iterator[Result]:
    # With a cluster, each local thread prepares one task at a time and waits for its result.
    return map_in_threads(function, items, title, cluster.get_concurrency() if cluster else worker_count)


def _run_task[Result](task: Callable[[], Result], cluster: Cluster | None) -> Result:
    return cluster.run_task(task) if cluster else task()
