"""Rate-limits attempts after repeated failures, since each attempt risks a false accept."""

import time
from collections.abc import Callable

_INITIAL_DELAY_S, _MAX_DELAY_S = 2, 60
_RESET_TIMEOUT_S = 300


class FailureThrottle:
    """Imposes an exponential delay from the `free_failures`-th consecutive failure on."""

    def __init__(self, free_failures: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._free_failures, self._clock = free_failures, clock
        self._failure_count, self._failed_at = 0, 0.0

    @property
    def remaining_delay_s(self) -> float:
        excess_count = self._failure_count - self._free_failures
        if excess_count < 0:
            return 0
        delay_s = min(_INITIAL_DELAY_S << min(excess_count, 16), _MAX_DELAY_S)
        return max(self._failed_at + delay_s - self._clock(), 0)

    def record_attempt(self, matched: bool) -> None:
        if matched or self._clock() > self._failed_at + _RESET_TIMEOUT_S:
            self._failure_count = 0
        if not matched:
            self._failure_count, self._failed_at = self._failure_count + 1, self._clock()
