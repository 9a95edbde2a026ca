"""Benchmarks of decisions over MQTT, against a Mosquitto on loopback."""

import asyncio
import json
import statistics
import time
from asyncio.subprocess import PIPE
from datetime import datetime

from agent.config import Config
from agent.gallery.gallery import Gallery
from agent.identity import ScannerIdentity
from agent.messages.decision import Decision, RecognitionResult
from agent.messages.topics import ScannerTopics
from agent.mqtt.connection import BrokerConnector
from harness.bench.commands import locate_program
from harness.bench.fixture import ENROLLED_NAME, BenchmarkFixture
from harness.bench.mosquitto import MosquittoProcess
from harness.bench.replay_agent import run_replay_agent
from harness.bench.timing import Timings

_SCANNER_ID = "bench"
_DECISION_COUNT, _DECISION_LIFETIME_S = 20, 30
_FRAME_INTERVAL_S, _TIMEOUT_S = 0.05, 300


def measure_decision_delivery(fixture: BenchmarkFixture) -> Timings:
    """Measure the wall time from a replayed frame to its decision at a subscriber."""

    async def collect_delays_s(config: Config) -> list[float]:
        async with (
            asyncio.timeout(_TIMEOUT_S),
            BrokerConnector(config.mqtt).open_client() as client,
            run_replay_agent(fixture, config, _SCANNER_ID, _FRAME_INTERVAL_S),
        ):
            await client.subscribe(ScannerTopics(_SCANNER_ID).decision, qos=1)
            delays_s = []
            for _ in range(_DECISION_COUNT):
                decision = json.loads((await anext(client.messages)).payload)
                delays_s.append(time.time() - datetime.fromisoformat(decision["time"]).timestamp())
        return delays_s

    with MosquittoProcess(fixture.directory) as broker:
        config = Config(data=fixture.copy_data_directory("delivery")).apply_overrides(
            mqtt={"broker": broker.url}
        )
        return {
            "frame to decision at a subscriber": 1000
            * statistics.median(asyncio.run(collect_delays_s(config)))
        }


def measure_door_command(fixture: BenchmarkFixture) -> Timings:
    """Measure the wall time from publishing a match until `crossvein door`, without a lock, accepts it."""
    with MosquittoProcess(fixture.directory) as broker:
        delays_s = asyncio.run(_collect_door_delays_s(fixture, broker.url))
    return {"signed match to `crossvein door`": 1000 * statistics.median(delays_s)}


async def _collect_door_delays_s(fixture: BenchmarkFixture, broker_url: str) -> list[float]:
    identity, key_path = ScannerIdentity(Gallery(fixture.data_directory)), fixture.directory / "scanner.pem"
    key_path.write_text(identity.public_key)
    config = Config(data=fixture.directory / "door").apply_overrides(mqtt={"broker": broker_url})
    arguments = ["door", "--scanner", _SCANNER_ID, "--public-key", str(key_path), "--broker", broker_url]
    process = await asyncio.create_subprocess_exec(
        locate_program("crossvein"), *arguments, "--data", config.data, stdout=PIPE, stderr=PIPE
    )
    assert process.stdout
    assert process.stderr
    match, delays_s = RecognitionResult(outcome="match", person=ENROLLED_NAME, matcher="elastic"), []
    try:
        async with asyncio.timeout(_TIMEOUT_S), BrokerConnector(config.mqtt).open_client() as client:
            await process.stderr.readuntil(b"waiting for matches")
            for _ in range(_DECISION_COUNT * fixture.scale):
                decision = Decision.from_result(match, _SCANNER_ID, "live", 0, _DECISION_LIFETIME_S)
                payload, started_at = identity.sign_decision(decision).model_dump_json(), time.perf_counter()
                await client.publish(ScannerTopics(_SCANNER_ID).decision, payload, qos=1)
                await process.stdout.readuntil(b"open for")
                delays_s.append(time.perf_counter() - started_at)
                await asyncio.sleep(_FRAME_INTERVAL_S)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
    return delays_s
