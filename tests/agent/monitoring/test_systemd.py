import asyncio
import secrets
import socket

import pytest

from agent.monitoring.systemd import SystemdNotifier
from device_drivers.faults import DeviceFault, FaultCode
from tests.support.scanner import ScriptedScanner


@pytest.fixture
def notify_socket(monkeypatch):
    name = f"crossvein-test-{secrets.token_hex(8)}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setattr("agent.monitoring.systemd._MIN_INTERVAL_S", 0)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as receiver:
        receiver.bind(f"\0{name}")
        yield receiver


async def test_only_the_capture_loop_feeds_the_watchdog(config, notify_socket):
    async with ScriptedScanner(config).run() as scanner:
        assert notify_socket.recv(100) == b"READY=1\nWATCHDOG=1\nSTATUS=waiting"
        # The scripted source blocks, as a hung capture loop would, while all other tasks run.
        await asyncio.sleep(1.2)
        with pytest.raises(BlockingIOError):
            notify_socket.recv(100)
        await scanner.inject_fault(DeviceFault(FaultCode.CAMERA_LOST, "unplugged"))
        assert notify_socket.recv(100).endswith(b"WATCHDOG=1\nSTATUS=camera_lost")


def test_a_full_queue_does_not_block(notify_socket):
    notifier = SystemdNotifier()
    for _ in range(2000):
        notifier.report_progress("waiting")
    assert notify_socket.recv(100).startswith(b"READY=1")
