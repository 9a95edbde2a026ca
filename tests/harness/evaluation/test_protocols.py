import pytest

from crossvein import InputError
from harness.evaluation.protocols import PROTOCOLS, is_mated, sample_pairs
from tests.harness.support import build_dataset


def count_pairs(dataset, pairs, devices=None):
    """Return the mated and non-mated counts, of all pairs or of one (reference, probe) device pair."""
    if devices:
        reference, probe = dataset.device_ids[pairs.reference], dataset.device_ids[pairs.probe]
        pairs = pairs.select_rows((reference == devices[0]) & (probe == devices[1]))
    mated = is_mated(dataset, pairs)
    return mated.sum(), (~mated).sum()


def test_arican_pair_counts_equal_the_paper():
    dataset = build_dataset(2, 44, 6, 2)
    pairs = PROTOCOLS["arican2024"](dataset)
    assert count_pairs(dataset, pairs, (0, 0)) == (528, 10_000)
    assert count_pairs(dataset, pairs, (1, 0)) == (1056, 10_000)


def test_prommegger_pair_counts_equal_fvc2004():
    dataset = build_dataset(4, 18, 4, 5)
    pairs = PROTOCOLS["prommegger2022"](dataset)
    assert count_pairs(dataset, pairs, (2, 2)) == (720, 2556)
    assert count_pairs(dataset, pairs.select_rows(pairs.pooled))[0] == 13_680


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_protocol_pairs_a_sample_with_itself(protocol):
    pairs = PROTOCOLS[protocol](build_dataset(2, 4, 2, 4))
    assert (pairs.reference != pairs.probe).all()


def test_sampling_limits_each_class():
    dataset = build_dataset(1, 4, 2, 4)
    assert count_pairs(dataset, sample_pairs(dataset, 10, 20)) == (10, 20)


@pytest.mark.parametrize(("subject_count", "message"), [(1, "no pair"), (10_001, "exceed the limit")])
def test_pair_count_out_of_range_is_an_error(subject_count, message):
    with pytest.raises(InputError, match=message):
        PROTOCOLS["all"](build_dataset(1, subject_count, 1, 1))
