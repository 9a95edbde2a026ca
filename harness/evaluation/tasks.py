"""The units of extraction and comparison. Local threads and cluster workers run the same ones."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from crossvein import InputError, Matcher, Profile, UnusableImage
from crossvein.arrays import Array
from crossvein.matchers.loader import build_matcher
from crossvein.preprocessing.finger import find_finger

_rebuilt_matchers: dict[tuple[str, str], Matcher] = {}


class MatcherHandle:
    """A picklable reference to a matcher, which a cluster worker rebuilds from its specification."""

    def __init__(self, matcher: Matcher) -> None:
        self._name, self._spec, self._version = matcher.name, matcher.spec, matcher.version
        self._matcher: Matcher | None = matcher

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_matcher": None}

    def load_matcher(self) -> Matcher:
        """Return the matcher. Raises `InputError` if this process has another version of it."""
        key = self._name, self._version
        matcher = self._matcher or _rebuilt_matchers.get(key)
        if matcher is None:
            matcher = build_matcher(self._name, self._spec)
            if matcher.version != self._version:
                raise InputError(f"{self._name} has version {matcher.version}, not {self._version}")
            _rebuilt_matchers[key] = matcher
        return matcher


def extract_features(handle: MatcherHandle, image: Array, profile: Profile, position: int) -> Array | str:
    """Return the features of the finger at `position` in `image`, or the reason why it is unusable."""
    matcher = handle.load_matcher()
    try:
        return np.asarray(matcher.describe(find_finger(image, profile, position)))
    except UnusableImage as error:
        return error.reason.value


def compare_batch(
    handle: MatcherHandle, features: Mapping[int, Array], reference: Array, probe: Array
) -> Array:
    """Return the similarities of the pairs of sample indices. Pairs with one probe should be adjacent."""
    matcher, similarities = handle.load_matcher(), np.empty(len(probe))
    boundaries = [0, *(np.flatnonzero(np.diff(probe)) + 1).tolist(), len(probe)]
    for start, stop in itertools.pairwise(boundaries):
        references = [features[index] for index in reference[start:stop].tolist()]
        similarities[start:stop] = matcher.compute_similarities(references, features[int(probe[start])])
    return similarities
