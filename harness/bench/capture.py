"""Benchmarks of the capture loop, on simulated scanners at 30 frames a second with three frames' latency."""

import asyncio
import contextlib
import itertools
import time

import numpy as np

from agent.app import Application
from agent.config import Config
from agent.messages.decision import Decision
from harness.bench.fixture import SEED, BenchmarkFixture
from harness.bench.timing import Measurement, Timings
from sim.anatomy import FINGERS, create_finger
from sim.live import SimulatedCamera, SimulatedPresentation
from sim.scanner import NAMED_SCANNERS, load_scanner

_BASE_PRESENTATION_COUNT = 20
_STARTUP_DELAY_S, _IDLE_DURATION_S = 3, 10


def measure_decision_latency(fixture: BenchmarkFixture) -> Timings:
    """Time presentations, spread over the named scanners, from a still finger to its decision."""
    config = Config(data=fixture.copy_data_directory("capture")).apply_overrides(
        access={"free_failures": 1000}
    )
    presentation_count = _BASE_PRESENTATION_COUNT * fixture.scale
    latencies_s = [
        latency_s
        for index, name in enumerate(NAMED_SCANNERS)
        for latency_s in _present_fingers(config, name, range(index, presentation_count, len(NAMED_SCANNERS)))
    ]
    return summarize_latencies(latencies_s, presentation_count)


def summarize_latencies(latencies_s: list[float], presentation_count: int) -> Timings:
    """Return the quantiles of `latencies_s`. A presentation without a decision is counted, not timed."""
    if not latencies_s:
        raise RuntimeError(f"none of {presentation_count} presentations led to a decision")
    median_ms, p95_ms = (1000 * np.quantile(latencies_s, [0.5, 0.95])).tolist()
    missed_count = presentation_count - len(latencies_s)
    return {
        "finger at rest to decision, median": Measurement(median_ms, missed_count),
        "finger at rest to decision, 95 %": Measurement(p95_ms, missed_count),
    }


def measure_idle_cpu(fixture: BenchmarkFixture) -> Timings:
    """Measure the CPU time that the agent uses per second while no finger is present."""
    presentations = itertools.repeat(SimulatedPresentation(None, away_frames=10**4))
    camera = SimulatedCamera(load_scanner("utfv"), presentations)

    async def measure_cpu_s() -> float:
        agent = Application(Config(data=fixture.data_directory), camera.create_device("bench"), "bench")
        task = asyncio.create_task(agent.run())
        await asyncio.sleep(_STARTUP_DELAY_S)
        started_at = time.process_time()
        await asyncio.sleep(_IDLE_DURATION_S)
        cpu_s = time.process_time() - started_at
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        return cpu_s

    return {
        "processor time for each second of waiting": 1000 * asyncio.run(measure_cpu_s()) / _IDLE_DURATION_S
    }


def _present_fingers(config: Config, scanner_name: str, people: range) -> list[float]:
    """Return the latency in seconds of each presentation that led to a comparison."""
    presentations = (
        SimulatedPresentation(create_finger(SEED + 1, person, FINGERS[person % 6]), away_frames=13)
        for person in people
    )
    camera, latencies_s = SimulatedCamera(load_scanner(scanner_name), presentations), []

    def record_latency(decision: Decision) -> None:
        if decision.score is not None:
            latencies_s.append(time.monotonic() - camera.rested_at)
            camera.end_presentation()

    asyncio.run(Application(config, camera.create_device(scanner_name), "bench", record_latency).run())
    return latencies_s
