"""Whether the system clock may decide about access and expiry."""

from pathlib import Path

# Only single-board computers have a device tree, and they keep no time without power.
DEVICE_TREE = Path("/proc/device-tree")
TIMESYNCD_FLAG = Path("/run/systemd/timesync/synchronized")
# adjtimex(2)'s result while the clock is not synchronised.
_TIME_ERROR = 5


def is_clock_synchronised() -> bool:
    """Return the Linux kernel's NTP status. With a zeroed structure, adjtimex only reads."""
    import ctypes

    return bool(ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) != _TIME_ERROR)


class ClockMonitor:
    def __init__(self, is_trusted: bool | None = None) -> None:
        """`is_trusted` overrides the detection."""
        self._override, self._has_synchronised = is_trusted, False

    def is_trusted(self) -> bool:
        """Return True on a computer with a battery clock, or once the time has been set since booting."""
        if self._override is not None:
            return self._override
        # The kernel's flag lapses some hours after the network does, though the clock is still right.
        self._has_synchronised = (
            self._has_synchronised
            or not DEVICE_TREE.exists()
            or TIMESYNCD_FLAG.exists()
            or is_clock_synchronised()
        )
        return self._has_synchronised
