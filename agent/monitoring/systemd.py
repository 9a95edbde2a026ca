"""Tells systemd that the scanner is ready and alive, as sd_notify(3) specifies."""

import contextlib
import math
import os
import socket
import time

# Far below any sensible `WatchdogSec`.
_MIN_INTERVAL_S = 0.5


class SystemdNotifier:
    """Does nothing unless systemd has set NOTIFY_SOCKET."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._notified_at = -math.inf

    def report_progress(self, status: str) -> None:
        """Report readiness, feed the watchdog, and set the line that `systemctl status` shows."""
        if self._address and time.monotonic() >= self._notified_at + _MIN_INTERVAL_S:
            self._notified_at = time.monotonic()
            # A full queue must not block the capture loop; the next notification repeats everything.
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(
                    f"READY=1\nWATCHDOG=1\nSTATUS={status}".encode(), socket.MSG_DONTWAIT, self._address
                )
