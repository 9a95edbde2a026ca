import pytest

from tests.support.uno import Uno, build_firmware


@pytest.fixture(scope="session")
def firmware_build(tmp_path_factory):
    return build_firmware(tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def uno(firmware_build):
    board = Uno(*firmware_build)
    yield board
    board.stop()


@pytest.fixture(autouse=True)
def extend_reply_timeout(monkeypatch):
    """Under load, simavr may not be scheduled within the timeout that suits a real board."""
    monkeypatch.setattr("device_drivers.lights.arduino.REPLY_TIMEOUT_S", 5)
