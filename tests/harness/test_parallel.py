from concurrent.futures import Future

import pytest

from harness.parallel import collect_in_order, map_in_processes, map_in_threads


@pytest.mark.parametrize("map_function", [map_in_threads, map_in_processes])
def test_results_keep_their_order(map_function):
    assert list(map_function(abs, range(0, -100, -1), "Testing", 2)) == list(range(100))


def test_worker_exception_propagates():
    with pytest.raises(ValueError, match="'x'"):
        list(map_in_threads(int, ["1", "x"], "Testing", 2))


def test_pending_futures_are_bounded():
    submitted = []

    def submit_task(value):
        submitted.append(future := Future())
        future.set_result(value)
        return future

    pending_counts = [len(submitted) - index for index in collect_in_order(map(submit_task, range(6)), 3)]
    assert pending_counts == [3, 3, 3, 3, 2, 1]
