"""Time measurements, in milliseconds."""

import asyncio
import resource
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple


class Measurement(NamedTuple):
    """A duration with details. Most benchmarks return only the milliseconds."""

    ms: float
    missed_count: int = 0
    """The attempts that did not complete, and so are not part of `ms`."""
    megabytes: float | None = None
    """The peak memory, if it is not that of the benchmark's own process."""


type Timings = dict[str, float | Measurement]
"""Milliseconds by feature name."""

_POLL_INTERVAL_S = 0.05
# Keeps repeated calls below the agent's request rate limits.
_CALL_INTERVAL_S = 0.06
_read_clock: Callable[[], float] = time.perf_counter


def use_cpu_clock() -> None:
    """Make this module count the CPU time of this process and its finished subprocesses, not wall time."""
    global _read_clock
    _read_clock = _read_cpu_time_s


def _read_cpu_time_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + usage.ru_utime + usage.ru_stime


def measure_ms(function: Callable[[], object]) -> float:
    """Return the duration of one call."""
    started_at = _read_clock()
    function()
    return 1000 * (_read_clock() - started_at)


def measure_median_ms(function: Callable[[], object], repeat_count: int = 15) -> float:
    """Return the median duration of `repeat_count` calls, after one warm-up call."""
    function()
    return statistics.median(measure_ms(function) for _ in range(repeat_count))


async def measure_async_median_ms(function: Callable[[], Awaitable[object]], repeat_count: int = 15) -> float:
    """Return the median duration of `repeat_count` awaited calls, without a warm-up."""
    durations = []
    for _ in range(repeat_count):
        await asyncio.sleep(_CALL_INTERVAL_S)
        started_at = _read_clock()
        await function()
        durations.append(_read_clock() - started_at)
    return 1000 * statistics.median(durations)


async def measure_ms_until(condition: Callable[[], bool], timeout_s: float = 600) -> float:
    """Return the time until `condition` holds. Raises `TimeoutError` after `timeout_s`."""
    started_at = _read_clock()
    async with asyncio.timeout(timeout_s):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL_S)
    return 1000 * (_read_clock() - started_at)
