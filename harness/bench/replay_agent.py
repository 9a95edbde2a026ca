"""Runs an agent in the benchmark's process, on a replay of the fixture's images."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from agent.app import Application, create_application
from agent.config import Config
from agent.messages.decision import Decision
from harness.bench.fixture import BenchmarkFixture
from sim.replay import create_replay_device

IDLE_FRAME_INTERVAL_S = 3600


@contextlib.asynccontextmanager
async def run_replay_agent(
    fixture: BenchmarkFixture,
    config: Config,
    scanner_id: str,
    frame_interval_s: float = IDLE_FRAME_INTERVAL_S,
    on_decision: Callable[[Decision], None] = lambda _: None,
) -> AsyncIterator[tuple[Application, str]]:
    """Yield the running application, and its page's address on a free port."""
    device = create_replay_device(fixture.image_directory, False, frame_interval_s)
    config = config.apply_overrides(page={"port": 0})
    async with (
        create_application(config, device, None, scanner_id, on_decision, True) as (application, page_url),
        asyncio.TaskGroup() as tasks,
    ):
        task = tasks.create_task(application.run())
        yield application, str(page_url)
        task.cancel()
