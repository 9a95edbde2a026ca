import asyncio

import pytest

from device_drivers.cameras.threaded import MAX_BLOCKED_THREADS
from device_drivers.faults import DeviceFault


async def test_exposure_is_read_back(create_driver, usb_sensor):
    async with create_driver("v4l2") as camera:
        assert await camera.set_exposure(90) == 25


async def test_unread_frames_are_discarded(create_driver, usb_sensor):
    async with create_driver("v4l2") as camera:
        usb_sensor.light_level = 0
        await asyncio.sleep(0.5)
        frame = await camera.read()
    assert frame.image.shape == (480, 640)
    assert frame.image.mean() < 5


async def test_dimmed_12_bit_frame_reads_darker(create_driver, usb_sensor):
    means = []
    async with create_driver("v4l2", bits=16, exposure_ms=20) as camera:
        for usb_sensor.light_level in (1, 0.3):
            frame = [await camera.read() for _ in range(6)][-1]
            means.append(frame.normalize_image().mean())
    assert means == pytest.approx([0.784, 0.235], abs=0.005)


@pytest.mark.parametrize("settings", [{"pixels": (800, 600)}, {"gain": 4}, {"focus": 200}])
async def test_ignored_setting_is_a_fault(create_driver, usb_sensor, settings):
    with pytest.raises(DeviceFault, match=f"rejects {next(iter(settings))} ="):
        await create_driver("v4l2", **settings).__aenter__()


async def test_blocked_threads_are_limited(create_driver, usb_sensor, monkeypatch):
    monkeypatch.setattr("device_drivers.cameras.threaded.CLOSE_TIMEOUT_S", 0.01)
    monkeypatch.setattr("device_drivers.cameras.v4l2.V4l2Stream.open_timeout_s", 0.05)
    camera, usb_sensor.is_hung = create_driver("v4l2"), True
    for message in ["no frames"] * MAX_BLOCKED_THREADS + ["restart the agent"]:
        with pytest.raises(DeviceFault, match=message):
            await camera.__aenter__()


async def test_real_opencv_reports_a_missing_camera(create_driver, tmp_path):
    with pytest.raises(DeviceFault, match="cannot open"):
        await create_driver("v4l2", device=str(tmp_path / "video0")).__aenter__()
