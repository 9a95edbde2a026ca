"""Calibrates `elastic` on all non-mated pairs of a large simulated population.

The prefilter screens every pair. Pairs are then compared in full with a probability that rises with their
rank, and weighted by its inverse. That estimates the tail without bias, at a thirtieth of the cost.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from crossvein.arrays import Array
from crossvein.calibration import Calibration
from crossvein.errors import InputError, UnusableImage
from crossvein.matchers.base import Matcher
from crossvein.matchers.elastic.comparison import Probe
from crossvein.matchers.elastic.prefilter import Prefilter
from crossvein.matchers.loader import build_matcher
from crossvein.matchers.spec import MatcherSpec
from crossvein.preprocessing.finger import Finger, find_finger
from harness.calibration.scores import (
    MIN_SCORE_COUNT,
    attach_calibration,
    build_calibration,
    list_knot_scores,
)
from harness.parallel import map_in_processes, map_in_threads
from sim.anatomy import FINGERS, create_finger
from sim.noise import sample_log_uniform
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import render_finger
from sim.scanner import Scanner

_SEED = 900_002
_SCANNER_COUNT, _SCANNERS_PER_PERSON = 20, 5
_CHUNK_SIZE = 1024
# This fraction of a probe's pairs is always compared; below it, the probability is inverse to the rank.
_EXHAUSTIVE_FRACTION, _MIN_PROBABILITY = 0.003, 0.005
# Same-scanner pairs are few, and decide the offset of the whole curve.
_SAME_SCANNER_OVERSAMPLING = 6
_OVERLAP_BIN_COUNT = 8
_MIN_EXCEEDANCE_COUNT, _MIN_GROUP_EXCEEDANCE_COUNT, _MIN_BIN_EXCEEDANCE_COUNT = 10, 25, 200


class Population(NamedTuple):
    features: list[Array]
    finger_ids: Array
    scanner_ids: Array


class PairSample(NamedTuple):
    """Non-mated comparisons, each of which represents `weight` pairs."""

    similarity: Array
    overlap: Array
    weight: Array
    scanner_id: Array
    """-1 for a pair from two scanners."""


def calibrate_elastic(matcher: Matcher, person_count: int, worker_count: int) -> Matcher:
    """Return `matcher` calibrated on `person_count` people. 510 give over 100 million pairs."""
    if matcher.spec.method != "elastic":
        raise InputError(f"{matcher.name} is not an elastic matcher; use `crossvein-harness fit-scores`")
    extract = partial(_extract_person, matcher.spec.model_dump_json())
    people = map_in_processes(extract, range(person_count), "Simulating", worker_count)
    features, finger_ids, scanner_ids = zip(*(sample for person in people for sample in person), strict=True)
    pairs = sample_non_mated_pairs(
        Population(list(features), np.array(finger_ids), np.array(scanner_ids)), worker_count
    )
    description = (
        f"{pairs.weight.sum() / 1e6:.1f} million non-mated pairs ({len(pairs.weight) / 1e6:.1f} million "
        f"compared in full) of {len(features)} simulated images of {len(set(finger_ids))} fingers on "
        f"{len(set(scanner_ids))} devices"
    )
    return attach_calibration(matcher, fit_overlap_calibration(pairs), description)


def render_person(person: int) -> list[tuple[Finger, int, int]]:
    """Return (finger, finger id, scanner id) for each usable image of `person`."""
    rng, samples = np.random.default_rng([_SEED, person]), []
    for visit in range(_SCANNERS_PER_PERSON):
        scanner_id = (person * _SCANNERS_PER_PERSON + visit) % _SCANNER_COUNT
        scanner = _create_scanner(scanner_id)
        for index, name in enumerate(FINGERS):
            pose = sample_pose(rng, scanner.guide, visit)
            image = render_finger(scanner, create_finger(_SEED, person, name), pose, rng).image
            try:
                samples.append((find_finger(image), person * len(FINGERS) + index, scanner_id))
            except UnusableImage:
                continue
    return samples


def sample_non_mated_pairs(population: Population, worker_count: int) -> PairSample:
    """Return an importance sample of all unordered non-mated pairs of `population`."""
    # The prefilter is fastest on references of equal length.
    by_length = np.argsort([features.shape[1] for features in population.features], kind="stable")
    chunks = np.split(by_length, range(_CHUNK_SIZE, len(by_length), _CHUNK_SIZE))
    order = np.concatenate([chunks[index] for index in np.random.default_rng(_SEED).permutation(len(chunks))])
    compare_chunk = partial(_compare_chunk, population, order)
    starts = range(0, len(order) - 1, _CHUNK_SIZE)
    return PairSample(
        *np.concatenate(list(map_in_threads(compare_chunk, starts, "Comparing", worker_count)), axis=1)
    )


def fit_overlap_calibration(pairs: PairSample) -> Calibration:
    """Equalize the tail across overlaps, and raise the pooled curve to that of the worst scanner."""
    total = pairs.weight.sum()
    bin_score = np.log10(total / _OVERLAP_BIN_COUNT / _MIN_BIN_EXCEEDANCE_COUNT)
    groups = [pairs.scanner_id == scanner_id for scanner_id in np.unique(pairs.scanner_id) if scanner_id >= 0]
    groups = [group for group in groups if pairs.weight[group].sum() >= MIN_SCORE_COUNT]
    if not groups or bin_score < 1:
        raise InputError(f"{total:,.0f} non-mated pairs are too few for a calibration: simulate more people")
    fractions = np.arange(1, 2 * _OVERLAP_BIN_COUNT) / (2 * _OVERLAP_BIN_COUNT)
    overlaps = np.quantile(pairs.overlap, fractions, weights=pairs.weight, method="inverted_cdf")
    bins = np.searchsorted(overlaps[1::2], pairs.overlap)
    tails = np.array(
        [
            _measure_quantiles(pairs.similarity[bins == index], pairs.weight[bins == index], bin_score)
            for index in range(_OVERLAP_BIN_COUNT)
        ]
    )
    offsets = (tails - tails.mean()).round(3)
    similarity = pairs.similarity - np.interp(pairs.overlap, overlaps[::2], offsets)

    scores = list_knot_scores(np.log10(total / _MIN_EXCEEDANCE_COUNT))
    excess = np.zeros_like(scores)
    for group in groups:
        # Beyond its own data, a scanner keeps its last measured distance from the pooled curve.
        group_scores = np.minimum(scores, np.log10(pairs.weight[group].sum() / _MIN_GROUP_EXCEEDANCE_COUNT))
        group_knots = _measure_quantiles(similarity[group], pairs.weight[group], group_scores)
        excess = np.maximum(excess, group_knots - _measure_quantiles(similarity, pairs.weight, group_scores))
    knots = np.maximum.accumulate(_measure_quantiles(similarity, pairs.weight, scores) + excess)
    table = {"overlap": tuple(overlaps[::2].tolist()), "overlap_offset": tuple(offsets.tolist())}
    return build_calibration(scores, knots).model_copy(update=table)


def _measure_quantiles(similarity: Array, weight: Array, scores: Array) -> Array:
    return np.asarray(np.quantile(similarity, 1 - 10.0**-scores, weights=weight, method="inverted_cdf"))


def _compare_chunk(population: Population, order: Array, start: int) -> Array:
    """Compare the references `order[start : start + _CHUNK_SIZE]` with every probe after each in `order`."""
    rng, chunk, columns = np.random.default_rng([_SEED, start]), order[start : start + _CHUNK_SIZE], []
    features, finger_ids, scanner_ids = population
    prefilter = Prefilter([features[index] for index in chunk])
    for predecessor_count, probe in enumerate(order[start + 1 :], 1):
        references = chunk[np.argsort(-prefilter(features[probe])[:predecessor_count])]
        references = references[finger_ids[references] != finger_ids[probe]]
        scanner_id = np.where(scanner_ids[references] == scanner_ids[probe], scanner_ids[probe], -1)
        probability = np.maximum(
            _EXHAUSTIVE_FRACTION * _CHUNK_SIZE / np.arange(1, len(references) + 1), _MIN_PROBABILITY
        )
        probability = np.minimum(probability * np.where(scanner_id < 0, 1, _SAME_SCANNER_OVERSAMPLING), 1)
        selected = rng.random(len(references)) < probability
        results = Probe(features[probe]).compare_references(
            [features[index] for index in references[selected]]
        )
        columns.append(np.array([*results, 1 / probability[selected], scanner_id[selected]]))
    return np.concatenate(columns, axis=1)


def _extract_person(spec_json: str, person: int) -> list[tuple[Array, int, int]]:
    matcher = _load_matcher(spec_json)
    return [
        (matcher.describe(finger), finger_id, scanner_id)
        for finger, finger_id, scanner_id in render_person(person)
    ]


@cache
def _load_matcher(spec_json: str) -> Matcher:
    return build_matcher("elastic", MatcherSpec.model_validate_json(spec_json))


@cache
def _create_scanner(scanner_id: int) -> Scanner:
    rng = np.random.default_rng([_SEED, scanner_id, 1])
    return sample_scanner(rng, finger_px=sample_log_uniform(rng, 90, 160), max_fingers=1)
