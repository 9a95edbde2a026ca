"""Runs a Mosquitto broker on loopback, for benchmarks and tests."""

import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Self

_HOST = "127.0.0.1"
_START_TIMEOUT_S = 30


def find_mosquitto() -> str | None:
    """Return the path of the `mosquitto` program, which Debian installs outside a user's PATH."""
    return shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")


class MosquittoProcess:
    """A broker on a free port. It can be restarted on that port, and is also a context manager."""

    def __init__(self, directory: Path, settings: str = "allow_anonymous true") -> None:
        """Write `directory`/mosquitto.conf, with the lines of `settings` after the listener."""
        with socket.create_server((_HOST, 0)) as listener:
            self.port: int = listener.getsockname()[1]
        self.url = f"mqtt://{_HOST}:{self.port}"
        self.config_path = directory / "mosquitto.conf"
        self.config_path.write_text(f"listener {self.port} {_HOST}\n{settings}\nset_tcp_nodelay true\n")

    def start(self) -> None:
        """Start the broker and wait until it listens. Raises `RuntimeError` if it exits or times out."""
        command = [find_mosquitto() or "mosquitto", "-c", str(self.config_path)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as client:
                if client.connect_ex((_HOST, self.port)) == 0:
                    return
            time.sleep(0.01)
        self.stop()
        raise RuntimeError(f"mosquitto -c {self.config_path} did not listen on port {self.port}")

    def stop(self) -> None:
        """Kill the broker, without a clean disconnection of its clients."""
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
