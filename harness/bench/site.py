"""Benchmarks of site replication and signed requests, against a Mosquitto on loopback."""

import asyncio
from functools import partial
from pathlib import Path

from agent.config import Config
from agent.messages.requests import Operation
from agent.mqtt.connection import BrokerConnector
from agent.requests.client import send_request
from agent.site.membership import join_site
from agent.site.operator import OperatorKey
from harness.bench.commands import measure_command
from harness.bench.fixture import CAPTURES_PER_PERSON, ENROLLED_NAME, BenchmarkFixture
from harness.bench.mosquitto import MosquittoProcess
from harness.bench.replay_agent import run_replay_agent
from harness.bench.timing import Timings, measure_async_median_ms, measure_ms_until

_READING_OPERATIONS = (
    Operation(verb="list"),
    Operation(verb="show", person=ENROLLED_NAME),
    Operation(verb="audit", person=ENROLLED_NAME),
    Operation(verb="status"),
)
_COMMANDS = {
    "site sync, to an empty broker": "crossvein site sync --data {old}",
    "site sync, a new scanner": "crossvein site sync --data {new}",
    "site sync, no changes": "crossvein site sync --data {new}",
    "site status": "crossvein site status --data {old}",
    "people suspend, in a site": "crossvein people suspend {person} --data {old}",
}


def measure_site_agents(fixture: BenchmarkFixture) -> Timings:
    """Time replication between two running agents, and signed requests to one of them."""
    with MosquittoProcess(fixture.directory) as broker:
        operator_key, *directories = _create_site(fixture, "site-agents", broker.url)
        configs = [
            Config(data=directory).apply_overrides(mqtt={"broker": broker.url}) for directory in directories
        ]
        return asyncio.run(_measure_agents(fixture, operator_key, *configs))


def measure_site_commands(fixture: BenchmarkFixture) -> Timings:
    """Time the commands that synchronise while no agent runs."""
    with MosquittoProcess(fixture.directory) as broker:
        _, old_directory, new_directory = _create_site(fixture, "site-commands", broker.url)
        fields = {"old": old_directory, "new": new_directory, "person": ENROLLED_NAME}
        return {name: measure_command(command, fields) for name, command in _COMMANDS.items()}


def _create_site(fixture: BenchmarkFixture, name: str, broker_url: str) -> tuple[OperatorKey, Path, Path]:
    """Return the key and the data directories of scanner "old", with the gallery, and the empty "new"."""
    operator_key = OperatorKey.create_site(broker_url).add_scanner("old").add_scanner("new")
    old_directory, new_directory = (
        fixture.copy_data_directory(f"{name}-old"),
        fixture.directory / f"{name}-new",
    )
    join_site(old_directory, operator_key.create_invitation("old"))
    join_site(new_directory, operator_key.create_invitation("new"))
    return operator_key, old_directory, new_directory


async def _measure_agents(
    fixture: BenchmarkFixture, operator_key: OperatorKey, old_config: Config, new_config: Config
) -> Timings:
    capture_count = fixture.person_count * CAPTURES_PER_PERSON
    timings: Timings = {}

    async def send_operation(operation: Operation) -> None:
        response = await send_request(BrokerConnector(old_config.mqtt), operator_key, "old", operation, print)
        if response.error:
            raise RuntimeError(f"the request {operation.verb} failed: {response.error}")

    async with run_replay_agent(fixture, old_config, "old") as (old_agent, _):
        timings["site: fill the broker"] = await measure_ms_until(lambda: old_agent.state.site == "in_step")
        for operation in _READING_OPERATIONS:
            timings[f"request: {operation.verb}"] = await measure_async_median_ms(
                partial(send_operation, operation), 3
            )
        async with run_replay_agent(fixture, new_config, "new") as (new_agent, _):
            timings["site: a new scanner catches up"] = await measure_ms_until(
                lambda: new_agent.state.site == "in_step" and new_agent.state.captures == capture_count
            )
            removal = Operation(verb="remove", person=ENROLLED_NAME)
            timings["request: remove"] = await measure_async_median_ms(partial(send_operation, removal), 1)
            timings["site: a removal reaches the other scanner"] = await measure_ms_until(
                lambda: new_agent.state.captures < capture_count
            )
    return timings
