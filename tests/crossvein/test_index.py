from dataclasses import replace

import numpy as np

from crossvein import Index, compare
from crossvein.index import SHORTLIST_SIZE
from tests.support.patterns import extract_sample


def test_search_ranks_the_mated_reference_first():
    references, probe = [extract_sample(person) for person in range(1, 6)], extract_sample(4, 1, "plus-fr")
    best, *others = Index(references).search(probe)
    assert (best.index, best.match, best.score) == (3, True, compare(references[3], probe).score)
    assert not any(candidate.match for candidate in others)


def test_empty_index_returns_no_candidate():
    assert Index([]).search(extract_sample(1)) == []


def test_large_index_finds_the_mated_reference_through_its_prefilter():
    rng, distractors = np.random.default_rng(0), [extract_sample(person) for person in (1, 2, 3, 5)]
    references = [
        replace(template, features=np.roll(template.features, 8 * rng.integers(16), axis=1))
        for template in distractors * SHORTLIST_SIZE
    ]
    references.insert(333, extract_sample(4))
    candidates = Index(references).search(extract_sample(4, 1, "plus-fr"))
    assert (len(candidates), candidates[0].index, candidates[0].match) == (SHORTLIST_SIZE, 333, True)
