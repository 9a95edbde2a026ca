import asyncio
import itertools

import pytest

from sim.live import Fault, SimulatedCamera
from sim.scanner import Scanner
from tests.support.samples import create_presentation


async def create_lit_camera():
    presentation = create_presentation(1, away_frames=0, arrive_frames=0, rest_frames=99)
    camera = SimulatedCamera(Scanner(), itertools.repeat(presentation), fps=1000, lag_frames=3)
    await camera.lights.set_levels([0.4] * 6)
    return camera


async def read_brightness(camera, frame_count):
    return [(await camera.read()).image.mean() for _ in range(frame_count)]


async def test_light_levels_take_effect_after_lag_frames():
    brightness = await read_brightness(await create_lit_camera(), 5)
    assert [value > 10 for value in brightness] == [False, False, False, True, True]


async def test_brightness_is_proportional_to_exposure():
    camera = await create_lit_camera()
    *_, initial = await read_brightness(camera, 4)
    await camera.set_exposure(5)
    assert (await read_brightness(camera, 4))[-1] == pytest.approx(initial / 2, rel=0.15)


async def test_dead_light_gives_dark_frames():
    camera = await create_lit_camera()
    camera.faults.add(Fault.DEAD_LIGHT)
    assert (await read_brightness(camera, 4))[-1] < 4


async def test_scene_time_advances_by_one_frame_during_a_stall():
    camera = await create_lit_camera()
    await camera.read()
    started_at = camera.get_time_s()
    await asyncio.sleep(0.2)
    await camera.read()
    assert 0 < camera.get_time_s() - started_at < 0.08


async def test_finger_leaves_soon_after_the_lights_turn_off():
    presentation = create_presentation(
        1, away_frames=0, arrive_frames=0, rest_frames=99, leave_frames=0, leaves_after_capture=True
    )
    camera = SimulatedCamera(Scanner(), itertools.repeat(presentation), fps=1000)
    await read_brightness(camera, 10)
    first_rested_at = camera.rested_at
    await read_brightness(camera, 20)
    assert camera.rested_at == first_rested_at
    await camera.lights.turn_off()
    await read_brightness(camera, 10)
    assert camera.rested_at > first_rested_at
