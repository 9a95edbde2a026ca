"""Every named scanner recognises an enrolled finger through the capture loop, also when frames are slow."""

import asyncio

import pytest

from agent.capture.controller import CaptureController
from agent.config import CaptureConfig
from crossvein import compare, extract
from sim.population import SimulatedPopulation
from sim.scanner import NAMED_SCANNERS

pytestmark = pytest.mark.long


def delay_frames(camera, delay_s):
    read_frame = camera.read

    async def read_delayed_frame():
        await asyncio.sleep(delay_s)
        return await read_frame()

    camera.read = read_delayed_frame


@pytest.mark.parametrize("name", NAMED_SCANNERS)
async def test_requested_presentations_match_when_a_capture_outlasts_the_settle_timeout(name):
    population = SimulatedPopulation(name, automatic=False)
    controller = CaptureController(population.device, CaptureConfig(), seed=0)
    async with controller.open():
        with population.pin_finger("Ada", "right-index"):
            references = [extract((await controller.next_presentation()).frame.image) for _ in range(3)]
        # A capture takes at least 20 frames: 3 s at this delay.
        delay_frames(population.camera, 0.15)
        for label in [population.present_finger("Ada", "right-index", name) for _ in range(2)]:
            presentation = await controller.next_presentation()
            assert (presentation.frame.source, presentation.moved) == (label, False)
            probe = extract(presentation.frame.image)
            assert any(compare(reference, probe) for reference in references)
