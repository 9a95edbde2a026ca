"""Exposure control over many fingers, recovery from many faults, and resource use over time."""

import asyncio
import gc
import itertools
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from agent.app import Application
from agent.capture.controller import CaptureController
from agent.config import CaptureConfig
from agent.tasks import Backoff
from crossvein.recognition import compute_similarities
from harness.evaluation.error_rates import DetCurve
from sim.anatomy import FINGERS, create_finger
from sim.live import Fault, SimulatedCamera, SimulatedPresentation
from sim.render import Scene, render_finger
from sim.scanner import NAMED_SCANNERS, Optics, load_scanner
from tests.long.real_images import try_extract
from tests.support.samples import create_presentation
from tests.support.tasks import run_in_background, wait_until

pytestmark = pytest.mark.long
SMALL_SCANNER = load_scanner("plus-fr").model_copy(update={"optics": Optics(pixels=(208, 96), field_mm=60)})
FIXED_EXPOSURES_MS = (5, 10, 15, 22, 33)
SHORT_TIMING = {"away_frames": 6, "arrive_frames": 0, "rest_frames": 60, "leave_frames": 0}


def compute_cross_visit_eer(templates):
    """`templates` holds all first visits, then all second visits. None is a failed extraction."""
    count = len(templates) // 2
    scores = [
        compute_similarities([reference], probe)[0] if reference and probe else np.nan
        for reference, probe in itertools.product(templates[:count], templates[count:])
    ]
    return DetCurve.from_scores(np.array(scores), np.eye(count, dtype=bool).ravel()).eer


def measure_clipped_fraction(image, mask, sensor):
    grey = image[..., 0] if image.ndim == 3 else image
    return (grey[mask] >= sensor.clip * (2**sensor.bits - 1) - 0.5).mean()


async def test_exposure_over_200_fingers(monkeypatch):
    renders, render_frame = [], Scene.render_frame

    def render_and_record_frame(scene, *arguments):
        sample = render_frame(scene, *arguments)
        if sample.finger:
            renders.append(sample)
        return sample

    monkeypatch.setattr(Scene, "render_frame", render_and_record_frame)
    outcomes, eers = [], {setting: [] for setting in ("controlled", *FIXED_EXPOSURES_MS)}
    for scanner_index, name in enumerate(NAMED_SCANNERS):
        people = range(scanner_index, 200, len(NAMED_SCANNERS))
        fingers = [create_finger(12, person, FINGERS[person % 6]) for person in people]
        scanner, templates = load_scanner(name), {setting: [] for setting in eers}
        script = [
            SimulatedPresentation(finger, visit=visit, **SHORT_TIMING)
            for visit in (1, 2)
            for finger in fingers
        ]
        camera = SimulatedCamera(scanner, iter(script), fps=1000, lag_frames=0)
        controller = CaptureController(camera.create_device(name), CaptureConfig(settle_timeout_s=60))
        async with controller.open():
            for expected in script:
                presentation, truth = await controller.next_presentation(), renders[-1]
                assert truth.finger is expected.finger
                camera.end_presentation()
                renders.clear()
                image = presentation.frame.image
                has_settled = presentation.adjustment_count < 6 and not presentation.moved
                outcomes.append(
                    (name, has_settled, measure_clipped_fraction(image, truth.mask, scanner.sensor) < 0.01)
                )
                templates["controlled"].append(try_extract(image))
                for exposure_ms in FIXED_EXPOSURES_MS:
                    rng = np.random.default_rng(len(outcomes))
                    sample = render_finger(scanner, truth.finger, truth.pose, rng, exposure_ms=exposure_ms)
                    templates[exposure_ms].append(try_extract(sample.image))
        for setting in eers:
            eers[setting].append(compute_cross_visit_eer(templates[setting]))

    controlled_eers = np.array(eers.pop("controlled"))
    best_fixed_eers = np.min(list(eers.values()), axis=0)
    print(
        "(scanner, settled, unclipped):",
        Counter(row for row in outcomes if not all(row)),
        "of",
        len(outcomes),
    )
    print(
        "EER, controlled:",
        controlled_eers.round(3),
        "best fixed exposure per scanner:",
        best_fixed_eers.round(3),
    )
    print(
        "mean EER by fixed exposure:",
        {exposure_ms: np.mean(eer).round(4) for exposure_ms, eer in eers.items()},
    )
    assert np.mean([has_settled for _, has_settled, _ in outcomes]) >= 0.95
    # The lamps of `open-wide` are in view, and the controller lets their glare clip on the finger's edge.
    assert np.mean([all(row) for row in outcomes if row[0] != "open-wide"]) >= 0.95
    assert controlled_eers.mean() <= best_fixed_eers.mean() / 2


