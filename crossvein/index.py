"""1:N search: one probe against many reference templates."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crossvein.calibration import threshold_for
from crossvein.matchers.loader import load_matcher
from crossvein.recognition import Template, check_comparable, compute_scores

SHORTLIST_SIZE = 150
# Scoring a constant fraction of a large index keeps the prefilter's miss rate independent of its size.
_MIN_SCORED_FRACTION = 0.005


@dataclass(frozen=True)
class Candidate:
    """One search result. `index` is the position of the reference in the indexed sequence."""

    index: int
    score: float
    match: bool
    """Whether the score reaches the default threshold for an index of this size."""


class Index:
    """Reference templates of one matcher and version. Raises `InputError` if they differ in either."""

    def __init__(self, templates: Iterable[Template]) -> None:
        self._templates = list(templates)
        check_comparable(self._templates)
        self._prefilter = None
        if len(self) > SHORTLIST_SIZE:
            matcher = load_matcher(self._templates[0].matcher)
            self._prefilter = matcher.build_prefilter([template.features for template in self._templates])

    def __len__(self) -> int:
        return len(self._templates)

    def search(self, probe: Template) -> list[Candidate]:
        """Return candidates in descending order of score.

        If the matcher has a prefilter, it selects the references to score, and `SHORTLIST_SIZE` are returned.
        """
        indices = self._select_shortlist(probe)
        scores = compute_scores([self._templates[index] for index in indices], probe)
        threshold = threshold_for(len(self))
        return [
            Candidate(indices[position], float(scores[position]), bool(scores[position] >= threshold))
            for position in np.argsort(-scores)[: SHORTLIST_SIZE if self._prefilter else None]
        ]

    def _select_shortlist(self, probe: Template) -> list[int]:
        if self._prefilter is None:
            return list(range(len(self)))
        check_comparable([self._templates[0], probe])
        count = max(SHORTLIST_SIZE, int(_MIN_SCORED_FRACTION * len(self)))
        return [int(index) for index in np.argpartition(-self._prefilter(probe.features), count)[:count]]
