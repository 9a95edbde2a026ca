import pytest

from agent.config import load_config
from agent.setup.config_template import render_config_template
from crossvein import InputError
from device_drivers.discovery import DiscoveredDevice, find_cameras, find_lights

UNO = DiscoveredDevice('an "Uno"\n[mqtt]', {"driver": "crossvein", "port": "/dev/ttyACM0", "outputs": (3, 5)})


@pytest.fixture
def device_root(tmp_path):
    for name in ("dev/v4l/by-id/usb-Cam-video-index0", "dev/v4l/by-id/usb-Cam-video-index1", "dev/i2c-1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def load_template(directory, cameras, lights):
    (directory / "generated.toml").write_text(render_config_template(cameras, lights))
    return load_config(directory / "generated.toml", directory)


@pytest.mark.parametrize(("controllers", "expected_driver"), [([], "always-on"), ([UNO], "crossvein")])
def test_discovered_devices_become_a_configuration(device_root, controllers, expected_driver):
    cameras = [camera for camera in find_cameras(device_root) if camera.settings["driver"] == "v4l2"]
    buses = [device for device in find_lights(device_root) if not device.is_likely]
    config = load_template(device_root, cameras, buses + controllers)
    assert config.lights.driver == expected_driver
    assert config.camera.device.endswith("index0")


def test_lights_without_a_camera_are_commented_out(tmp_path):
    config = load_template(tmp_path, [], [UNO])
    assert (config.camera, config.lights) == (None, None)


def test_init_never_overwrites_a_configuration(tmp_path, invoke_command):
    assert invoke_command("init", "--data", tmp_path).exit_code == 0
    assert load_config(None, tmp_path).data == tmp_path
    with pytest.raises(InputError, match="exists already"):
        invoke_command("init", "--data", tmp_path)


def test_init_without_camera_permission_names_the_group(tmp_path, invoke_command, monkeypatch):
    monkeypatch.setattr("agent.cli.setup.find_cameras", list)
    monkeypatch.setattr("agent.cli.setup.find_inaccessible_cameras", lambda: [tmp_path / "media0"])
    with pytest.raises(InputError, match=r"media0: permission denied.*`video`"):
        invoke_command("init", "--data", tmp_path)
    assert not (tmp_path / "crossvein.toml").exists()
