import itertools
import time
from dataclasses import replace

import numpy as np
import pytest

from agent.capture.controller import CaptureController
from agent.capture.frame_analysis import FrameAnalysis
from agent.config import CaptureConfig
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import CaptureDevice, EndOfFrames, Lights
from sim.live import Fault
from tests.support.samples import create_camera, create_presentation


def create_controller(camera, lights=None, **config):
    # The long timeouts keep a slow machine from making a still finger count as moving.
    capture_config = CaptureConfig(**{"settle_timeout_s": 30, "frame_timeout_s": 30} | config)
    return CaptureController(
        CaptureDevice(camera, lights or camera.lights, "simulated", "test"), capture_config, seed=0
    )


async def capture_presentations(camera, count=1, **options):
    controller = create_controller(camera, **options)
    async with controller.open():
        return [await controller.next_presentation() for _ in range(count)]


def transform_frames(camera, transform):
    read_frame = camera.read

    async def read_transformed_frame():
        return transform(await read_frame())

    camera.read = read_transformed_frame


@pytest.mark.parametrize(
    ("scanner", "level"), [("utfv", 0.15), ("plus-fr", 1), ("plus-led", 0.5), ("ntnu", 0.5)]
)
async def test_levels_make_the_finger_even_and_unclipped(scanner, level):
    camera = create_camera(map(create_presentation, [1, 2]), scanner)
    *_, presentation = await capture_presentations(camera, 2, light_level=level)
    profile = FrameAnalysis.from_frame(presentation.frame).brightness
    assert not presentation.moved
    assert presentation.adjustment_count <= 4
    assert profile.clipped_fraction.mean() < 0.01
    assert 0.5 < np.nanquantile(profile.peak, 0.15) < np.nanmax(profile.peak) < 0.99
    assert max(presentation.levels) > 1.3 * min(presentation.levels)
    assert not any(camera.lights.emitted_levels)


async def test_always_on_lights_are_compensated_by_the_exposure():
    camera = create_camera([create_presentation(1)])
    await camera.lights.set_levels([1] * camera.lights.channel_count)
    (presentation,) = await capture_presentations(camera, lights=Lights())
    assert not presentation.moved
    assert presentation.frame.exposure_ms < 9
    assert FrameAnalysis.from_frame(presentation.frame).brightness.clipped_fraction.mean() < 0.01


async def test_dimmed_12_bit_frame_is_not_taken_for_a_brighter_one():
    camera = create_camera([create_presentation(1)])
    transform_frames(camera, lambda frame: replace(frame, image=frame.image * np.uint16(16), bit_depth=12))
    (presentation,) = await capture_presentations(camera)
    assert not presentation.moved
    assert 0.55 < np.nanmax(FrameAnalysis.from_frame(presentation.frame).brightness.peak) < 0.99


async def test_every_exposure_is_a_whole_number_of_pwm_periods():
    camera, exposures_ms = create_camera([create_presentation(1, label="finger")]), set()
    camera.lights.pwm_hz = 490.2
    transform_frames(camera, lambda frame: (frame.source and exposures_ms.add(frame.exposure_ms)) or frame)
    await capture_presentations(camera)
    periods = np.array(list(exposures_ms)) * 0.4902
    assert periods.size
    assert periods == pytest.approx(periods.round())


async def test_moving_finger_times_out_as_moved():
    camera = create_camera([create_presentation(1, away_frames=0, arrive_frames=0, rest_frames=5000)], fps=30)
    offsets = itertools.cycle([-12, 12])
    transform_frames(camera, lambda frame: replace(frame, image=np.roll(frame.image, next(offsets), axis=0)))
    (presentation,) = await capture_presentations(camera, settle_timeout_s=0.5)
    assert presentation.moved


async def test_resting_finger_yields_exactly_one_presentation():
    controller = create_controller(create_camera([create_presentation(1, rest_frames=80)], "ntnu"))
    async with controller.open():
        assert not (await controller.next_presentation()).moved
        with pytest.raises(EndOfFrames):
            await controller.next_presentation()


