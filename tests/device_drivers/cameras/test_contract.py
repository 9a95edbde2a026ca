"""Behaviour that every camera has, the simulator's included."""

import itertools

import pytest

from agent.capture.exposure import ExposureSetting
from agent.capture.frame_reader import FrameReader
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import CaptureDevice, Lights
from sim.live import Fault, SimulatedPresentation
from tests.support.samples import create_camera


class SensorLights(Lights):
    def __init__(self, sensor):
        super().__init__(1)
        self._sensor = sensor

    async def _apply_levels(self, levels):
        self._sensor.light_level = levels[0]


@pytest.fixture(params=["v4l2 8", "v4l2 16", "picamera2 8", "picamera2 16", "simulator 8"])
def device_and_injector(request, create_driver):
    """A capture device, and a function that injects a camera fault or, given None, removes it."""
    driver, bits = request.param.split()
    if driver == "simulator":
        camera = create_camera(itertools.repeat(SimulatedPresentation(None)), "idiap", fps=100)
        device = CaptureDevice(camera, camera.lights, "simulated", "test")
        return device, lambda fault: camera.faults.add(fault) if fault else camera.faults.clear()
    sensor = request.getfixturevalue("usb_sensor" if driver == "v4l2" else "pi_sensor")
    sensor.model = "ov9281"

    def inject_fault(fault):
        sensor.is_connected, sensor.is_hung = fault != Fault.LOST_CAMERA, fault == Fault.HUNG_CAMERA

    return CaptureDevice(
        create_driver(driver, bits=int(bits)), SensorLights(sensor), "live", "test"
    ), inject_fault


async def test_fresh_frame_has_the_new_level_and_exposure(device_and_injector):
    device, _ = device_and_injector
    reader, means = FrameReader(device, 10), []
    async with device.camera, device.lights:
        await reader.start()
        for level, exposure_ms in [(1, 10), (0, 10), (1, 10), (1, 3), (0.2, 10), (1, 10)]:
            await reader.apply_setting(ExposureSetting((level,) * device.lights.channel_count, exposure_ms))
            frame = await reader.read_fresh_frame()
            assert frame.exposure_ms == pytest.approx(exposure_ms, abs=0.02)
            assert frame.image.ndim == 2
            means.append(frame.normalize_image().mean())
    bright, dark, bright_again, short, dim, last = means
    assert dark < dim < short < 0.75 * bright
    assert [bright_again, last] == pytest.approx([bright, bright], rel=0.01)


async def test_start_returns_the_initial_exposure(device_and_injector):
    device, _ = device_and_injector
    async with device.camera:
        assert await FrameReader(device, 10).start() == pytest.approx(10, abs=0.02)


async def read_until_fault(reader):
    with pytest.raises(DeviceFault) as raised:
        [await reader.read_frame() for _ in range(10)]
    return raised.value


async def test_disconnected_camera_is_a_fault_and_reopens(device_and_injector):
    device, inject_fault = device_and_injector
    async with device.camera:
        inject_fault(Fault.LOST_CAMERA)
        fault = await read_until_fault(FrameReader(device, 10))
    # Picamera2 reports a disconnected ribbon cable only as a timeout.
    assert fault.code == (FaultCode.CAMERA_TIMEOUT if "Picamera2" in str(fault) else FaultCode.CAMERA_LOST)
    inject_fault(None)
    async with device.camera:
        assert (await device.camera.read()).image.size


async def test_hung_camera_times_out_and_reopens_while_still_blocked(device_and_injector, monkeypatch):
    monkeypatch.setattr("device_drivers.cameras.threaded.CLOSE_TIMEOUT_S", 0.1)
    device, inject_fault = device_and_injector
    async with device.camera:
        inject_fault(Fault.HUNG_CAMERA)
        fault = await read_until_fault(FrameReader(device, 0.3))
    assert (fault.code, str(fault)) == (FaultCode.CAMERA_TIMEOUT, "the camera sent no frames within 0.3 s")
    inject_fault(None)
    async with device.camera:
        assert (await device.camera.read()).image.size
