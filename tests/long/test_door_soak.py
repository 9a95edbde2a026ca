"""A scanner with its own lock, Mosquitto and `crossvein door`, under faults.

Both reach the broker through proxies. The door's proxy records when each decision arrives.
"""

import asyncio
import contextlib
import random
import re
import signal
import time
from collections import Counter
from datetime import datetime

import pytest

from tests.support.decisions import (
    DECISION_TOPIC,
    DecisionSigner,
    create_decision,
    run_door_process,
    wait_for_line,
)
from tests.support.proxy import TcpProxy
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import run_in_background, wait_until

pytestmark = pytest.mark.long

ROUND_COUNT, LIFETIME_S, LOCK_PIN = 500, 3, 17
# A match that arrives with less of its lifetime left may expire while the door verifies it.
MARGIN_S = 0.75
ENROLLED, IMPOSTOR = 1, 2


class Soak:
    def __init__(self, config, mosquitto, client_proxies, directory):
        self.matches, self.local_unlocks, self.arrival_times = [], [], {}
        self._mosquitto, (self._scanner_proxy, self._door_proxy) = mosquitto, client_proxies
        self._directory, self._rng = directory, random.Random(14)
        self._config = config.apply_overrides(
            mqtt={"broker": self._scanner_proxy.url, "decision_lifetime_s": LIFETIME_S},
            door={"lock_pin": LOCK_PIN, "pulse_s": 0.1},
            access={"free_failures": 1000},
        )
        self._door_proxy.on_reply = self._record_arrivals
        self._running_scanner, self._running_door = contextlib.AsyncExitStack(), contextlib.AsyncExitStack()
        self._is_door_subscribed = False

    @contextlib.asynccontextmanager
    async def run(self):
        async with self._running_scanner, self._running_door:
            await self.restart_scanner()
            (self._directory / "key.pem").write_text(self._scanner.read_public_key())
            (self._directory / "opened").touch()
            await self._restart_door()
            yield

    def read_opened_ids(self):
        return (self._directory / "opened").read_text().split()

    async def run_round(self):
        """Inject one fault, and then expect a match to open the door. Return the fault's name."""
        fault = self._rng.choice(
            [
                self.restart_scanner,
                self.restart_broker,
                self.kill_door_and_replay,
                self.stall_broker,
                self.partition_scanner,
                self.partition_door,
                self.lose_acknowledgement,
                self.replay_decisions,
                self.forge_decisions,
                self.present_impostor,
            ]
        )
        await fault()
        await self._open_door()
        return fault.__name__

    async def restart_scanner(self):
        await self._running_scanner.aclose()
        self._scanner = await self._running_scanner.enter_async_context(ScriptedScanner(self._config).run())
        self._scanner.application.door.subscribe_to_events(self._record_local_unlock)

    async def restart_broker(self):
        self._is_door_subscribed = False
        self._mosquitto.stop()
        await self._present_match()
        await asyncio.to_thread(self._mosquitto.start)

    async def kill_door_and_replay(self):
        decision = await self._open_door()
        await self._restart_door()
        await self._publish_payloads(decision.model_dump_json())

    async def stall_broker(self):
        self._mosquitto.process.send_signal(signal.SIGSTOP)
        await self._present_match_and_wait()
        self._mosquitto.process.send_signal(signal.SIGCONT)

    async def partition_scanner(self):
        await self._partition(self._scanner_proxy)

    async def partition_door(self):
        await self._partition(self._door_proxy)

    async def lose_acknowledgement(self):
        """The scanner then sends its decision again."""
        await self._scanner.application.publisher.wait_until_flushed()
        self._scanner_proxy.drops_replies = True
        await self._present_match()
        await asyncio.sleep(0.1)
        await self._scanner_proxy.reset_connections()
        self._scanner_proxy.drops_replies = False

    async def replay_decisions(self):
        """Replays the latest match, which is still fresh, and older ones, which have expired."""
        decisions = [*self.matches[-1:], *self._rng.sample(self.matches, min(len(self.matches), 3))]
        await self._publish_payloads(*(decision.model_dump_json() for decision in decisions))

    async def forge_decisions(self):
        forged = create_decision()
        no_match = await self._scanner.present_finger(IMPOSTOR)
        altered = [
            decision.model_copy(update=forged.model_dump(exclude={"signature"})).model_dump_json()
            for decision in (no_match, *self.matches[-1:], *self.matches[:1])
        ]
        await self._publish_payloads(forged.model_dump_json(), DecisionSigner().create_payload(), *altered)

    async def present_impostor(self):
        assert (await self._scanner.present_finger(IMPOSTOR)).outcome == "no_match"

    async def _partition(self, proxy):
        proxy.pause()
        await self._present_match_and_wait()
        if self._rng.random() < 0.5:
            self._is_door_subscribed &= proxy is not self._door_proxy
            await proxy.reset_connections()
        proxy.resume()

    async def _present_match_and_wait(self):
        await self._present_match()
        await asyncio.sleep(self._rng.choice([0.1, 0.5, LIFETIME_S + 0.2]))

    async def _present_match(self):
        self.matches.append(decision := await self._scanner.present_finger(ENROLLED))
        assert decision.outcome == "match"
        return decision

    async def _open_door(self):
        await wait_until(lambda: self._is_door_subscribed)
        await self._scanner.application.publisher.wait_until_flushed()
        decision = await self._present_match()
        await wait_until(lambda: decision.id in self.read_opened_ids())
        return decision

    async def _publish_payloads(self, *payloads):
        async with self._mosquitto.broker.open_client() as client:
            for payload in payloads:
                await client.publish(DECISION_TOPIC, payload, 1)

    async def _restart_door(self):
        await self._running_door.aclose()
        command = f"echo $CROSSVEIN_ID >> {self._directory / 'opened'}"
        process = await self._running_door.enter_async_context(
            run_door_process(
                self._door_proxy.url, self._directory / "key.pem", self._directory / "door", "--exec", command
            )
        )
        self._is_door_subscribed = False
        await self._running_door.enter_async_context(run_in_background(self._follow_door_log(process.stderr)))
        await wait_until(lambda: self._is_door_subscribed, 100)

    async def _follow_door_log(self, stream):
        while True:
            await wait_for_line(stream, "waiting for matches", None)
            self._is_door_subscribed = True

    def _record_local_unlock(self, event):
        if event.event == "unlocked":
            self.local_unlocks.append(event.decision_id)

    def _record_arrivals(self, data):
        # A decision is its signature: the fields beside it may be forged.
        for signature in re.findall(rb'"signature":"([^"]+)"', data):
            self.arrival_times.setdefault(signature.decode(), time.time())


