"""The real firmware in simavr, behind a pseudo-terminal. `uno.c` describes its simulated clock."""

import os
import subprocess
import tty
from typing import NamedTuple

from tests.support.environment import ROOT, find_program, require_available


def build_firmware(build_directory):
    """Compile the firmware and its runner, and return the arguments of `Uno`."""
    find_program("avr-g++")
    subprocess.run(
        ["make", "-s", "-C", ROOT / "device_drivers/firmware", f"BUILD={build_directory}"], check=True
    )
    runner = build_directory / "uno"
    command = [find_program("gcc"), "-O2", ROOT / "tests/support/uno.c", "-o", runner, "-lsimavr", "-lelf"]
    require_available(subprocess.run(command).returncode == 0, "libsimavr-dev")
    return runner, build_directory / "crossvein.hex"


class OutputState(NamedTuple):
    time_ms: int
    duties: list[int]
    laser_power: int
    lamp: int


class Uno:
    def __init__(self, runner, firmware):
        master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self._history = []
        self._process = subprocess.Popen(
            [runner, firmware, str(master)],
            pass_fds=[master],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        os.close(master)
        self.advance_clock(5)

    @property
    def history(self):
        """Every state of the outputs so far."""
        self._send_requests("")
        return self._history

    @property
    def duties(self):
        return self.history[-1].duties

    @property
    def is_any_output_on(self):
        state = self.history[-1]
        return any([*state.duties, state.laser_power, state.lamp])

    def advance_clock(self, duration_ms):
        """Run the board for `duration_ms`, and return its time in ms."""
        return self._send_requests("." * duration_ms)

    def inject_event(self, event_code):
        """Apply one of the runner's events, and run the board for 2 ms."""
        self._send_requests(f"{event_code}..")

    def stop(self):
        self._process.kill()
        self._process.communicate()
        os.close(self._slave)

    def _send_requests(self, requests):
        self._process.stdin.write(f"{requests}?".encode())
        self._process.stdin.flush()
        for line in self._process.stdout:
            match line.split():
                case [b"time", time_ms]:
                    return int(time_ms)
                case [b"state", *fields]:
                    time_ms, *duties, laser_power, lamp = map(int, fields)
                    self._history.append(OutputState(time_ms, duties, laser_power, lamp))
        raise AssertionError("the simavr runner exited")
