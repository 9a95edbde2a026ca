"""A sliding-window rate limit for each of many keys."""

import time
from collections import deque
from collections.abc import Callable, Hashable

from cachetools import TTLCache

_MAX_KEYS = 10_000


class RateLimiter:
    """Allows `max_count` events for each key in any `window_s` seconds."""

    def __init__(self, max_count: int, window_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._max_count, self._window_s, self._clock = max_count, window_s, clock
        self._event_times = TTLCache[Hashable, deque[float]](_MAX_KEYS, window_s, clock)

    def get_delay_s(self, key: Hashable) -> float:
        """Return the seconds until the next event is allowed for `key`; 0 if it is allowed now."""
        event_times = self._event_times.get(key)
        if not event_times or len(event_times) < self._max_count:
            return 0
        return max(0, event_times[0] + self._window_s - self._clock())

    def record_event(self, key: Hashable) -> None:
        event_times = self._event_times.get(key) or deque[float](maxlen=self._max_count)
        event_times.append(self._clock())
        self._event_times[key] = event_times

    def discard_event(self, key: Hashable) -> None:
        """Undo the last `record_event` for `key`."""
        if event_times := self._event_times.get(key):
            event_times.pop()
