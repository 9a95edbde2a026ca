from functools import partial

import cv2
import pytest

from device_drivers.registry import create_hardware_device
from device_drivers.settings import CameraSettings, LightSettings
from tests.support.fake_devices import PiSensor, UsbSensor, VideoCapture, create_helper_environment


@pytest.fixture(scope="session")
def helper_python(tmp_path_factory):
    return create_helper_environment(tmp_path_factory.mktemp("helper"))


@pytest.fixture
def pi_sensor(tmp_path, monkeypatch):
    sensor = PiSensor(tmp_path / "state.json")
    monkeypatch.setenv("FAKE_CAMERA_STATE", str(sensor.state_file))
    return sensor


@pytest.fixture
def usb_sensor(monkeypatch):
    sensor = UsbSensor()
    monkeypatch.setattr(cv2, "VideoCapture", partial(VideoCapture, sensor))
    yield sensor
    sensor.unblock.set()


@pytest.fixture
def create_driver(request):
    """A factory for a camera driver with the given settings."""

    def create_camera(driver, **settings):
        if driver == "picamera2":
            settings = {"python": request.getfixturevalue("helper_python")} | settings
        camera_settings = CameraSettings(driver=driver, **settings)
        return create_hardware_device(camera_settings, LightSettings(driver="always-on")).camera

    return create_camera