async def test_1000_faults(config, enrolled, monkeypatch):
    monkeypatch.setattr(Backoff, "wait_after_failure", lambda _: asyncio.sleep(0.005))
    enrolled("a", 1)
    script = [
        create_presentation(1, label="enrolled", **SHORT_TIMING),
        create_presentation(2, label="impostor", **SHORT_TIMING),
    ]
    camera = SimulatedCamera(SMALL_SCANNER, itertools.cycle(script), fps=1000, lag_frames=1)
    read_frame, faulty_frame_times = camera.read, set()

    async def read_and_record_frame():
        frame = await read_frame()
        if camera.faults:
            faulty_frame_times.add(frame.captured_at)
        return frame

    camera.read = read_and_record_frame
    decisions, invalid_matches, levels_at_faults = [], [], []

    def record_decision(decision):
        decisions.append(decision)
        if decision.outcome == "fault":
            levels_at_faults.extend(camera.lights.emitted_levels)
        camera.end_presentation()

    soak_config = config.apply_overrides(capture={"frame_timeout_s": 0.15}, access={"free_failures": 1000})
    application = Application(soak_config, camera.create_device("test"), "door", record_decision)
    decide_presentation = application.decisions.decide_presentation

    async def decide_and_check_presentation(presentation):
        decision, frame = await decide_presentation(presentation), presentation.frame
        if decision.person and (frame.captured_at in faulty_frame_times or frame.source != "enrolled"):
            invalid_matches.append(decision)
        return decision

    application.decisions.decide_presentation = decide_and_check_presentation
    rng = np.random.default_rng(0)
    async with run_in_background(application.run()) as task:
        for _ in range(1000):
            await asyncio.sleep(rng.uniform(0, 0.1))
            camera.faults.add(rng.choice(list(Fault)))
            await asyncio.sleep(0.2)
            camera.faults.clear()
            start = len(decisions)
            await wait_until(lambda start=start: any(later.score is not None for later in decisions[start:]))
            assert not task.done()
    print(Counter(decision.reason or decision.outcome for decision in decisions))
    assert not invalid_matches
    assert levels_at_faults
    assert not any([*levels_at_faults, *camera.lights.emitted_levels])


def measure_resources():
    """Return resident memory in MB, the task count and the descriptor count."""
    gc.collect()
    resident_mb = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
    return resident_mb, len(asyncio.all_tasks()), len(list(Path("/proc/self/fd").iterdir()))


async def test_10000_presentations(online, enrolled):
    enrolled("a", 1)
    script = itertools.cycle([create_presentation(person, **SHORT_TIMING) for person in (1, 1, 2)])
    camera, outcomes, measurements = (
        SimulatedCamera(SMALL_SCANNER, script, fps=5000, lag_frames=0),
        Counter(),
        [],
    )

    def record_decision(decision):
        outcomes[decision.outcome] += 1
        camera.end_presentation()

    soak_config = online.apply_overrides(access={"free_failures": 1000})
    application = Application(soak_config, camera.create_device("test"), "door", record_decision)
    async with run_in_background(application.run()):
        for count in range(1000, 10_001, 1000):
            await wait_until(lambda count=count: outcomes.total() >= count, 600)
            measurements.append(measure_resources())
    print(outcomes, "(MB, tasks, descriptors):", measurements)
    assert (np.subtract(measurements[-1], measurements[2]) <= (10, 2, 4)).all()
    assert outcomes["match"] > 6000