async def test_each_lock_opens_once_for_each_match_that_arrives_in_time(
    config, enrolled, mosquitto, mock_pins, tmp_path
):
    enrolled("a", ENROLLED)
    async with TcpProxy(mosquitto.port) as scanner_proxy, TcpProxy(mosquitto.port) as door_proxy:
        soak = Soak(config, mosquitto, (scanner_proxy, door_proxy), tmp_path)
        async with soak.run():
            fault_counts = Counter([await soak.run_round() for _ in range(ROUND_COUNT)])
            await asyncio.sleep(LIFETIME_S)

    opened_counts, results = Counter(soak.read_opened_ids()), Counter()
    for match in soak.matches:
        arrived_at = soak.arrival_times.get(match.signature)
        lifetime_s = arrived_at and datetime.fromisoformat(match.expires).timestamp() - arrived_at
        arrival = "lost" if not arrived_at else "late" if lifetime_s <= 0 else "in time"
        arrival = "marginal" if arrival == "in time" and lifetime_s < MARGIN_S else arrival
        results[arrival, opened_counts[match.id]] += 1
    print(f"\nfaults: {dict(fault_counts)}\nmatches by arrival and times opened: {dict(results)}")
    assert results.keys() <= {("in time", 1), ("marginal", 1), ("marginal", 0), ("late", 0), ("lost", 0)}
    assert results["late", 0]
    assert opened_counts.keys() <= {match.id for match in soak.matches}
    assert soak.local_unlocks == [match.id for match in soak.matches]
