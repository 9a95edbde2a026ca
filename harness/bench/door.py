"""The time that the scanner's own door adds to a decision."""

import asyncio
import statistics
import time
from functools import partial
from importlib.util import find_spec

from agent.devices import create_door
from agent.door.controller import DoorController
from agent.messages.decision import Decision, RecognitionResult
from device_drivers.door.settings import DoorSettings
from device_drivers.interfaces import Origin
from harness.bench.fixture import ENROLLED_NAME, BenchmarkFixture
from harness.bench.timing import Timings, measure_ms

_SETTINGS = DoorSettings(lock_pin=17, pulse_s=0.1, green_led_pin=22, red_led_pin=23, buzzer_pin=24)
_MATCH_COUNT = 100


def measure_lock_output(_: BenchmarkFixture) -> Timings:
    """Time a match up to the unlocked output and its feedback. No real pin is driven."""
    timings: Timings = {}
    origins: dict[str, Origin] = {"virtual lock": "simulated"}
    if find_spec("gpiozero"):
        from gpiozero import Device
        from gpiozero.pins.mock import MockFactory

        Device.pin_factory = MockFactory()
        origins["GPIO lock on mock pins"] = "live"
    for name, origin in origins.items():
        durations_ms = asyncio.run(_time_matches(origin))
        timings[f"{name}, median"] = statistics.median(durations_ms)
        timings[f"{name}, 95 %"] = statistics.quantiles(durations_ms, n=20)[-1]
    return timings


async def _time_matches(origin: Origin) -> list[float]:
    devices, durations_ms = create_door(origin, _SETTINGS, None), []
    door = DoorController(devices, _SETTINGS, "bench", origin)
    match = RecognitionResult(outcome="match", person=ENROLLED_NAME, matcher="elastic")
    unlock_events: list[object] = []
    door.subscribe_to_events(lambda event: unlock_events.append(event) if event.event == "unlocked" else None)
    async with door.operate():
        for _ in range(_MATCH_COUNT):
            decision = Decision.from_result(match, "bench", origin, 0, 5)
            durations_ms.append(measure_ms(partial(door.handle_decision, decision, time.monotonic() + 5)))
            door.end_pulse()
            await asyncio.sleep(0.01)
    if len(unlock_events) != _MATCH_COUNT:
        raise RuntimeError(f"{len(unlock_events)} of {_MATCH_COUNT} matches unlocked the door")
    return durations_ms
