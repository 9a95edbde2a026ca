"""Three agent processes and Mosquitto, under kills, partitions, broker restarts and full disks."""

import asyncio
import json
import resource
import subprocess
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from agent.gallery.gallery import Gallery
from agent.messages.requests import Operation
from agent.messages.times import to_unix_time
from agent.requests.client import send_request
from tests.support.broker import receive_message, subscribe_to
from tests.support.environment import BIN
from tests.support.gallery import count_captures, enroll_samples, read_audit, run_operation
from tests.support.samples import render_sample
from tests.support.site import Site
from tests.support.tasks import run_in_background, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]
SCANNER_MODELS = {"a": "utfv", "b": "plus-fr", "c": "plus-led"}


class AgentProcess:
    """An agent behind a TCP proxy that can be partitioned from the broker."""

    def __init__(self, data_directory, broker_port):
        self.data_directory, self.process = data_directory, None
        self._broker_port, self._is_partitioned, self._writers = broker_port, False, []

    async def start(self, *arguments):
        self._proxy = await asyncio.start_server(self._relay_connection, "127.0.0.1", 0)
        options = ("--id", self.data_directory.name, "--data", self.data_directory, *arguments)
        self._command = [
            BIN / "crossvein",
            "run",
            "--broker",
            f"127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}",
            *options,
        ]
        self.restart()

    async def stop(self):
        if self.process:
            self.kill()
            self.set_partitioned(True)
            self._proxy.close()
            await self._proxy.wait_closed()

    def restart(self):
        self.kill()
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def set_partitioned(self, is_partitioned):
        self._is_partitioned = is_partitioned
        while is_partitioned and self._writers:
            self._writers.pop().transport.abort()

    def set_disk_full(self, is_full):
        limit = 0 if is_full else resource.RLIM_INFINITY
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    async def _relay_connection(self, reader, writer):
        async def copy_stream(source, sink):
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    sink.write(data)
            sink.close()

        with suppress(OSError):
            if not self._is_partitioned:
                broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self._broker_port)
                self._writers += [writer, broker_writer]
                await asyncio.gather(copy_stream(reader, broker_writer), copy_stream(broker_reader, writer))
        writer.close()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
async def agents(site, mosquitto):
    processes = [AgentProcess(site.add_scanner(name), mosquitto.port) for name in SCANNER_MODELS]
    for name, model in SCANNER_MODELS.items():
        (site.root / name / "crossvein.toml").write_text(
            f'page.enabled = false\nsimulation.scanner = "{model}"'
        )
    yield processes
    for process in processes:
        await process.stop()


async def test_person_enrolled_at_one_scanner_is_recognised_at_the_others(site, agents, mosquitto):
    def send_operation(scanner_id, verb):
        operation = Operation(verb=verb, person="Alice")
        return send_request(mosquitto.broker, site.operator_key, scanner_id, operation, lambda _: None)

    for agent in agents:
        async with subscribe_to(mosquitto, f"crossvein/{agent.data_directory.name}/state") as client:
            await agent.start()
            await receive_message(client, "state", lambda state: state["state"] != "starting")
    assert (await send_operation("a", "enroll")).captures == 3
    enrolled_at = time.monotonic()
    await wait_until(lambda: all(count_captures(agent.data_directory) == {"Alice": 3} for agent in agents))
    print(f"at both other scanners after {time.monotonic() - enrolled_at:.2f} s")
    assert [(await send_operation(name, "verify")).decision.person for name in "bc"] == ["Alice"] * 2


@pytest.mark.parametrize("round_count", [200])
async def test_galleries_converge_after_random_faults(agents, mosquitto, saved, round_count):
    image_directory = saved("images/a.png", render_sample(1)).parent
    for agent in agents:
        await agent.start("--replay", image_directory)
    rng, enrolled_names, removed_names = np.random.default_rng(0), set(), set()
    decisions, late_decisions, fault_counts = [], [], Counter()

    async def receive_decisions(client):
        await client.subscribe("crossvein/+/decision", qos=1)
        async for message in client.messages:
            decisions.append(decision := json.loads(message.payload))
            if to_unix_time(decision["expires"]) < time.time():
                late_decisions.append(decision)

    def change_gallery(data_directory, number, prefers_removal):
        if prefers_removal and (names := sorted(count_captures(data_directory).keys() - removed_names)):
            run_operation(data_directory, "remove", name := names[number % len(names)])
            removed_names.add(name)
        else:
            enroll_samples(data_directory, f"p{number}", 100 + number, [0])
            enrolled_names.add(f"p{number}")

    def has_converged():
        catalogs = [Gallery(agent.data_directory).load_catalog() for agent in agents]
        names = {person.name for person in catalogs[0].people.values()}
        is_complete = names == enrolled_names - removed_names and len(catalogs[0].captures) == len(names)
        return is_complete and all(
            (c.states, c.captures) == (catalogs[0].states, catalogs[0].captures) for c in catalogs
        )

    async with run_in_background(mosquitto.broker.run_with_reconnect(receive_decisions, log_errors=False)):
        for number in range(round_count):
            editor, target = rng.choice(agents, 2)
            change = asyncio.create_task(
                asyncio.to_thread(change_gallery, editor.data_directory, number, rng.random() < 0.4)
            )
            await asyncio.sleep(rng.uniform(0, 0.5))
            fault_counts[fault := str(rng.choice(["kill", "broker", "partition", "heal", "disk"]))] += 1
            if fault == "kill":
                target.restart()
            elif fault == "broker":
                mosquitto.stop()
                mosquitto.start()
            elif fault == "disk":
                target.set_disk_full(True)
            else:
                target.set_partitioned(fault == "partition")
            await asyncio.sleep(rng.uniform(0.5, 1.5))
            await change
            target.set_disk_full(False)
            assert all(agent.process.poll() is None for agent in agents)
        for agent in agents:
            agent.set_partitioned(False)
        await wait_until(has_converged, 120)
        event_count = len(enrolled_names)
        await wait_until(
            lambda: all(
                len(read_audit(agent.data_directory, event="enroll")) == event_count for agent in agents
            ),
            120,
        )
    print(
        fault_counts,
        f"{len(enrolled_names)} enrolled, {len(removed_names)} removed, {len(decisions)} decisions",
    )
    assert decisions
    assert not late_decisions
