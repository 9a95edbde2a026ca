"""The agent's end of the Picamera2 helper process. `picamera_helper` describes the protocol."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from device_drivers.faults import DeviceFault, FaultCode, translate_errors

_HELPER_SCRIPT = Path(__file__).with_name("picamera_helper.py")
_EXIT_TIMEOUT_S = 0.5


def find_system_python() -> str:
    """Return `python3` from the default search path, because PATH may select a virtual environment."""
    return shutil.which("python3", path=os.defpath) or "python3"


class HelperProcess:
    """A running helper under `python`, by default the system's. Failures are raised as `DeviceFault`."""

    def __init__(self, python: Path | None) -> None:
        self._python = python or find_system_python()
        with translate_errors(FaultCode.CAMERA_LOST, "cannot start the Picamera2 helper"):
            # -I ignores the agent's PYTHONPATH. A separate session keeps Ctrl-C from reaching the helper.
            self._process = subprocess.Popen(
                [self._python, "-I", _HELPER_SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"LIBCAMERA_LOG_LEVELS": "*:ERROR", **os.environ},
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def call(self, method: str, **arguments: object) -> Any:
        """Call `method` of the helper's `CameraServer`, and return its result."""
        return self.call_with_payload(method, **arguments)[0]

    def call_with_payload(self, method: str, **arguments: object) -> tuple[Any, bytes]:
        """Call `method`, and return its result and binary payload."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps({"method": method, "arguments": arguments}).encode() + b"\n")
            self._requests.flush()
        if (line := self._replies.readline()).endswith(b"\n"):
            reply = json.loads(line)
            if "error" in reply:
                raise self._create_fault(method, reply["type"], reply["error"])
            if len(payload := self._replies.read(reply["payload_size"])) == reply["payload_size"]:
                return reply["result"], payload
        message = f"the Picamera2 helper exited with status {self._process.wait()} during {method}"
        raise DeviceFault(FaultCode.CAMERA_LOST, message)

    def kill(self) -> None:
        """Kill the helper, which ends a blocked `call`. Safe from any thread."""
        self._process.kill()

    def close(self) -> None:
        """Let the helper release the camera and exit; kill it if it does not."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_S)
        self.kill()
        self._replies.close()
        self._process.wait()

    def _create_fault(self, method: str, error_type: str, error: str) -> DeviceFault:
        if error_type == "TimeoutError":
            return DeviceFault(
                FaultCode.CAMERA_TIMEOUT, f"Picamera2 timed out in {method}: check the camera cable"
            )
        if error_type in ("ImportError", "ModuleNotFoundError"):
            message = f"{self._python} cannot import Picamera2 ({error}): run apt install python3-picamera2"
        else:
            message = f"Picamera2 failed in {method}: {error or error_type}"
        return DeviceFault(FaultCode.CAMERA_LOST, message)
