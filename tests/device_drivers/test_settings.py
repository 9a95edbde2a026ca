import pytest

from crossvein import InputError
from crossvein.settings import check_settings, read_settings
from device_drivers.settings import CameraSettings, LightSettings

VALID_LASERS = {"driver": "crossvein", "port": "p", "outputs": [3, 5], "lasers": [5], "arm_lasers": True}


def test_armed_laser_with_an_led_is_accepted():
    assert check_settings(LightSettings, VALID_LASERS, "").lasers == (5,)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"driver": "pca9685", "port": None}, "may not drive a laser"),
        ({"driver": "firmata"}, "may not drive a laser"),
        ({"arm_lasers": False}, "arm_lasers = true"),
        ({"arm_lasers": "yes"}, "arm_lasers"),
        ({"lasers": [3, 5]}, "add an LED"),
        ({"lasers": []}, "lists no output"),
        ({"lasers": [6]}, "one of the `outputs`"),
        ({"driver": "firmata", "outputs": [13]}, "output 13"),
    ],
)
def test_unsafe_lights_are_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        check_settings(LightSettings, VALID_LASERS | overrides, "")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"driver": "genicam"}, "`producer`"),
        ({"driver": "genicam", "producer": "a.cti", "focus": 1}, "`focus`"),
        ({"driver": "v4l2", "python": "python3"}, "`python`"),
        ({"driver": "picamera2", "device": -1}, "`device`"),
        ({"driver": "picamera2", "gain": 0}, "`gain`"),
    ],
)
def test_key_that_the_camera_driver_cannot_use_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        check_settings(CameraSettings, table, "")


def test_producer_is_relative_to_the_configuration_file(tmp_path):
    (tmp_path / "camera.toml").write_text('driver = "genicam"\nproducer = "vendor/a.cti"')
    assert read_settings(CameraSettings, tmp_path / "camera.toml").producer == tmp_path / "vendor/a.cti"
