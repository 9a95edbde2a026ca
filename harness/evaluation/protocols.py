"""Comparison protocols: the pairs of samples to compare. docs/harness.md defines each one."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from crossvein import InputError
from crossvein.arrays import Array
from harness.datasets.dataset import Dataset, normalize_label

MAX_PAIR_COUNT = 50_000_000
_MAX_ENROLLED_CAPTURES = 3
_ARICAN_NON_MATED_COUNT = 10_000
_MAX_SAMPLED_IMAGES = 3000


@dataclass(frozen=True)
class Pairs:
    """Parallel arrays with one row per comparison. `reference` and `probe` are sample indices."""

    reference: Array
    probe: Array
    pooled: Array
    """Whether the pair counts in the metrics over all devices."""

    @classmethod
    def from_blocks(cls, blocks: Iterable[tuple[Array, Array]]) -> Pairs:
        """Concatenate (reference indices, probe indices) blocks. Raises `InputError` if all are empty."""
        arrays = [np.empty((2, 0), np.int32), *(np.array(block, np.int32) for block in blocks)]
        reference, probe = np.concatenate(arrays, axis=1)
        if not len(reference):
            raise InputError("the protocol yields no pair of images from this data set")
        return cls(reference, probe, np.ones(len(reference), bool))

    def __len__(self) -> int:
        return len(self.reference)

    def select_rows(self, rows: Array) -> Pairs:
        """Return the pairs at `rows`, an index array or a boolean mask."""
        return Pairs(self.reference[rows], self.probe[rows], self.pooled[rows])

    def get_sample_indices(self) -> Array:
        """Return the sorted indices of the samples that occur in any pair."""
        return np.flatnonzero(np.bincount(np.concatenate([self.reference, self.probe])))


def is_mated(dataset: Dataset, pairs: Pairs) -> Array:
    """Return for each pair whether both samples are labelled as the same finger."""
    return np.asarray(dataset.finger_ids[pairs.reference] == dataset.finger_ids[pairs.probe])


def build_all_pairs(dataset: Dataset) -> Pairs:
    """Return every unordered pair of different samples."""
    sample_count = len(dataset.samples)
    check_pair_count(sample_count * (sample_count - 1) // 2)
    reference, probe = np.triu_indices(sample_count, 1)
    return Pairs.from_blocks([(reference, probe)])


def build_arican_pairs(dataset: Dataset) -> Pairs:
    """Pair two samples of each finger and device, from different sessions if possible (Arıcan 2024)."""
    device_groups = _split_by_device(dataset, _select_first_of_sessions(dataset, 2))
    rng, blocks = np.random.default_rng(0), []
    for references, probes in itertools.product(device_groups, repeat=2):
        reference, probe = _build_product(references, probes)
        mated = (dataset.finger_ids[reference] == dataset.finger_ids[probe]) & (reference != probe)
        non_mated_rows = np.flatnonzero(dataset.subject_ids[reference] != dataset.subject_ids[probe])
        sampled_rows = np.sort(rng.permutation(non_mated_rows)[:_ARICAN_NON_MATED_COUNT])
        rows = np.concatenate([np.flatnonzero(mated), sampled_rows])
        blocks.append((reference[rows], probe[rows]))
    return Pairs.from_blocks(blocks)


def build_prommegger_pairs(dataset: Dataset) -> Pairs:
    """Return every mated pair, and the first samples of different fingers (FVC2004, Prommegger 2022)."""
    finger_ids, first_samples = dataset.finger_ids, np.flatnonzero(_rank_samples(dataset) == 0)
    reference, probe = _build_product(first_samples, first_samples)
    non_mated = finger_ids[reference] != finger_ids[probe]
    finger_groups = (np.flatnonzero(finger_ids == finger_id) for finger_id in np.unique(finger_ids))
    mated_blocks = (_build_product(group, group) for group in finger_groups)
    pairs = Pairs.from_blocks([*mated_blocks, (reference[non_mated], probe[non_mated])])
    # The device table needs both orders of a cross-device pair; the pooled metrics count each pair once.
    pooled = pairs.reference < pairs.probe
    cross_device = dataset.device_ids[pairs.reference] != dataset.device_ids[pairs.probe]
    return Pairs(pairs.reference, pairs.probe, pooled).select_rows(pooled | cross_device)


def build_identification_pairs(dataset: Dataset) -> Pairs:
    """Enroll every second subject on each device in turn, and use all other samples as probes."""
    ranks, all_samples = _rank_samples(dataset), np.arange(len(dataset.samples))
    capture_count = int(np.clip(ranks.max(), 1, _MAX_ENROLLED_CAPTURES))
    enrolled = np.flatnonzero((ranks < capture_count) & (dataset.subject_ids % 2 == 0))
    return Pairs.from_blocks(
        _build_product(gallery, np.setdiff1d(all_samples, gallery))
        for gallery in _split_by_device(dataset, enrolled)
    )


def sample_pairs(dataset: Dataset, max_mated: int, max_non_mated: int) -> Pairs:
    """Draw pairs with a fixed seed. Two different fingers of one subject are non-mated."""
    rng = np.random.default_rng(0)
    indices = np.sort(rng.permutation(len(dataset.samples))[:_MAX_SAMPLED_IMAGES])
    reference, probe = indices[np.array(np.triu_indices(len(indices), 1))]
    mated = dataset.finger_ids[reference] == dataset.finger_ids[probe]
    sampled_rows = [
        rng.permutation(np.flatnonzero(mask))[:max_count]
        for mask, max_count in ((mated, max_mated), (~mated, max_non_mated))
    ]
    return Pairs.from_blocks((reference[rows], probe[rows]) for rows in sampled_rows)


PROTOCOLS: dict[str, Callable[[Dataset], Pairs]] = {
    "all": build_all_pairs,
    "arican2024": build_arican_pairs,
    "prommegger2022": build_prommegger_pairs,
    "identification": build_identification_pairs,
}


def check_pair_count(pair_count: int) -> None:
    """Raise `InputError` if `pair_count` exceeds `MAX_PAIR_COUNT`."""
    if pair_count > MAX_PAIR_COUNT:
        raise InputError(
            f"{pair_count:,} pairs exceed the limit of {MAX_PAIR_COUNT:,}; choose another protocol or --pairs"
        )


def _build_product(references: Array, probes: Array) -> tuple[Array, Array]:
    check_pair_count(len(references) * len(probes))
    return np.repeat(references, len(probes)), np.tile(probes, len(references))


def _split_by_device(dataset: Dataset, indices: Array) -> list[Array]:
    return [indices[dataset.device_ids[indices] == device_id] for device_id in np.unique(dataset.device_ids)]


def _group_in_capture_order(dataset: Dataset) -> list[list[int]]:
    """Return the sample indices of each device and finger, sorted by session and sample number."""
    groups: dict[tuple[int, int], list[int]] = {}
    for index, key in enumerate(zip(dataset.device_ids.tolist(), dataset.finger_ids.tolist(), strict=True)):
        groups.setdefault(key, []).append(index)

    def get_sort_key(index: int) -> list[tuple[int, str]]:
        sample = dataset.samples[index]
        return [(len(label), label) for label in map(normalize_label, (sample.session, sample.sample))]

    return [sorted(group, key=get_sort_key) for group in groups.values()]


def _rank_samples(dataset: Dataset) -> Array:
    """Return each sample's zero-based capture order among those of its device and finger."""
    ranks = np.empty(len(dataset.samples), int)
    for group in _group_in_capture_order(dataset):
        ranks[group] = range(len(group))
    return ranks


def _select_first_of_sessions(dataset: Dataset, count: int) -> Array:
    """Select `count` samples per device and finger: from different sessions if there are enough."""
    selected = []
    for group in _group_in_capture_order(dataset):
        sessions = itertools.groupby(group, lambda index: normalize_label(dataset.samples[index].session))
        first_samples = [next(session) for _, session in sessions]
        selected += (first_samples if len(first_samples) >= count else group)[:count]
    return np.sort(selected)
