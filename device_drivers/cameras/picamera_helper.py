"""Exposes Picamera2 to the agent, as a script for the system's Python (3.11 or later).

Picamera2 exists only for that interpreter, so this file imports nothing from crossvein.

Each line of standard input is a JSON request, `{"method": NAME, "arguments": {...}}`, for a method of
`CameraServer`. Each reply is a JSON line, `{"result": ..., "payload_size": N}` followed by N bytes, or
`{"error": TEXT, "type": EXCEPTION_NAME}`. The script exits at the end of its input.
"""

import json
import os
import signal
import sys
from typing import Any

# SIGALRM ends a helper that is blocked in libcamera, even if the agent is no longer there to kill it.
REQUEST_TIMEOUT_S = 40
_LIMITED_CONTROLS = ("ExposureTime", "AnalogueGain", "LensPosition")
_METADATA_KEYS = ("ExposureTime", "AnalogueGain", "SensorTimestamp")


class CameraServer:
    def __init__(self) -> None:
        self.payload = memoryview(b"")
        """The binary part of the current reply."""
        self._camera: Any = None

    def list_cameras(self) -> list[dict[str, str]]:
        from picamera2 import Picamera2

        return [{"model": info["Model"], "id": info["Id"]} for info in Picamera2.global_camera_info()]

    def open_camera(self, index: int) -> list[dict[str, Any]]:
        """Open the camera, and return its raw sensor modes."""
        from picamera2 import Picamera2

        self._camera = Picamera2(index)
        keys = ("size", "bit_depth", "unpacked", "crop_limits")
        return [{key: mode[key] for key in keys} for mode in self._camera.sensor_modes if "size" in mode]

    def configure(self, stream: str, options: dict[str, Any]) -> dict[str, Any]:
        """Apply a video configuration. Return the layout of `stream`, and the controls with their limits."""
        self._camera.configure(self._camera.create_video_configuration(**options))
        layout, controls = self._camera.camera_configuration()[stream], self._camera.camera_controls
        return {
            **{key: layout[key] for key in ("size", "stride", "format")},
            "limits": {name: controls[name][:2] for name in _LIMITED_CONTROLS if name in controls},
        }

    def set_controls(self, controls: dict[str, Any]) -> None:
        """Set those of `controls` that the sensor has."""
        supported = self._camera.camera_controls
        self._camera.set_controls({name: value for name, value in controls.items() if name in supported})

    def start(self) -> None:
        self._camera.start()

    def capture_frame(self, stream: str, byte_count: int, timeout_s: float) -> dict[str, float]:
        """Return the next frame's metadata, with the first `byte_count` bytes of `stream` as the payload."""
        request = self._camera.capture_request(wait=timeout_s)
        try:
            self.payload = memoryview(request.make_buffer(stream))[:byte_count]
            metadata = request.get_metadata()
        finally:
            request.release()
        return {key: metadata[key] for key in _METADATA_KEYS}

    def close(self) -> None:
        if self._camera:
            self._camera.close()


def _convert_lists(table: dict[str, Any]) -> dict[str, Any]:
    """Picamera2 requires sizes to be tuples."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def serve_requests() -> None:
    # Replies use a duplicate descriptor, so that a library's own output cannot corrupt them.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    server = CameraServer()
    for line in sys.stdin:
        request = json.loads(line, object_hook=_convert_lists)
        server.payload = memoryview(b"")
        signal.alarm(REQUEST_TIMEOUT_S)
        try:
            result = getattr(server, request["method"])(**request["arguments"])
            reply = {"result": result, "payload_size": len(server.payload)}
        except Exception as error:
            server.payload = memoryview(b"")
            reply = {"error": str(error), "type": type(error).__name__}
        signal.alarm(0)
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.write(server.payload)
        replies.flush()
    signal.alarm(REQUEST_TIMEOUT_S)
    server.close()


if __name__ == "__main__":
    serve_requests()