async def test_resting_finger_yields_no_second_presentation_after_reopening():
    controller = create_controller(create_camera([create_presentation(1, rest_frames=80)], "ntnu"))
    async with controller.open():
        await controller.next_presentation()
    async with controller.open():
        with pytest.raises(EndOfFrames):
            await controller.next_presentation()


async def test_lasers_do_not_fire_again_after_a_fault_until_the_finger_lifts():
    camera = create_camera([create_presentation(1, rest_frames=40)], "ntnu")
    camera.lights.laser_channels, laser_frames = (1,), []

    def fail_while_laser_is_on(frame):
        if camera.lights.levels[1]:
            laser_frames.append(frame)
            raise DeviceFault(FaultCode.CAMERA_LOST, "injected")
        return frame

    transform_frames(camera, fail_while_laser_is_on)
    controller = create_controller(camera, light_level=1)
    for expected_error in (DeviceFault, EndOfFrames):
        async with controller.open():
            with pytest.raises(expected_error):
                await controller.next_presentation()
    assert len(laser_frames) == 1


@pytest.mark.parametrize(("noise", "code"), [(0, FaultCode.REPLAYED_FEED), (2, FaultCode.LIGHT_IGNORED)])
async def test_looped_recording_is_a_fault(noise, code):
    camera, rng = (
        create_camera([create_presentation(1, away_frames=0, arrive_frames=0)]),
        np.random.default_rng(0),
    )
    await camera.lights.set_levels([0.8] * camera.lights.channel_count)
    recorded_frames = itertools.cycle([await camera.read() for _ in range(7)][4:])

    async def read_recorded_frame():
        frame = next(recorded_frames)
        image = np.clip(frame.image + rng.normal(0, noise, frame.image.shape), 0, 255).astype(np.uint8)
        return replace(frame, image=image, captured_at=time.monotonic(), exposure_ms=None)

    camera.read = read_recorded_frame
    with pytest.raises(DeviceFault) as raised:
        await capture_presentations(camera)
    assert raised.value.code == code


async def test_stuck_light_is_a_fault():
    camera = create_camera([create_presentation(1, rest_frames=200)])
    camera.faults.add(Fault.STUCK_LIGHT)
    with pytest.raises(DeviceFault, match="does not follow"):
        await capture_presentations(camera)


async def test_ignored_exposure_is_a_fault():
    camera = create_camera([create_presentation(1, rest_frames=5000)])

    async def ignore_exposure(exposure_ms):
        return exposure_ms

    camera.set_exposure = ignore_exposure
    with pytest.raises(DeviceFault, match="reports exposure_ms = 10, expected"):
        await capture_presentations(camera, light_level=0.1, max_exposure_ms=5, frame_timeout_s=1)


async def test_static_scene_is_segmented_about_once_a_second(monkeypatch):
    analysed_frames, analyze_frame = [], FrameAnalysis.from_frame
    monkeypatch.setattr(
        FrameAnalysis, "from_frame", lambda frame: analysed_frames.append(1) or analyze_frame(frame)
    )
    started_at = time.monotonic()
    with pytest.raises(EndOfFrames):
        await capture_presentations(
            create_camera([replace(create_presentation(1, away_frames=300), finger=None)])
        )
    assert 0 < len(analysed_frames) < 4 + time.monotonic() - started_at


@pytest.mark.parametrize(("scanner", "min_count", "max_count"), [("plus-fr", 3, 3), ("ntnu", 6, 12)])
async def test_more_frames_are_averaged_on_a_noisy_camera(scanner, min_count, max_count):
    camera, images = create_camera([create_presentation(1, rest_frames=110)], scanner, lag_frames=0), []
    transform_frames(camera, lambda frame: images.append(frame.image) or frame)
    (presentation,) = await capture_presentations(camera)
    # The last frame is the dimmed one.
    means = {
        count: np.rint(np.mean(images[-1 - count : -1], axis=0)) for count in range(min_count, max_count + 1)
    }
    assert any(np.abs(mean - presentation.frame.image).max() <= 1 for mean in means.values())
