import pytest

from harness.bench.capture import summarize_latencies
from harness.bench.timing import Measurement


def test_missed_decision_is_counted_and_not_timed():
    assert list(summarize_latencies([0.25, 0.25], 5).values()) == [Measurement(250, 3)] * 2


def test_no_decision_at_all_is_an_error():
    with pytest.raises(RuntimeError, match="none of 5 presentations"):
        summarize_latencies([], 5)
