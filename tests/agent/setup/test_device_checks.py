import itertools
import re
import time

import cv2
import numpy as np
import pytest

from agent.config import CaptureConfig
from agent.setup.device_checks import check_device
from device_drivers.interfaces import Camera, CaptureDevice, Frame, Lights
from sim.live import Fault, SimulatedPresentation
from tests.support.samples import create_camera, create_presentation, render_sample


class FocusingCamera(Camera):
    """Blurs `image` in proportion to the lens's distance from `sharpest_position`, three frames late."""

    focus_range = (0, 15)

    def __init__(self, image, position, sharpest_position):
        self._image, self._sharpest_position, self._positions = image, sharpest_position, [position] * 4
        self._rng = np.random.default_rng(0)

    async def set_focus(self, position):
        self._positions[-1] = position

    async def read(self):
        self._positions = [*self._positions[1:], self._positions[-1]]
        blurred = cv2.GaussianBlur(
            self._image, (0, 0), 0.6 + 0.7 * abs(self._positions[0] - self._sharpest_position)
        )
        return Frame(
            cv2.add(blurred, self._rng.integers(0, 6, blurred.shape, np.uint8)), time.monotonic(), bit_depth=8
        )


async def run_device_checks(camera, lights):
    device = CaptureDevice(camera, lights, "simulated", "test")
    return {result.check: result async for result in check_device(device, CaptureConfig(frame_timeout_s=30))}


@pytest.mark.parametrize("fault", [Fault.DEAD_LIGHT, Fault.STUCK_LIGHT])
async def test_unresponsive_lights_are_problems(fault):
    camera = create_camera([create_presentation(1, away_frames=0, arrive_frames=0, rest_frames=900)], "ntnu")
    camera.faults.add(fault)
    results = await run_device_checks(camera, camera.lights)
    assert {result.result for name, result in results.items() if name.startswith("light ")} == {"problem"}


async def test_laser_is_not_turned_on_without_a_finger():
    camera, laser_levels = create_camera(itertools.repeat(SimulatedPresentation(None)), "ntnu"), []
    camera.lights.laser_channels, set_levels = (1,), camera.lights.set_levels
    camera.lights.set_levels = lambda levels: laser_levels.append(levels[1]) or set_levels(levels)
    results = await run_device_checks(camera, camera.lights)
    assert results[f"light 2 of {camera.lights.channel_count}"].result == "warning"
    assert set(laser_levels) == {0}


@pytest.mark.parametrize(
    ("position", "sharpest_position", "expected_result"),
    [(1, 11.8, "problem"), (10, 4.3, "problem"), (10, 10.2, "ok")],
)
async def test_focus_search_finds_the_sharpest_position(position, sharpest_position, expected_result):
    camera = FocusingCamera(render_sample(1, scanner="plus-fr"), position, sharpest_position)
    result = (await run_device_checks(camera, Lights()))["focus"]
    assert result.result == expected_result
    assert float(re.search(r"sharpest at ([\d.]+)", result.message)[1]) == pytest.approx(
        sharpest_position, abs=0.3
    )


async def test_focus_search_requires_a_finger():
    camera = FocusingCamera(np.full((120, 160), 200, np.uint8), 10, 10)
    assert (await run_device_checks(camera, Lights()))["focus"].result == "warning"
