"""Every benchmark must still run against today's interfaces. Its times are not asserted."""

import pytest

from harness.bench.runner import BENCHMARKS, iter_results
from tests.support.environment import find_program

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


def test_every_interface_gives_results():
    find_program("mosquitto")
    assert {result.interface for result in iter_results(list(BENCHMARKS), [1], None, False)} == set(
        BENCHMARKS
    )
