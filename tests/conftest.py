import asyncio
import inspect
from functools import partial

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory, MockPWMPin
from PIL import Image

from agent.config import Config
from tests.support.broker import Mosquitto
from tests.support.gallery import enroll_samples


@pytest.fixture(autouse=True)
def isolate_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)


@pytest.fixture
def config(tmp_path):
    return Config(data=tmp_path / "data")


@pytest.fixture
def enrolled(config):
    return partial(enroll_samples, config.data)


@pytest.fixture
def online(config, mosquitto):
    # On a loaded machine, a still finger must not time out as `moved`.
    return config.apply_overrides(mqtt={"broker": mosquitto.url}, capture={"settle_timeout_s": 20})


@pytest.fixture
async def check_task_leaks():
    initial_tasks = asyncio.all_tasks()
    yield
    await asyncio.sleep(0.01)
    leaked_tasks = asyncio.all_tasks() - initial_tasks - {asyncio.current_task()}
    assert {task.get_name() for task in leaked_tasks} == set()


@pytest.fixture(autouse=True)
def check_task_leaks_if_async(request):
    # Synchronous tests have no event loop, and Playwright's cannot share a thread with one.
    if inspect.iscoroutinefunction(request.function):
        request.getfixturevalue("check_task_leaks")


@pytest.fixture
def saved(tmp_path):
    def save(name, image):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
        return path

    return save


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def mock_pins(monkeypatch):
    """gpiozero's pin factory, with mock pins."""
    monkeypatch.setattr(Device, "pin_factory", MockFactory(pin_class=MockPWMPin))
    return Device.pin_factory
