"""The Picamera2 driver, with its helper running under the system's Python."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from device_drivers.cameras import picamera_helper
from device_drivers.cameras.picamera import list_pi_cameras
from device_drivers.cameras.picamera_process import HelperProcess, find_system_python
from device_drivers.faults import DeviceFault, FaultCode
from tests.support.tasks import wait_until


def count_descriptors():
    return len(list(Path("/dev/fd").iterdir()))


def is_running(pid):
    status = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(status) and not status.startswith("Z")


async def read_one_frame(camera):
    async with camera:
        return await camera.read()


def test_default_interpreter_is_not_the_agents():
    assert not Path(find_system_python()).is_relative_to(sys.prefix)


@pytest.mark.parametrize(
    ("model", "pixels", "expected_mode", "expected_shape"),
    [
        ("imx219", (640, 480), [1640, 1232], (480, 638)),
        ("imx219", (1920, 1080), [1640, 1232], (1080, 1438)),
        ("imx219", (4000, 4000), [3280, 2464], (2464, 3280)),
        ("imx708_noir", (640, 480), [2304, 1296], (360, 640)),
        ("ov9281", (640, 480), [640, 400], (400, 640)),
    ],
)
async def test_full_field_of_view_is_scaled(
    create_driver, pi_sensor, model, pixels, expected_mode, expected_shape
):
    pi_sensor.model = model
    image = (await read_one_frame(create_driver("picamera2", pixels=pixels))).image
    assert image.shape == expected_shape
    assert pi_sensor.read_report()["sensor"] == {"output_size": expected_mode, "bit_depth": 10}
    assert (image < 75).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(("gain", "expected_gain"), [(None, 1.1228), (1, 1.1228), (4, 4), (100, 16)])
async def test_module_3_gain_is_clamped_to_its_limits(create_driver, pi_sensor, gain, expected_gain):
    pi_sensor.model = "imx708_noir"
    await read_one_frame(create_driver("picamera2", gain=gain))
    assert pi_sensor.read_report()["controls"]["AnalogueGain"] == pytest.approx(expected_gain, abs=1e-4)


@pytest.mark.parametrize(("focus", "expected_position"), [(None, 10), (0, 0), (12.5, 12.5), (40, 15)])
async def test_focus_sets_a_manual_lens_position(create_driver, pi_sensor, focus, expected_position):
    pi_sensor.model = "imx708_noir"
    await read_one_frame(create_driver("picamera2", focus=focus))
    controls = pi_sensor.read_report()["controls"]
    assert (controls["AfMode"], controls["LensPosition"]) == (0, expected_position)


async def test_lens_moves_while_streaming(create_driver, pi_sensor):
    pi_sensor.model = "imx708_noir"
    async with create_driver("picamera2") as camera:
        assert camera.focus_range == (0, 15)
        await camera.set_focus(7.5)
    assert pi_sensor.read_report()["controls"]["LensPosition"] == 7.5


@pytest.mark.parametrize(
    ("settings", "message"), [({"focus": 8}, "no focus motor"), ({"bits": 16}, "mono sensor")]
)
async def test_unsupported_setting_is_a_fault(create_driver, pi_sensor, settings, message):
    with pytest.raises(DeviceFault, match=message) as raised:
        await read_one_frame(create_driver("picamera2", **settings))
    assert raised.value.code == FaultCode.CAMERA_SETTING


@pytest.mark.parametrize(("is_pi5", "expected_depth"), [(False, 10), (True, 16)])
async def test_bit_depth_comes_from_the_raw_format(create_driver, pi_sensor, is_pi5, expected_depth):
    pi_sensor.model, pi_sensor.is_pi5, pi_sensor.light_level = "ov9281", is_pi5, 0.1
    frame = await read_one_frame(create_driver("picamera2", bits=16, pixels=(320, 240)))
    assert (frame.bit_depth, frame.image.shape) == (expected_depth, (200, 320))
    assert frame.image[100, 160] / 2**expected_depth == pytest.approx(0.039, abs=0.002)


async def test_exposure_is_clamped_to_the_sensor_limit(create_driver, pi_sensor):
    async with create_driver("picamera2") as camera:
        assert await camera.set_exposure(90) == 25


async def test_failed_opens_leak_no_descriptor_or_process(create_driver, pi_sensor):
    pi_sensor.is_connected = False
    camera, descriptor_count = create_driver("picamera2"), count_descriptors()
    for _ in range(3):
        with pytest.raises(DeviceFault, match="open_camera: list index out of range"):
            await read_one_frame(camera)
        assert not is_running(pi_sensor.read_report()["pid"])
    assert count_descriptors() <= descriptor_count


async def test_hung_helper_is_killed(create_driver, pi_sensor, monkeypatch):
    monkeypatch.setattr("device_drivers.cameras.picamera.PicameraStream.open_timeout_s", 1.5)
    pi_sensor.is_hung = True
    with pytest.raises(DeviceFault, match=r"no frames within 1\.5 s"):
        await read_one_frame(create_driver("picamera2"))
    assert not is_running(pi_sensor.read_report()["pid"])


async def test_crashed_helper_is_a_fault(create_driver, pi_sensor):
    async with create_driver("picamera2") as camera:
        os.kill(pi_sensor.read_report()["pid"], signal.SIGKILL)
        with pytest.raises(DeviceFault, match="helper exited with status -9"):
            [await camera.read() for _ in range(10)]


async def test_timeout_names_its_cause(create_driver, pi_sensor):
    async with create_driver("picamera2") as camera:
        pi_sensor.is_connected = False
        with pytest.raises(DeviceFault, match="timed out in capture_frame: check the camera cable"):
            [await camera.read() for _ in range(10)]


async def test_helper_releases_the_camera_when_the_agent_is_killed(helper_python, pi_sensor):
    script = (
        f"import os; from {HelperProcess.__module__} import HelperProcess; "
        f"helper = HelperProcess({str(helper_python)!r}); helper.call('open_camera', index=0); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9  # noqa: ASYNC221
    await wait_until(lambda: "is_closed" in pi_sensor.state_file.with_name("report.json").read_text())


@pytest.mark.parametrize(
    ("python", "message"),
    [(sys.executable, "apt install python3-picamera2"), ("missing/python3", "cannot start")],
)
async def test_unusable_interpreter_names_the_remedy(create_driver, python, message):
    with pytest.raises(DeviceFault, match=message):
        await read_one_frame(create_driver("picamera2", python=python))


def test_hung_helper_exits_without_an_agent_to_kill_it(helper_python, pi_sensor):
    pi_sensor.is_hung = True
    script = (
        Path(picamera_helper.__file__).read_text().replace("REQUEST_TIMEOUT_S = 40", "REQUEST_TIMEOUT_S = 1")
    )
    requests = [
        {"method": "open_camera", "arguments": {"index": 0}},
        {"method": "capture_frame", "arguments": {"stream": "main", "byte_count": 1, "timeout_s": 2}},
    ]
    process = subprocess.run(
        [helper_python, "-I", "-c", script], input="\n".join(map(json.dumps, requests)).encode()
    )
    assert process.returncode == -signal.SIGALRM


def test_listing_omits_usb_cameras(helper_python, pi_sensor):
    assert list_pi_cameras(helper_python) == {1: "imx219"}
